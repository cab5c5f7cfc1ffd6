"""Predictions on request, from a model that another process keeps learning."""
