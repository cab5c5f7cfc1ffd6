"""What passes from a model to the monitor: each row's label, and what the model made of it."""

from typing import Self

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, State, Struct, state, struct
from streamlearn.records.batch import NO_LABEL, NO_PARTITION

NEW_LABEL, REFUSED = -2, -3
"""In place of a label: one that the model has yet to add, and one that it has no room for."""


@state
class OutcomesState(State):
    with_probabilities: int
    row: int
    """Where a kernel stopped."""


@struct
class Outcomes(Struct):
    """Labels are given as places in the model's `Labels`."""

    state: OutcomesState
    partitions: Ints
    offsets: Ints
    """Below 0 for a record whose position is its number among those counted."""
    labels: Ints
    weights: Floats
    served: Ints
    probabilities: Floats
    """Of the label served, if `with_probabilities`."""
    by_label: FloatTable
    """Every label's probability, if it has columns for them."""
    rivals: Ints
    """The label that the row was mistaken for, if that caused an update; else `NO_LABEL`."""

    @classmethod
    def blank(cls, count: int, label_columns: int = 0) -> Self:
        partitions, offsets = np.full((2, count), NO_PARTITION)
        labels, served, rivals = np.full((3, count), NO_LABEL)
        counts = OutcomesState(with_probabilities=label_columns > 0)
        probabilities, by_label = np.full(count, np.nan), np.zeros((count, label_columns))
        return cls(
            counts,
            partitions,
            offsets,
            labels,
            np.ones(count),
            served,
            probabilities,
            by_label,
            rivals,
        )
