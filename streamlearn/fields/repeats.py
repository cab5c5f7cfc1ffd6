"""Which text fields are left out because their values do not repeat.

A field is judged at fixed counts of its own values, so where chunks end makes no difference.
"""

import shlex
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamlearn.errors import quoted
from streamlearn.fields.contents import Contents, groups
from streamlearn.fields.terms import CATEGORY
from streamlearn.jit import Ints

MAX_JUDGED_FIELDS = 500
_MOST_NAME_CHARACTERS = 200
FIRST_JUDGED_AT = 100
_JUDGED_AT = (FIRST_JUDGED_AT, *(500 << doubling for doubling in range(50)))
_USED_FOR_GOOD_AT = 128_000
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
    """Whether it is used for good, and no longer counted."""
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
        return _MOST_DISTINCT * sampled < _SKETCH_SIZE and 3 * distinct > 2 * self.values


class Change(NamedTuple):
    row: int
    """The first row that it applies to."""
    name: str
    out: bool

    def notice(self, is_code: bool) -> str:
        if not self.out:
            return f"Field {quoted(self.name)} is used again: its values have begun to repeat."
        name = shlex.quote(self.name) if self.name.isprintable() else quoted(self.name)
        advice = f"--text {name} to read it as words, or --keep to use it as it is"
        if is_code:
            advice = f"--keep {name} to read it as numbers, and --category too to use it as it is"
        return (
            f"Field {quoted(self.name)} is left out: its values do not repeat, so they could only "
            f"be memorized. Add {advice}."
        )


class Repeats:
    def __init__(self, tallies: dict[str, Tally], exempt: Collection[str]) -> None:
        self.tallies = {name: tally for name, tally in tallies.items() if name not in exempt}
        self._exempt = set(exempt)

    def left_out(self) -> set[str]:
        return {name for name, tally in self.tallies.items() if tally.out}

    def count(self, contents: Contents) -> list[Change]:
        """Count the categories of some records. Returns the changes, in order."""
        terms, tallies = contents.terms, self.tallies
        judged = {
            name
            for name in contents.present[1].keys() - self._exempt
            if (not tallies[name].settled if name in tallies else self._has_room(name))
        }
        if not judged:
            return []
        wanted = np.array([name in judged for name in terms.names])[terms.fields]
        wanted &= terms.kinds == CATEGORY
        hashes, others = np.zeros(len(wanted), np.int64), len(terms.names)
        hashes[wanted] = terms.keys[terms.bounds[:-1][wanted]] >> 1 & _HASHES - 1
        fields = np.where(wanted, terms.fields, others).astype(np.min_scalar_type(others))
        rows, codes, changes = contents.rows, contents.codes, []
        found = [(rows[at[0]], terms.names[f], at) for f, at in groups(fields[codes]) if f < others]
        for _, name, at in sorted(found, key=lambda one: one[:2]):
            if name in tallies or self._has_room(name):
                changes += self._count_field(name, rows[at], hashes[codes[at]])
        return sorted(changes)

    def _has_room(self, name: str) -> bool:
        return len(self.tallies) < MAX_JUDGED_FIELDS and len(name) <= _MOST_NAME_CHARACTERS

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
            if goal >= _USED_FOR_GOOD_AT and not out:
                break
            rows, hashes = rows[needed:], hashes[needed:]
        tally.settled, tally.sketch = True, []
        return changes

    def judge(self) -> list[Change]:
        """Judge each field now, by all its values so far."""
        changes = []
        for name, tally in self.tallies.items():
            if not tally.settled and tally.values >= _FEWEST_TO_JUDGE:
                few = tally.values < _FEWEST_FOR_A_SHARE
                out = tally.never_repeats() if few else tally.mostly_distinct()
                if out != tally.out:
                    tally.out = out
                    changes.append(Change(0, name, out))
        return sorted(changes)
