"""A saved perceptron. `learner/` says what the fields mean."""

from typing import Annotated, Any

import msgspec
import numpy as np

from streamlearn.checkpoint.schema import (
    Amount,
    Array,
    Count,
    Saved,
    require,
    require_floats,
    require_ints,
)
from streamlearn.records.batch import MAX_LABELS

_LANES, _STATISTICS = 4, 3


class SavedWeights(Saved):
    table: Array
    lag: Array
    errors: Array
    margins: Array
    leader: Annotated[int, msgspec.Meta(ge=0, lt=_LANES)]
    seen: Count
    updates: Count
    temperature: Amount
    curvature: float

    def check(self) -> None:
        require_floats(self.table, (*self.table.shape[:2], _LANES), "the table of weights")
        for by_lane in self.lag, self.errors, self.margins:
            require_floats(by_lane, (_LANES,), "a figure by lane")
        require((self.lag > 0).all(), "the lag")


class SavedLearner(Saved):
    standardize: bool
    frozen: bool
    average: bool
    hidden: Count
    seed: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    labels: list[Any]
    names: list[Any]
    """With `keys`, one for each row: the bias, the hidden units, then the features."""
    keys: Array
    limit: Count
    buckets: Count
    hashing: bool
    statistics: Array
    line: SavedWeights
    moved: Array
    moved_weight: Amount

    def check(self) -> None:
        super().check()
        check_labels(self.labels)
        rows, fixed = len(self.names), 1 + self.hidden
        shape = rows, len(self.labels) if len(self.labels) > 2 else 1
        require_ints(self.keys, (rows,), "the list of keys")
        require(rows >= fixed and (self.keys[:fixed] == 2 * np.arange(fixed)).all(), "the bias")
        require(np.diff(np.sort(self.keys)).all() and self.buckets, "the list of keys")
        require(all(isinstance(name, str | int) for name in self.names), "the list of names")
        require_floats(self.statistics, (rows, _STATISTICS), "the scaler")
        require_floats(self.moved, shape, "the sum of updates")
        require(self.line.table.shape[:2] == shape, "the table of weights")


def check_labels(labels: list[Any]) -> None:
    """Only the first place may be vacant, and only while there are two."""
    known = labels[1:] if len(labels) == 2 and labels[0] is None else labels
    plain = all(isinstance(label, str | int | float) for label in known)
    require(plain and len(set(known)) == len(known) <= MAX_LABELS, "the list of labels")
