"""Predictive quality beside the peers: `python -m scripts.accuracy --help`."""
