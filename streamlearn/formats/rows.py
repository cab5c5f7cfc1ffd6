"""Where the rows of delimited text end, and the cells of those that polars would refuse."""

import functools
import re
from dataclasses import dataclass

from streamlearn.formats.chunks import MAX_RECORD_BYTES
from streamlearn.formats.row_kernel import NEWLINE

MAX_CELL_LINES = 10_000


@dataclass
class Row:
    cells: list[bytes]
    stop: int
    """Just past its line end."""
    unclosed: bool = False
    """A cell opens a quote that nothing closes; it is given as it stands."""


def split_row(text: bytes, start: int, separator: bytes, *, final: bool) -> Row | None:
    """The row at `start`, or None if that depends on what follows `text`, which ends a line.

    A quote counts only where it opens a cell and another closes that cell; any other is text.
    """
    line_end = text.index(b"\n", start)
    if text.find(b'"', start, line_end) < 0:
        return Row(text[start:line_end].split(separator), line_end + 1)
    quoted_cell, plain_cell = _cell_patterns(separator)
    limit = start + MAX_RECORD_BYTES + 1
    row, at = Row([], 0), start
    while True:
        found = quoted_cell.match(text, at, limit)
        if found and found[1].count(b"\n") >= MAX_CELL_LINES:
            found, row.unclosed = None, True
        if found and found[2]:
            row.cells.append(found[1].replace(b'""', b'"'))
        else:
            if found and found.end() == len(text) < limit and not final:
                return None
            if found and b"\n" in found[1]:
                row.unclosed = True
            found = plain_cell.match(text, at)
            assert found
            row.cells.append(found[1])
        at = found.end()
        if text[at - 1] == NEWLINE:
            row.stop = at
            return row


@functools.cache
def _cell_patterns(separator: bytes) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    ends = re.escape(separator) + b"\n"
    return (
        re.compile(b' *+"((?:[^"]++|"")*+)(" *+[%b])?' % ends),
        re.compile(b"([^%b]*+)[%b]" % (ends, ends)),
    )
