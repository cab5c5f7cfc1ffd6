"""Delimited text as tables. Rows that polars would refuse or misread are mended or cut first."""

import codecs
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from streamlearn.errors import quoted
from streamlearn.jit import Ints
from streamlearn.reading.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE, Table
from streamlearn.reading.dialect import Dialect
from streamlearn.reading.header import find_column
from streamlearn.reading.options import Reading
from streamlearn.reading.rows import NEWLINE, QUOTE, Row, count_cells, split_row
from streamlearn.records.batch import NO_PARTITION, Reject, position


@dataclass
class _Block:
    """Lines of text, and what became of each."""

    text: bytes
    starts: Ints
    stops: Ints
    skipped: list[int] = field(default_factory=list)
    """Blank lines, and the later lines of a row."""
    faults: dict[int, str] = field(default_factory=dict)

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
        return self.read(b"\n", 0, 0, final=True)[0]

    def read(self, text: bytes, records: int, lines: int, *, final: bool) -> tuple[Table, int, int]:
        """The rows that `text` settles, numbered after those counts, and their bytes and lines."""
        stops = np.flatnonzero(np.frombuffer(text, np.uint8) == NEWLINE) + 1
        block = _Block(text, np.concatenate(([0], stops[:-1])), stops)
        frame, settled = self._parse_regular(block), len(stops)
        if frame is None:
            tidy, settled = self._tidy(block, final)
            frame = self._parse(tidy)
        is_record = np.ones(settled, bool)
        is_record[block.skipped] = False
        parsed = is_record.copy()
        parsed[list(block.faults)] = False
        good = np.flatnonzero(parsed)
        frame, blank, faults = self._review(frame, text)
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
        return table, int(block.starts[settled]) if settled < len(stops) else len(text), settled

    def _parse(self, text: bytes) -> pl.DataFrame:
        if not text:
            return pl.DataFrame(schema=self._schema)
        return pl.read_csv(
            text, has_header=False, separator=self._dialect.separator, schema=self._schema
        )

    def _parse_regular(self, block: _Block) -> pl.DataFrame | None:
        """The usual case. polars refuses a long row, so the right total rules out a short one."""
        text = np.frombuffer(block.text, np.uint8)
        expected = len(block.stops) * (len(self._schema) - 1)
        if (
            QUOTE in block.text
            or np.count_nonzero(text == self._separator[0]) != expected
            or self._need_a_look(block).any()
        ):
            return None
        try:
            return self._parse(block.text)
        except pl.exceptions.PolarsError:
            return None

    def _need_a_look(self, block: _Block) -> np.typing.NDArray[np.bool_]:
        lengths = block.stops - block.starts
        marked = np.frombuffer(block.text, np.uint8)[block.starts] == codecs.BOM_UTF8[0]
        return (lengths > MAX_RECORD_BYTES + 1) | (lengths == 1) | marked  # type: ignore[no-any-return]

    def _tidy(self, block: _Block, final: bool) -> tuple[bytes, int]:
        """The good rows as strict CSV, and the number of lines settled."""
        text, width = np.frombuffer(block.text, np.uint8), len(self._schema)
        line_ends = block.stops - 1
        counts = count_cells(text, line_ends, self._separator[0], QUOTE in block.text)
        spare = (counts == width + 1) & (text[line_ends - 1] == self._separator[0])
        spare &= self._dialect.trailing
        odd = ((counts != width) & ~spare) | self._need_a_look(block)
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
        may_hold_comma = (QUOTE if self._separator == b"," else ord(",")) in text
        if len(frame) and (may_hold_comma or numerals.gaps or numerals.decimal == ","):
            frame = self._respell(frame, faults)
        return frame, blank, faults

    def _respell(self, frame: pl.DataFrame, faults: dict[int, str]) -> pl.DataFrame:
        numerals, height = self._dialect.numerals, len(frame)
        cells = pl.concat(frame.get_columns())
        respelled, ambiguous = numerals.respell(cells)
        for index in ambiguous.arg_true():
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
                self._tell("commas", "Numbers such as 1,5 are read as having a decimal comma.")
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
