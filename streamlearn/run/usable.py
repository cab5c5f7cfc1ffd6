"""Whether records give a model anything to learn from, and what to say if they don't."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from streamlearn.errors import quoted
from streamlearn.records.batch import Batch, Features

NEAR = 10
"""Numbers in a left-out field count as a feature once two come within this many records."""


@dataclass
class FeatureSearch:
    """Looks for a usable feature, from the start and again whenever a field is left out."""

    found: bool = False
    last_stray: int | None = None
    """The offset of the last record that had only a number in a left-out field, as prose may."""

    def look(self, batch: Batch, start: int, stop: int, left_out: Collection[str]) -> int:
        """Judge rows from `start`. Returns the row, `stop` at most, up to which `found` holds."""
        if (row := _first_with_a_feature(batch.features, start)) > start:
            return min(row, stop)
        offset = int(batch.offsets[row])
        near = self.last_stray is not None and abs(offset - self.last_stray) <= NEAR
        self.found = near or any(field not in left_out for field in batch.record(row))
        self.last_stray = None if self.found else offset
        return stop if self.found else row + 1


def _first_with_a_feature(features: Features, start: int) -> int:
    """The first row from `start` with a number, category or word; else the count of rows."""
    has_one = ~np.isnan(features.columns).all(axis=1)
    present = np.r_[0, np.cumsum(~np.isnan(features.values))]
    has_one |= np.diff(present[features.starts]) > 0
    has_one[:start] = False
    return int(has_one.argmax()) if has_one.any() else len(features)


def why_unusable(left_out: Collection[str]) -> str:
    if left_out:
        names = ", ".join(map(quoted, sorted(left_out)[:5]))
        return (
            f"the records have no usable feature without {names}, whose values do not repeat. "
            "Read prose with --text, and give numbers fields of their own"
        )
    return (
        "the records have no usable feature, since every field but the label is empty, dropped "
        "or left out. Check --drop and --id, and read prose with --text"
    )
