"""What each field is. This is the one place that decides it."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from streamlearn.formats.cells import Request
from streamlearn.formats.dialect import INDEX
from streamlearn.formats.line_formats import TAG, WEIGHT
from streamlearn.records.options import Reading
from streamlearn.records.values import gap_marks, read_text

INDEX_NAMES = ("", INDEX, f"{INDEX}.1", "...1", "__index_level_0__")
"""What pandas and R call a frame's row numbers when they write it."""
WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,30}")


class Role(Enum):
    IGNORED = auto()
    RESERVED = auto()
    """The label, id, time or weight: it describes the record, and is never a feature."""
    WORDS = auto()
    NAMES = auto()
    """Its values are categories, whatever they look like."""
    VALUES = auto()
    """Each value is a number, a category, tags or a timestamp, as `records` reads it."""


class Roles:
    """`codes` are names though no option says so, and `unused` are ignored unless one does."""

    def __init__(
        self, reading: Reading, codes: Collection[str], unused: Collection[str], numbered: bool
    ) -> None:
        self._numbered = numbered
        self.missing = gap_marks(reading.missing)
        numbers = (read_text(text) for text in reading.missing)
        self.missing_numbers = [number for number in numbers if isinstance(number, float)]
        self._dropped_parents = tuple(f"{name}." for name in reading.drop)
        self._kept = frozenset(reading.keep)
        # Later lines overrule earlier ones.
        self._named = dict.fromkeys(set(unused) - set(reading.keep), Role.IGNORED)
        self._named |= dict.fromkeys((WEIGHT, TAG), Role.IGNORED)
        self._named |= dict.fromkeys((*codes, *reading.category), Role.NAMES)
        self._named |= dict.fromkeys(reading.text, Role.WORDS)
        self._named |= dict.fromkeys((*reading.drop, *reading.retired), Role.IGNORED)
        self._named |= dict.fromkeys(reading.reserved, Role.RESERVED)
        self.of = lru_cache(maxsize=1 << 17)(self._of)
        written = frozenset(name for name in self._named if self.of(name) != Role.IGNORED)
        dropped = frozenset(
            name
            for name in reading.drop
            if not any(f"{other}.".startswith(f"{name}.") for other in written)
        )
        reserved = reading.label, reading.id, reading.time, reading.weight
        amounts = frozenset(reading.reserved) - {reading.id, *reading.category}
        self.request = Request(*reserved, written, amounts, dropped, self.is_feature)

    def as_learned(self, names: Sequence[str]) -> Sequence[Any]:
        """Fields as the model names them."""
        if not self._numbered:
            return names
        return [int(name) if WHOLE_NUMBER.fullmatch(name) else name for name in names]

    def is_feature(self, name: str) -> bool:
        return self.of(name) not in _NO_FEATURES

    def is_open(self, name: str) -> bool:
        """Whether nothing has settled that the field's values are no codes and no timestamps."""
        return self.of(name) is Role.VALUES and name not in self._kept

    def _of(self, name: str) -> Role:
        role = self._named.get(name, Role.VALUES)
        dropped = role != Role.RESERVED and name.startswith(self._dropped_parents)
        return Role.IGNORED if dropped else role


_NO_FEATURES = (Role.IGNORED, Role.RESERVED)
