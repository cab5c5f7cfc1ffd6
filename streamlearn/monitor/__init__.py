"""Scores a learner's outcomes and says whether it can settle."""
