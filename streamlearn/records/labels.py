"""The user's own labels, numbered for kernels, and the weights that come with them."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.records.batch import MAX_LABELS, Label

MAX_SAMPLE_WEIGHT = 1e30

_POSITIVE_WORDS = frozenset({"1", "+1", "1.0", "true", "yes"})


class Labels:
    """Labels in the order met, except that 1, true and yes take the positive place, 1.

    When one of those comes first, place 0 stays vacant (None) for the next label to come.
    A `Labels` never changes.
    """

    def __init__(self, values: Iterable[Label] = ()) -> None:
        self.values = list(values)
        self.places = {label: at for at, label in enumerate(self.values) if label is not None}

    @property
    def vacant(self) -> bool:
        return not self.values or self.values[0] is None

    def check(self, new_labels: Iterable[object]) -> None:
        """Raise unless all these labels, none of them known yet, could be added."""
        for count, label in enumerate(new_labels, len(self.places) + 1):
            if not _usable(label):
                raise BadRecord(
                    f"the label {quoted(label)} is unusable; give a string, a boolean or a "
                    "finite number, and only predict a record that has no label"
                )
            if count > MAX_LABELS:
                raise BadRecord(
                    f"the label {quoted(label)} is one more than the limit of {MAX_LABELS:,}; "
                    "if the label is continuous, cut it into classes"
                )

    def find(self, label: object) -> int | None:
        """A label's place, or None for a new one that can be added. Any other raises."""
        try:
            return self.places[label]
        except (KeyError, TypeError):
            pass
        self.check([label])
        return None

    def including(self, label: Label) -> "Labels":
        """These labels, with this one added if it is new."""
        if self.find(label) is not None:
            return self
        if isinstance(label, np.generic):
            label = label.item()
        if self.values:
            return Labels([label, *self.values[1:]] if self.vacant else [*self.values, label])
        if isinstance(label, bool):
            return Labels([False, True])
        return Labels([None, label] if str(label).strip().lower() in _POSITIVE_WORDS else [label])


def _usable(label: object) -> bool:
    try:
        hash(label)
        if isinstance(label, Real):
            return math.isfinite(label)
        return label is not None and bool(label == label)
    except (TypeError, ArithmeticError):  # unhashable, pandas' NA, or beyond any float
        return False


def label_text(label: Label) -> str:
    """A label as a JSON key spells it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def sample_weight(w: Any) -> float:
    try:
        if 0 <= w <= MAX_SAMPLE_WEIGHT:
            return float(w)
    except (TypeError, ArithmeticError):
        pass
    raise BadRecord(f"the sample weight {quoted(w)} must be from 0 to {MAX_SAMPLE_WEIGHT:g}")
