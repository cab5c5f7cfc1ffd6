"""What sources hand to the decoder: the rows of a table, or JSON messages."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamlearn.formats.row_kernel import Bounds
from streamlearn.jit import Ints
from streamlearn.records.batch import Reject
from streamlearn.stream import Messages

if TYPE_CHECKING:
    import polars as pl

    from streamlearn.formats.dialect import Dialect
    from streamlearn.formats.parsing.cells import Parsed

MAX_RECORD_BYTES = 4 << 20
TOO_LARGE = f"it is larger than {MAX_RECORD_BYTES >> 20} MB; shorten it, or check the line ends"
NOT_TEXT = "it is not UTF-8 text; give the file's encoding with --encoding, such as cp1252"

# The cells that JSON can hold as numbers. Others, such as 007 and 12e345, may be codes.
JSON_INTEGER = r"0|-?[1-9][0-9]{0,14}"
JSON_FRACTION = r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?|-?[1-9][eE]-[0-9]{1,2}"

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""


def is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


@dataclass
class Ahead:
    """Shared by a file's chunks. A decoder leaves its parser here for the reading thread."""

    parse: "Callable[[Chunk], Parsed] | None" = None


@dataclass(kw_only=True)
class FileChunk:
    ahead: Ahead | None = None
    prepared: "tuple[Callable[[Chunk], Parsed], Future[Parsed]] | None" = None
    """A parser, and what it is making of this chunk."""


@dataclass
class JsonLines(Messages, FileChunk):
    """Messages that are lines of a file."""

    lines: Sequence[int] | None = None


@dataclass
class Grid:
    """Delimited text with no quote inside a cell, and where its cells start, row by row."""

    text: bytes
    bounds: Bounds
    """One more than there are cells. A separator or line end stands before each but the first."""


@dataclass
class Table(FileChunk):
    """Consecutive rows of a delimited or Parquet file."""

    names: Sequence[str]
    frame: "Callable[[], pl.DataFrame]"
    """Gives one column a name, of text, numbers or booleans."""
    offsets: Ints
    origin: Callable[[int], tuple[bytes, int | None]]
    """A row as it came, and its line."""
    has_header: bool = True
    rejects: Sequence[Reject] = ()
    notices: Sequence[str] = ()
    grid: Grid | None = None
    """The same cells as the frame's, where they can be had without it."""
    dialect: "Dialect | None" = None
    """On the first table of a delimited file."""


Chunk = Table | Messages
