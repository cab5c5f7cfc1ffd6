"""Delimited text as tables. Rows that polars would refuse or misread are mended or cut first."""

import codecs
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from streamlearn.errors import quoted
from streamlearn.jit import Bytes, Ints, compiled
from streamlearn.reading.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE, Table
from streamlearn.reading.dialect import Dialect
from streamlearn.reading.header import find_column
from streamlearn.reading.options import Reading
from streamlearn.reading.row_kernel import NEWLINE, QUOTE, count_cells
from streamlearn.reading.rows import Row, split_row
from streamlearn.records.batch import NO_PARTITION, Reject, position

_COMMA = ord(",")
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

    def count(self, byte: int) -> int:
        return int(np.count_nonzero(self.array == byte))

    def raw(self, line: int) -> bytes:
        return self.text[self.starts[line] : self.stops[line] - 1]


class DelimitedReader:
    def __init__(self, dialect: Dialect, reading: Reading, notices: list[str]) -> None:
        self._dialect = dialect
        self._separator = dialect.separator.encode()
        self._schema = pl.Schema({str(column): pl.String for column in range(len(dialect.names))})
        unread = (*reading.drop, *reading.text, reading.id or "")
        self._unread = {find_column(name, dialect.names) for name in unread}
        self._notices = notices
        self._told: set[str] = set()

    def header(self) -> Table:
        """A table with no rows, so that wrong options are refused before any arrive."""
        names, has_header = self._dialect.names, self._dialect.has_header
        return Table(
            names, self._parse(b""), np.zeros(0, np.int64), lambda _: (b"", None), has_header
        )

    def read(self, text: bytes, records: int, lines: int, *, final: bool) -> tuple[Table, int, int]:
        """The rows that `text` settles, numbered after those counts, and their bytes and lines."""
        block = _Block(text)
        tidy, size, settled = text, len(text), block.count(NEWLINE)
        frame = self._parse_regular(block, settled)
        if frame is None:
            tidy, settled = self._tidy(block, final)
            frame, size = self._parse(tidy), int(block.starts[settled])
        is_record = np.ones(settled, bool)
        is_record[block.skipped] = False
        parsed = is_record.copy()
        parsed[list(block.faults)] = False
        good = np.flatnonzero(parsed)
        frame, blank, faults = self._review(frame, tidy)
        if blank or faults:
            is_record[good[blank]] = False
            block.faults |= {int(good[row]): cause for row, cause in faults.items()}
            kept = np.delete(np.arange(len(good)), [*blank, *faults])
            frame, good = frame[kept], good[kept]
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
        )
        self._notices = []
        return table, size, settled

    def _parse(self, text: bytes) -> pl.DataFrame:
        if not text:
            return pl.DataFrame(schema=self._schema)
        return pl.read_csv(
            text, has_header=False, separator=self._dialect.separator, schema=self._schema
        )

    def _parse_regular(self, block: _Block, lines: int) -> pl.DataFrame | None:
        """The usual case. polars refuses a long row, so the right total rules out a short one."""
        if (
            QUOTE in block.text
            or _MARK in block.text
            or block.text.startswith(b"\n")
            or len(block.text) > MAX_RECORD_BYTES
            or block.count(self._separator[0]) != lines * (len(self._schema) - 1)
        ):
            return None
        try:
            frame = self._parse(block.text)
        except pl.exceptions.PolarsError:
            return None
        return frame if len(frame) == lines else None

    def _tidy(self, block: _Block, final: bool) -> tuple[bytes, int]:
        """The good rows as strict CSV, and the number of lines settled."""
        text, width = block.array, len(self._schema)
        line_ends, lengths = block.stops - 1, np.diff(block.starts)
        counts = np.empty(len(line_ends), np.int64)
        compiled(count_cells)(text, self._separator[0], counts)
        spare = (counts == width + 1) & (text[line_ends - 1] == self._separator[0])
        spare &= self._dialect.trailing
        odd = ((counts != width) & ~spare) | (lengths == 1) | (lengths > MAX_RECORD_BYTES + 1)
        odd |= text[block.starts[:-1]] == _MARK
        if not _is_utf8(block.text):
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
        spare = row.cells[len(self._schema) :]
        if spare and self._dialect.trailing:
            return not b"".join(spare).strip()
        return len(row.cells) == len(self._schema)

    def _fault(self, row: Row, raw: bytes) -> str | None:
        if len(raw) > MAX_RECORD_BYTES:
            return TOO_LARGE
        if not _is_utf8(raw):
            return NOT_TEXT
        if row.unclosed and self._separator != b"\t":  # tab-separated text is often never quoted
            return "a quote is never closed; close it, or double it inside a quoted cell"
        if not self._fits(row):
            return (
                f"it has {len(row.cells)} cell(s) where the table has {len(self._schema)}; "
                f"add what is missing, or quote cells that hold {quoted(self._dialect.separator)}"
            )
        return None

    def _review(
        self, frame: pl.DataFrame, text: bytes
    ) -> tuple[pl.DataFrame, list[int], dict[int, str]]:
        """The frame with its numbers in plain spelling, its blank rows, and its bad ones."""
        names = self._dialect.names
        blank = _rows_spelling(frame, [""] * len(names))
        faults = {}
        if self._dialect.has_header:
            cause = "it repeats the header; remove it"
            faults = dict.fromkeys(_rows_spelling(frame, names), cause)
        numerals = self._dialect.numerals
        has_comma = (QUOTE if self._separator == b"," else _COMMA) in text
        if has_comma and self._separator == b",":
            has_comma = _Block(text).count(_COMMA) > len(frame) * (len(names) - 1)
        if len(frame) and (has_comma or numerals.gaps or numerals.decimal == ","):
            frame = self._respell(frame, b"." in text, faults)
        return frame, blank, faults

    def _respell(
        self, frame: pl.DataFrame, has_points: bool, faults: dict[int, str]
    ) -> pl.DataFrame:
        numerals, height = self._dialect.numerals, len(frame)
        cells = pl.concat(frame.get_columns())
        respelled, ambiguous = numerals.respell(cells, has_points)
        for index in ambiguous:
            column, row = divmod(index, height)
            if column in self._unread:
                continue
            place = f"column {quoted(self._dialect.names[column])} holds {quoted(cells[index])}"
            if numerals.decimal:
                decimal = quoted(numerals.decimal)
                self._tell(
                    "groups",
                    f"Thousands are read as grouped ({place}), with {decimal} as the decimal mark.",
                )
                break
            faults.setdefault(
                row,
                f"{place}, whose comma may mark decimals or thousands, and the file's first "
                "rows do not show which; write numbers with a decimal point and no grouping",
            )
        if not respelled.equals(cells):
            if numerals.decimal != ".":
                point = "" if numerals.decimal else ", and 1.234 a decimal point"
                self._tell(
                    "commas", f"Numbers such as 1,5 are read as having a decimal comma{point}."
                )
            parts = (respelled.slice(at, height) for at in range(0, len(cells), height))
            frame = pl.DataFrame(dict(zip(frame.columns, parts, strict=True)))
        return frame

    def _tell(self, topic: str, notice: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            self._notices.append(notice)


def _rows_spelling(frame: pl.DataFrame, cells: list[str]) -> list[int]:
    """The rows that hold just these cells, padding aside."""
    rows = None
    for column in reversed(range(len(cells))):
        found = frame.to_series(column) if rows is None else frame.to_series(column).gather(rows)
        matches = (found.str.strip_chars().fill_null("") == cells[column]).arg_true()
        rows = matches if rows is None else rows.gather(matches)
        if not len(rows):
            break
    return [] if rows is None else rows.to_list()


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True
