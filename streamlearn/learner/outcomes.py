"""What passes from a model to the monitor: each row's label, and what the model made of it."""

from typing import Self

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, IntTable, State, Struct, state, struct
from streamlearn.records.batch import NO_LABEL, NO_PARTITION

LINE, CURVES = range(2)
NEW_LABEL, REFUSED = -2, -3
"""In place of a label: one that the model has yet to add, and one that it has no room for."""


@state
class OutcomesState(State):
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
    served_by: Ints
    """`LINE` or `CURVES`."""
    probabilities: Floats
    """Of the label served. These three are NaN where they are not known."""
    scores: Floats
    """The probability of the second of two labels."""
    likelihoods: Floats
    """The probability of the true label."""
    by_label: FloatTable
    """Every label's probability, if it has columns for them."""
    farthest: Floats
    """How many deviations out the row's farthest number lies; 0 where that is not known."""
    rivals: Ints
    """The label that the line mistook the row for; else `NO_LABEL`."""
    errors: IntTable
    """Whether the line and the curves each erred: 1 or 0, or -1 where one did not take part."""
    events: Ints
    """What the scaler made of the row: its `event`, plus 4 times the field's row."""

    @classmethod
    def blank(cls, count: int, label_columns: int = 0) -> Self:
        return cls(
            OutcomesState(),
            np.full(count, NO_PARTITION),
            np.full(count, NO_PARTITION),
            np.full(count, NO_LABEL),
            np.ones(count),
            np.full(count, NO_LABEL),
            np.full(count, LINE),
            np.full(count, np.nan),
            np.full(count, np.nan),
            np.full(count, np.nan),
            np.zeros((count, label_columns)),
            np.zeros(count),
            np.full(count, NO_LABEL),
            np.full((count, 2), -1),
            np.zeros(count, np.int64),
        )
