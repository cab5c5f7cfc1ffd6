"""What sources hand to the decoder: the rows of a table, or JSON messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from streamlearn.jit import Ints, StridedTable
from streamlearn.records.batch import Reject
from streamlearn.stream import Messages

MAX_RECORD_BYTES = 4 << 20
TOO_LARGE = f"it is larger than {MAX_RECORD_BYTES >> 20} MB; shorten it, or check the line ends"
NOT_TEXT = "it is not UTF-8 text; give the file's encoding with --encoding, such as cp1252"

# The cells that JSON can hold as numbers. Others, such as 007 and 12e345, may be codes.
JSON_INTEGER = r"0|-?[1-9][0-9]{0,14}"
JSON_FRACTION = r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?|-?[1-9][eE]-[0-9]{1,2}"

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""

_NUMBER = re.compile(r"\s*[+-]?[\d.]+([eE][+-]?\d+)?\s*")


@dataclass
class JsonLines(Messages):
    """Messages that are lines of a file."""

    lines: Sequence[int] | None = None


@dataclass
class Numbers:
    """The columns of a table that hold numbers, parsed."""

    columns: list[int]
    values: StridedTable
    unread: dict[int, Ints]
    """By column, the rows whose cell is neither empty nor a plain number."""


@dataclass
class Table:
    """Consecutive rows of a delimited or Parquet file."""

    names: Sequence[str]
    frame: pl.DataFrame
    """One column a name, of text, numbers or booleans."""
    offsets: Ints
    origin: Callable[[int], tuple[bytes, int | None]]
    """A row as it came, and its line."""
    has_header: bool = True
    rejects: Sequence[Reject] = ()
    notices: Sequence[str] = ()

    @cached_property
    def numbers(self) -> Numbers:
        # Which columns are tried here affects only speed: the other cells are read as texts.
        some = list(map(self.frame.row, range(0, len(self.frame), len(self.frame) // 8 + 1)))
        columns = [
            column
            for column, kind in enumerate(self.frame.dtypes)
            if kind != pl.String or any(_NUMBER.fullmatch(row[column] or "") for row in some)
        ]
        if not columns:
            return Numbers([], np.empty((len(self.frame), 0)), {})
        cells = self.frame[:, columns]
        parsed = cells.cast(pl.Float64, strict=False)
        unread = {
            column: np.flatnonzero((before.is_not_null() & after.is_null()).to_numpy())
            for column, before, after in zip(columns, cells, parsed, strict=True)
            if after.null_count() > before.null_count()
        }
        return Numbers(columns, parsed.to_numpy(writable=True), unread)


Chunk = Table | Messages
