"""What sources hand to the decoder: the rows of a table, or JSON messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from streamlearn.errors import BadRecord
from streamlearn.jit import Ints, StridedTable
from streamlearn.records.batch import Reject
from streamlearn.stream import Messages, Unreadable

if TYPE_CHECKING:  # polars is slow to import, and JSON does not need it
    import polars as pl

    from streamlearn.formats.dialect import Dialect

MAX_RECORD_BYTES = 4 << 20
TOO_LARGE = f"it is larger than {MAX_RECORD_BYTES >> 20} MB; shorten it, or check the line ends"
NOT_TEXT = "it is not UTF-8 text; give the file's encoding with --encoding, such as cp1252"

WHOLE_ROW = -1

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""


@dataclass(kw_only=True)
class FileChunk:
    unfinished: bool = False
    """It is the file's last chunk, and ends within a record that a writer may yet complete."""
    categories: Sequence[str] = ()
    """The fields that the file itself declares to be categories."""
    weight: str | None = None
    """The field in which the file itself gives a record's weight."""
    missing: tuple[str, ...] = ()
    """What marks a gap, if the format itself says."""
    ask: "Callable[[Work], None] | None" = None
    """Has the source do some work on each of its later chunks, while this one is learned."""
    ahead: "tuple[Work, Any] | None" = None
    """The work that was done on this chunk, and its result."""


@dataclass
class JsonLines(Messages, FileChunk):
    """Messages that are lines of a file."""

    lines: Sequence[int] | None = None


def converted(chunk: Messages, convert: Callable[[bytes | None], bytes | None]) -> Messages:
    """With other messages. `convert` gives None to pass one over, or raises `BadRecord`."""
    rows, values = [], []
    for row, message in enumerate(chunk.values):
        try:
            value = convert(message)
        except BadRecord as fault:
            value = Unreadable.because(str(fault))
        if value is not None:
            rows.append(row)
            values.append(value)

    def kept(items: Any) -> Any:
        return items if items is None or len(items) == len(rows) else [items[row] for row in rows]

    if isinstance(chunk, JsonLines):
        chunk = replace(chunk, lines=kept(chunk.lines), ask=None, ahead=None)
    return replace(
        chunk,
        partition=chunk.partitions[rows],
        offsets=kept(chunk.offsets),
        values=values,
        keys=kept(chunk.keys),
        timestamps=kept(chunk.timestamps),
        headers=kept(chunk.headers),
        originals=kept(chunk.originals or chunk.values),
    )


@dataclass
class Numbers:
    """Some of a table's columns as numbers, with NaN for each cell that is no usable one."""

    columns: list[int]
    values: StridedTable
    mixed: list[int]
    """Those of the columns in which such a cell is not empty."""
    doubts: Sequence[tuple[int, int, str]] = ()
    """The row, the column and the cause of each number that reads in two ways, and of each
    `WHOLE_ROW` of totals."""


@dataclass
class Table(FileChunk):
    """Consecutive rows of a delimited or Parquet file."""

    names: Sequence[str]
    frame: "pl.DataFrame"
    """One column a name. One of plain numbers may have lost their spelling."""
    written: "Callable[[], pl.DataFrame]"
    """The same cells as the file has them."""
    numbers: Numbers
    offsets: Ints
    origin: Callable[[int], tuple[bytes, int | None]]
    """A row as it came, and its line."""
    rejects: Sequence[Reject] = ()
    notices: Sequence[str] = ()
    dialect: "Dialect | None" = None


Chunk = Table | Messages
Work = Callable[[Chunk], Any]
