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

_LANES, _FIGURES, _STATISTICS = 4, 8, 14
_MOST_UNITS, _PICKS, _CELLS, _MOST_FIELDS = 128, 4, 128, 512


class SavedWeights(Saved):
    table: Array
    lag: Array
    figures: Array
    leader: Annotated[int, msgspec.Meta(ge=0, lt=_LANES)]
    seen: Count
    updates: Count
    usual_gap: Amount

    def check(self) -> None:
        require_floats(self.table, (*self.table.shape[:2], _LANES), "the table of weights")
        require_floats(self.figures, (_FIGURES, _LANES), "the calibration")
        require_floats(self.lag, (_LANES,), "the lag")
        require((self.lag > 0).all(), "the lag")


class SavedCurves(Saved):
    weights: SavedWeights
    squares: Array
    lead: float
    fields: Array
    coverage: Array
    usable: Array
    picks: Array
    scales: Array
    shifts: Array
    drawn_at: Array
    draws: Count
    redraw_at: Count
    usual_lead: float = 0.0

    def check(self) -> None:
        super().check()
        fields, units = len(self.fields), len(self.picks)
        require(0 < fields <= _MOST_FIELDS and units <= _MOST_UNITS, "the curves")
        require(units and not units % _PICKS, "the curves")
        require_ints(self.fields, (fields,), "the curves' fields")
        require_floats(self.coverage, (fields,), "the curves' fields")
        require_ints(self.usable, (fields,), "the curves' fields", 0, 1)
        require_ints(self.picks, (units, _PICKS), "the units", 0, fields - 1)
        require_ints(self.drawn_at, (units,), "the units")
        require_floats(self.scales, (units, _PICKS), "the units")
        require_floats(self.shifts, (units, _PICKS), "the units")
        require_floats(self.squares, self.weights.table.shape[:1], "the curves' steps")


class SavedLearner(Saved):
    standardize: bool
    frozen: bool
    average: bool
    balance: bool
    margin: Amount
    hidden: Count
    seed: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    labels: list[Any]
    names: list[Any]
    """With `keys`, one for each row: the bias, the hidden units, then the features."""
    keys: Array
    limit: Count
    buckets: Count
    hashing: bool
    counted: Count
    statistics: Array
    """For the rows of numbers."""
    line: SavedWeights
    moved: Array
    moved_weight: Amount
    usual_weight: Amount
    negatives: Annotated[float, msgspec.Meta(gt=0)]
    positives: Annotated[float, msgspec.Meta(gt=0)]
    others: Amount
    curves: SavedCurves | None
    learning_rate: Annotated[float, msgspec.Meta(gt=0, lt=1e308)] = 1.0

    def check(self) -> None:
        super().check()
        check_labels(self.labels)
        rows, fixed = len(self.names), 1 + self.hidden
        shape = rows, len(self.labels) if len(self.labels) > 2 else 1
        require_ints(self.keys, (rows,), "the list of keys")
        require(rows >= fixed and (self.keys[:fixed] == 2 * np.arange(fixed)).all(), "the bias")
        require(np.diff(np.sort(self.keys)).all() and self.buckets, "the list of keys")
        require(all(isinstance(name, str | int) for name in self.names), "the list of names")
        require_floats(self.statistics, (int((self.keys & 1).sum()), _STATISTICS), "the scaler")
        require_floats(self.moved, shape, "the sum of updates")
        require(self.line.table.shape[:2] == shape, "the table of weights")
        if self.curves:
            rows += len(self.curves.picks) * _CELLS
            require(self.curves.weights.table.shape[:2] == (rows, shape[1]), "the curves")


def check_labels(labels: list[Any]) -> None:
    """Only the first place may be vacant, and only while there are two."""
    known = labels[1:] if len(labels) == 2 and labels[0] is None else labels
    plain = all(isinstance(label, str | int | float) for label in known)
    require(plain and len(set(known)) == len(known) <= MAX_LABELS, "the list of labels")
