"""The one form that every format is brought to, before anything is decided about its values."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import numpy as np

from streamlearn.jit import Floats, Ints, StridedTable

NO_INTS: Ints = np.zeros(0, np.int64)

Written = str | tuple[str, ...] | dict[str, Any] | None
"""A value with its numbers and booleans as text. A list is a tuple, and deeper nesting a dict."""


@dataclass(frozen=True, eq=False)
class Request:
    """Which fields a format is to read, and how."""

    label: str
    id: str | None
    time: str | None
    weight: str | None
    as_written: frozenset[str]
    """The fields, those four among them, whose values must not be parsed."""
    amounts: frozenset[str]
    """Those of them in which a table's 1,5 is to be written as 1.5."""
    dropped: frozenset[str]
    """The fields whose contents need not be looked at."""
    is_feature: Callable[[str], bool]


@dataclass
class Unread:
    """Term t is the value `raws[t]`, as written, of the field `names[fields[t]]`.

    Few terms repeat, so that each is read about once. Names are distinct.
    """

    names: list[str]
    fields: Ints
    raws: list[Any]

    @classmethod
    def of(cls, terms: Collection[tuple[str, Any]]) -> Self:
        fields, names = coded([name for name, _ in terms])
        return cls(names, fields, [raw for _, raw in terms])

    def __len__(self) -> int:
        return len(self.raws)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return zip(map(self.names.__getitem__, self.fields.tolist()), self.raws, strict=True)

    def name(self, term: int) -> str:
        return self.names[int(self.fields[term])]


@dataclass
class Cells:
    """The values of n records: columns of plain numbers, and entries for everything else."""

    column_names: Sequence[str]
    columns: StridedTable
    """n rows. Each cell is NaN or within `MAX_MAGNITUDE`."""
    terms: Unread
    rows: Ints
    """Each entry's record, in ascending order."""
    codes: Ints
    """Each entry's index into `terms`."""
    factors: Floats | None
    """What multiplies each entry's term, so that all of a field's numbers can share the term 1."""
    label_codes: Ints
    """Each record's index into `labels`."""
    labels: Sequence[Written]
    ids: list[Any] | None
    times: list[Any] | None
    weights: list[Any] | None
    faults: dict[int, str]
    """Why a record cannot be read, by row."""


class Coder:
    """Numbers distinct values from 0, in the order in which they come."""

    def __init__(self) -> None:
        self.distinct: dict[Any, int] = defaultdict(count().__next__)

    def codes(self, values: Sequence[Hashable]) -> Ints:
        return np.fromiter(map(self.distinct.__getitem__, values), np.int64, len(values))


def coded(values: Sequence[Hashable]) -> tuple[Ints, list[Any]]:
    """Each value's index among the distinct ones, and those."""
    coder = Coder()
    return coder.codes(values), list(coder.distinct)
