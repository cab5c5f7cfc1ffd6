"""Records in bulk. Batches exist for speed alone: no result depends on where one ends."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamlearn.jit import Floats, Ints, StridedTable

Label = Hashable
NO_LABEL = -1
MAX_LABELS = 1000


@dataclass
class Features:
    """The features of n records, as shared columns plus each record's own entries.

    A feature may come either way, in any order, with the same result. Every number is NaN
    (missing) or within `MAX_MAGNITUDE`; a category, tag or word has the value 1, and counts
    once however often a record repeats it.
    """

    column_keys: Ints
    columns: StridedTable
    """n rows, in either memory order."""
    starts: Ints
    """n + 1 bounds: record r owns `keys[starts[r]:starts[r + 1]]`, and those `values`."""
    keys: Ints
    values: Floats
    names: Callable[[Ints], Sequence[Hashable]]
    """Names the given keys, all of which occur here. Called only for features new to a model."""

    def __len__(self) -> int:
        return len(self.columns)


Position = dict[str, int]
NO_PARTITION = -1
FIRST_LABELS_PARTITION = 1 << 30
"""Added to the numbers of a labels topic's partitions."""


def position(partition: int, offset: int) -> Position:
    """Where a record stands: in a topic, or, with `NO_PARTITION`, in a file (from 1)."""
    if partition == NO_PARTITION:
        return {"record": int(offset)}
    if partition >= FIRST_LABELS_PARTITION:
        return {"labels_partition": int(partition) - FIRST_LABELS_PARTITION, "offset": int(offset)}
    return {"partition": int(partition), "offset": int(offset)}


def describe(where: Position) -> str:
    return ", ".join(f"{name} {number}" for name, number in where.items())


@dataclass(frozen=True)
class Reject:
    """A record that cannot be used."""

    row: int
    """How many of its batch's good records came before it."""
    position: Position
    cause: str
    """What is wrong and what to do, safe to print."""
    raw: bytes | None
    """The message or line as it came; None for a tombstone."""
    key: bytes | None = None
    line: int | None = None


@dataclass
class Batch:
    """Consecutive records of one chunk, decoded."""

    features: Features
    labels: Ints
    """Indexes into `label_values`, or `NO_LABEL`."""
    label_values: Sequence[Label]
    partitions: Ints
    offsets: Ints
    record: Callable[[int], dict[str, Any]]
    """One row as field → `Value`, with text fields whole: what a user's own model is given."""
    record_as_learned: Callable[[int], dict[str, Any]]
    """The same with text fields as tuples of words, so it yields exactly the row's features."""
    ids: Sequence[Any] | None = None
    """Each record's `--id` as JSON would hold it, or None where it has none."""
    message_keys: Sequence[bytes | None] | None = None
    message_headers: Sequence[Any] | None = None
    times: Floats | None = None
    """Seconds, in the records' own time (NaN if unknown); only when asked for."""
    weights: Floats | None = None
    """Each record's sample weight, from 0 to `MAX_SAMPLE_WEIGHT`; only with `--weight`."""
    rejects: Sequence[Reject] = ()
    notices: Sequence[str] = ()
    left_out: Sequence[str] = ()
    """Fields left out or read anew from this batch on, whose categories are first forgotten."""
    withheld: tuple[str, ...] = ()
    """The fields that all these records are read without and that may yet be used again, sorted."""

    def __len__(self) -> int:
        return len(self.labels)
