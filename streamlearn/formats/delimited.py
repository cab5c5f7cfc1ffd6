"""Delimited text as tables. Rows that are not strict CSV are mended or cut first."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from streamlearn.errors import quoted
from streamlearn.fields.header import find_column
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE, Grid, Table, is_utf8
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.machine import BLOCK
from streamlearn.formats.row_kernel import (
    DECLINED,
    NEWLINE,
    QUOTE,
    SPACE,
    count_cells,
    point_decimals,
    split_cells,
)
from streamlearn.formats.rows import Row, split_row
from streamlearn.jit import Bytes, Ints, compiled
from streamlearn.records.batch import NO_PARTITION, Reject, position
from streamlearn.records.options import Reading

if TYPE_CHECKING:
    import polars as pl

_MARK = codecs.BOM_UTF8[0]


@dataclass
class _Block:
    """Lines of text, and what became of each."""

    text: bytes
    skipped: list[int] = field(default_factory=list)
    """Blank lines, and the later lines of a row."""
    faults: dict[int, str] = field(default_factory=dict)

    @cached_property
    def array(self) -> Bytes:
        return np.frombuffer(self.text, np.uint8)

    @cached_property
    def stops(self) -> Ints:
        return np.flatnonzero(self.array == NEWLINE) + 1

    @cached_property
    def starts(self) -> Ints:
        """One more than there are lines."""
        return np.concatenate(([0], self.stops))

    def raw(self, line: int) -> bytes:
        return self.text[self.starts[line] : self.stops[line] - 1]


class DelimitedReader:
    def __init__(self, dialect: Dialect, reading: Reading, notices: list[str]) -> None:
        self._dialect = dialect
        self._separator = dialect.separator.encode()
        self._width = len(dialect.names)
        header = "".join(dialect.names).encode() if dialect.has_header else b""
        unseen = bytes([*range(SPACE + 1), *range(128, 256), QUOTE, *self._separator])
        self._header = np.frombuffer(header.translate(None, unseen), np.uint8)
        unread = (*reading.drop, *reading.text, reading.id or "")
        self._unread = {find_column(name, dialect.names) for name in unread}
        self._notices = notices
        self._told: set[str] = set()

    def header(self) -> Table:
        """A table with no rows, so that wrong options are refused before any arrive."""
        frame, offsets = partial(self._frame, b""), np.zeros(0, np.int64)
        names, has_header = self._dialect.names, self._dialect.has_header
        return Table(
            names, frame, offsets, lambda _: (b"", None), has_header, dialect=self._dialect
        )

    def read(self, text: bytes, records: int, lines: int, *, final: bool) -> tuple[Table, int, int]:
        """The rows that `text` settles, numbered after those counts, and their bytes and lines."""
        block = _Block(text)
        if grid := self._grid(text):
            tidy, size, settled = text, len(text), (len(grid.bounds) - 1) // self._width
        else:
            tidy, settled = self._tidy(block, final)
            grid, size = self._grid(tidy) if tidy != text else None, int(block.starts[settled])
        is_record = np.ones(settled, bool)
        is_record[block.skipped] = False
        parsed = is_record.copy()
        parsed[list(block.faults)] = False
        good = np.flatnonzero(parsed)
        if grid:
            frame: Callable[[], pl.DataFrame] = partial(self._frame, grid.text)
        else:
            from streamlearn.formats.frames import review

            whole, blank, faults = review(tidy, self._dialect, self._unread, self._tell)
            if blank or faults:
                is_record[good[blank]] = False
                block.faults |= {int(good[row]): cause for row, cause in faults.items()}
                kept = np.delete(np.arange(len(good)), [*blank, *faults])
                whole, good = whole[kept], good[kept]
            frame = whole.clone
        numbers = records + np.cumsum(is_record)
        rejects = [
            Reject(
                int(np.searchsorted(good, line)),
                position(NO_PARTITION, numbers[line]),
                cause,
                block.raw(line),
                line=lines + line + 1,
            )
            for line, cause in sorted(block.faults.items())
        ]
        table = Table(
            self._dialect.names,
            frame,
            numbers[good],
            lambda row: (block.raw(good[row]), lines + int(good[row]) + 1),
            self._dialect.has_header,
            rejects,
            self._notices,
            grid,
        )
        self._notices = []
        return table, size, settled

    def _frame(self, text: bytes) -> "pl.DataFrame":
        from streamlearn.formats.frames import parse  # polars is slow to import

        return parse(text, self._dialect)

    def _grid(self, text: bytes) -> Grid | None:
        """The usual case, in which every line is a good row."""
        numerals = self._dialect.numerals
        if numerals.gaps or len(text) > MAX_RECORD_BYTES or not is_utf8(text):
            return None
        if _MARK in text and (text.startswith(codecs.BOM_UTF8) or b"\n" + codecs.BOM_UTF8 in text):
            return None
        array, bounds = (
            np.frombuffer(text.ljust(BLOCK), np.uint8),
            np.empty(len(text) + 1, np.int32),
        )
        split = compiled(split_cells, nogil=True)
        cells = split(array, self._separator[0], self._width, self._header, bounds)
        if cells == DECLINED:
            return None
        bounds = bounds[: cells + 1]
        if self._dialect.may_respell(text, cells // self._width):
            respelled = array.copy()
            respell = compiled(point_decimals, nogil=True)
            changed = respell(array, bounds, numerals.decimal == ",", respelled)
            if changed == DECLINED:
                return None
            if changed:
                text = respelled[: len(text)].tobytes()
                self._tell("commas", numerals.comma_notice)
        return Grid(text, bounds)

    def _tidy(self, block: _Block, final: bool) -> tuple[bytes, int]:
        """The good rows as strict CSV, and the number of lines settled."""
        text, width = block.array, self._width
        line_ends, lengths = block.stops - 1, np.diff(block.starts)
        counts = np.empty(len(line_ends), np.int64)
        compiled(count_cells, nogil=True)(text, self._separator[0], counts)
        spare = (counts == width + 1) & (text[line_ends - 1] == self._separator[0])
        spare &= self._dialect.trailing
        odd = ((counts != width) & ~spare) | (lengths == 1) | (lengths > MAX_RECORD_BYTES + 1)
        odd |= text[block.starts[:-1]] == _MARK
        if not is_utf8(block.text):
            odd[np.searchsorted(line_ends, np.flatnonzero(text > 127))] = True
        wanted = np.ones(len(text), bool) if spare.any() else None
        if wanted is not None:
            wanted[line_ends[spare] - 1] = False

        def regular(start: int, stop: int) -> bytes | memoryview:
            part = text[start:stop]
            return part.data if wanted is None else part[wanted[start:stop]].tobytes()

        pieces, done = [], 0
        for line in np.flatnonzero(odd).tolist():
            start = int(block.starts[line])
            if start < done:
                continue
            pieces.append(regular(done, start))
            row = self._split(block.text, start, final)
            if row is None:
                return b"".join(pieces), line
            done = block.stops[line] = row.stop
            block.skipped += range(line + 1, line + block.text.count(b"\n", start, done))
            if not b"".join(row.cells).strip():
                block.skipped.append(line)
            elif cause := self._fault(row, block.raw(line)):
                block.faults[line] = cause
            else:
                cells = (cell.replace(b'"', b'""') for cell in row.cells[:width])
                pieces.append(b'"%b"\n' % (b'"%b"' % self._separator).join(cells))
        return b"".join([*pieces, regular(done, len(text))]), len(line_ends)

    def _split(self, text: bytes, start: int, final: bool) -> Row | None:
        line_stop = text.index(b"\n", start) + 1
        if line_stop - start > MAX_RECORD_BYTES + 1:
            return Row([b"?"], line_stop)
        if text.startswith(codecs.BOM_UTF8, start):
            start += len(codecs.BOM_UTF8)
        row = split_row(text, start, self._separator, final=final)
        if row and row.stop > line_stop and (row.unclosed or not self._fits(row)):
            # Two stray quotes must not swallow the good rows between them.
            row = split_row(text[start:line_stop], 0, self._separator, final=True)
            return row and Row(row.cells, line_stop, unclosed=True)
        return row

    def _fits(self, row: Row) -> bool:
        spare = row.cells[self._width :]
        if spare and self._dialect.trailing:
            return not b"".join(spare).strip()
        return len(row.cells) == self._width

    def _fault(self, row: Row, raw: bytes) -> str | None:
        if len(raw) > MAX_RECORD_BYTES:
            return TOO_LARGE
        if not is_utf8(raw):
            return NOT_TEXT
        if row.unclosed and self._separator != b"\t":  # tab-separated text is often never quoted
            return "a quote is never closed; close it, or double it inside a quoted cell"
        if not self._fits(row):
            advice = "add what is missing"
            if len(row.cells) > self._width:
                advice = f"quote cells that hold {quoted(self._dialect.separator)}"
            return f"it has {len(row.cells)} cell(s) where the table has {self._width}; {advice}"
        return None

    def _tell(self, topic: str, notice: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            self._notices.append(notice)
