"""Which text fields are left out because their values do not repeat.

A field is judged at fixed counts of its own values, so where chunks end makes no difference.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamlearn.formats.parsing.cells import Cells
from streamlearn.formats.parsing.texts import CATEGORY
from streamlearn.jit import Ints

MAX_JUDGED_FIELDS = 500
_MOST_NAME_CHARACTERS = 200
FIRST_JUDGED_AT = 100
_JUDGED_AT = (FIRST_JUDGED_AT, *(500 << doubling for doubling in range(9)))
_FEWEST_TO_JUDGE = 10
_FEWEST_FOR_A_SHARE = 20
_MOST_DISTINCT = 0.85
_SKETCH_SIZE = 128
_HASHES = 1 << 32


@dataclass
class Tally:
    values: int = 0
    out: bool = False
    settled: bool = False
    sketch: list[tuple[int, int]] = field(default_factory=list)
    """The smallest hashes with their counts: a fair sample of the distinct values."""

    def add(self, hashes: Ints) -> None:
        self.values += len(hashes)
        if len(self.sketch) == _SKETCH_SIZE:
            hashes = hashes[hashes <= self.sketch[-1][0]]
        distinct, times = (
            part[:_SKETCH_SIZE].tolist() for part in np.unique(hashes, return_counts=True)
        )
        counts = Counter(dict(zip(distinct, times, strict=True)))
        for known, count in self.sketch:
            counts[known] += count
        self.sketch = sorted(counts.items())[:_SKETCH_SIZE]

    def never_repeats(self) -> bool:
        return len(self.sketch) == self.values

    def mostly_distinct(self) -> bool:
        if len(self.sketch) < _SKETCH_SIZE:
            return len(self.sketch) > _MOST_DISTINCT * self.values
        sampled = sum(count for _, count in self.sketch)
        # The sample may miss one very common value, which this rougher estimate would show.
        distinct = _SKETCH_SIZE * _HASHES / (self.sketch[-1][0] + 1)
        return _MOST_DISTINCT * sampled < _SKETCH_SIZE and 2 * distinct > self.values

    def settle(self) -> None:
        self.settled, self.sketch = True, []


class Change(NamedTuple):
    row: int
    """The first row that it applies to."""
    name: str
    out: bool


class Repeats:
    def __init__(self, tallies: dict[str, Tally], exempt: Collection[str]) -> None:
        self.tallies = {name: tally for name, tally in tallies.items() if name not in exempt}
        self._exempt = set(exempt)

    def left_out(self) -> set[str]:
        return {name for name, tally in self.tallies.items() if tally.out}

    def settled(self) -> set[str]:
        """The fields that the end of a pass has judged for good."""
        tallies = self.tallies.items()
        return {name for name, tally in tallies if tally.settled and tally.values < _JUDGED_AT[-1]}

    def count(self, cells: Cells, present: set[str]) -> list[Change]:
        """Count the categories in these cells, whose text fields are `present`."""
        if len(self.tallies) >= MAX_JUDGED_FIELDS:
            present = present & self.tallies.keys()
        names = [
            name
            for name in present - self._exempt
            if len(name) <= _MOST_NAME_CHARACTERS
            and not (name in self.tallies and self.tallies[name].settled)
        ]
        if not names:
            return []
        texts = cells.texts
        categories = np.flatnonzero(texts.kinds == CATEGORY)
        narrow = np.min_scalar_type(len(cells.fields.names))  # which numpy sorts in linear time
        order = categories[np.argsort(texts.fields[categories].astype(narrow), kind="stable")]
        rows, hashes = texts.rows[order], cells.text_keys[order] >> 1 & _HASHES - 1
        wanted = np.array([cells.fields[name] for name in names])
        starts, stops = np.searchsorted(texts.fields[order], (wanted, wanted + 1)).tolist()
        spans = zip(names, starts, stops, strict=True)
        changes = []
        for _, name, start, stop in sorted((rows[a], n, a, b) for n, a, b in spans if a < b):
            if name in self.tallies or len(self.tallies) < MAX_JUDGED_FIELDS:
                changes += self._count_field(name, rows[start:stop], hashes[start:stop])
        return sorted(changes)

    def _count_field(self, name: str, rows: Ints, hashes: Ints) -> list[Change]:
        tally = self.tallies.setdefault(name, Tally())
        changes: list[Change] = []
        for goal in _JUDGED_AT:
            if (needed := goal - tally.values) <= 0:
                continue
            tally.add(hashes[:needed])
            if tally.values < goal:
                return changes
            out = tally.never_repeats() if goal == FIRST_JUDGED_AT else tally.mostly_distinct()
            if out != tally.out:
                tally.out = out
                changes.append(Change(int(rows[needed - 1]), name, tally.out))
            rows, hashes = rows[needed:], hashes[needed:]
        tally.settle()
        return changes

    def settle(self) -> list[Change]:
        """Judge each field by all its values, and stop counting."""
        changes = []
        for name, tally in self.tallies.items():
            if not tally.settled and tally.values >= _FEWEST_TO_JUDGE:
                few = tally.values < _FEWEST_FOR_A_SHARE
                out = tally.never_repeats() if few else tally.mostly_distinct()
                if out != tally.out:
                    tally.out = out
                    changes.append(Change(0, name, out))
            tally.settle()
        return sorted(changes)
