"""Delimited text as tables. polars reads strict CSV, so other rows are first set apart."""

import re
from functools import cache, partial

import numpy as np
import polars as pl

from streamlearn.errors import quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, SPACES, TOO_LARGE, Table
from streamlearn.formats.count_kernel import count_by_line
from streamlearn.formats.dialect import INDEX, Dialect
from streamlearn.formats.numerals import COMMA, NO_NUMBERS, read_numbers
from streamlearn.formats.rows import Row, split_row
from streamlearn.formats.totals import Totals
from streamlearn.jit import Ints, Mask, compiled
from streamlearn.records.batch import NO_PARTITION, Reject, position
from streamlearn.records.options import Reading
from streamlearn.records.values import MAX_MAGNITUDE, folded, read_text

_NEWLINE, _QUOTE, _BYTE_ORDER_MARK = b'\n"\xef'
_UNDECODED = re.compile("[\udc80-\udcff]")


class DelimitedReader:
    def __init__(self, dialect: Dialect, reading: Reading) -> None:
        self._dialect, self._width = dialect, len(dialect.names)
        self._schema = pl.Schema({str(column): pl.String for column in range(self._width)})
        separator = re.escape(dialect.separator)
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        self._strictly_quoted = f"^{cell}(?:{separator}{cell})*$"
        self._told: set[str] = set()
        self._totals = Totals()
        textual = *reading.text, *reading.category
        self._unparsed = _columns(dialect, (*textual, *reading.drop, reading.id))
        named = _columns(dialect, (*textual, *reading.reserved))
        self._typed = [
            str(column)
            for column, (name, mark) in enumerate(zip(dialect.names, dialect.marks, strict=True))
            if mark not in (COMMA, NO_NUMBERS)
            and column not in named
            and not (dialect.has_header and isinstance(read_text(name), float))
        ]
        """The columns that polars reads as numbers: those whose spelling is unlikely to be asked
        for, until one has a cell that is no plain number. Only speed depends on it."""

    def read(self, text: bytes, records: int, lines: int, *, final: bool) -> tuple[Table, int, int]:
        """The rows that `text` settles, numbered after those counts, and their bytes and lines."""
        array = np.frombuffer(text, np.uint8)
        starts = np.concatenate(([0], np.flatnonzero(array == _NEWLINE) + 1))
        strict, spare = self._strict_lines(text, starts)
        loose, settled = self._loose_rows(text, ~strict & (np.diff(starts) > 1), final)
        strict[settled:] = False
        for line, row in loose.items():
            strict[line : line + row.lines] = False

        def raw(line: int) -> bytes:
            stop = line + (loose[line].lines if line in loose else 1)
            return text[starts[line] : starts[stop] - 1]

        faults = {n: cause for n, row in loose.items() if (cause := self._fault(row, len(raw(n))))}
        body = text
        if not strict.all() or spare.any():
            wanted = np.repeat(strict, np.diff(starts))
            wanted[starts[1:][spare] - 2] = False
            body = array[wanted].tobytes()
        mended = {n: row.cells[: self._width] for n, row in loose.items() if n not in faults}
        frame, good = self._frame(body, np.flatnonzero(strict), mended)
        is_typed = pl.Float64 in frame.dtypes  # and so has no blank row, and no header
        blank = [] if is_typed else _rows_spelling(frame, [""] * self._width)
        headers = []
        if self._dialect.has_header and not is_typed:
            headers = _rows_spelling(frame, self._dialect.names)
        faults |= dict.fromkeys(good[headers].tolist(), "it repeats the header; remove it")
        if blank or headers:
            kept = np.delete(np.arange(len(good)), blank + headers)
            frame, good = frame[kept], good[kept]
        bad = np.array(sorted(faults), np.int64)
        rejects: list[Reject] = []
        for before, line in zip(good.searchsorted(bad).tolist(), bad.tolist(), strict=True):
            where = position(NO_PARTITION, records + before + len(rejects) + 1)
            rejects.append(Reject(before, where, faults[line], raw(line), line=lines + line + 1))
        numbers, notices = read_numbers(
            frame, self._dialect.names, self._dialect.marks, self._unparsed
        )
        numbers.doubts = [*self._totals.find(frame, numbers), *numbers.doubts]
        table = Table(
            self._dialect.names,
            frame,
            cache(partial(self._parse, body, [])) if is_typed else frame.clone,
            numbers,
            records + 1 + np.arange(len(good)) + np.searchsorted(bad, good),
            lambda row: (raw(good[row]), lines + int(good[row]) + 1),
            rejects,
            [notice for sort, notice in notices.items() if sort not in self._told],
            self._dialect,
        )
        self._told.update(notices)
        return table, int(starts[settled]), settled

    def _strict_lines(self, text: bytes, starts: Ints) -> tuple[Mask, Mask]:
        """The lines that are a whole row of strict CSV, and those of them with a spare cell."""
        array, lengths = np.frombuffer(text, np.uint8), np.diff(starts)
        strict = (lengths > 1) & (lengths <= MAX_RECORD_BYTES + 1)
        if not text:
            return strict, strict
        strict &= array[starts[:-1]] != _BYTE_ORDER_MARK
        if not text.isascii() and _UNDECODED.search(text.decode(errors="surrogateescape")):
            strict &= np.maximum.reduceat(array, starts[:-1]) < 128
        separator, outside = ord(self._dialect.separator), array
        if _QUOTE in text:
            lines = pl.Series([text[:-1].decode(errors="replace")]).str.split("\n")[0]
            strict &= lines.str.contains(self._strictly_quoted).to_numpy()
            quotes = (array == _QUOTE) & np.repeat(strict, lengths)
            outside = array * ~np.logical_xor.accumulate(quotes)
        separators = np.empty(len(lengths), np.int64)
        compiled(count_by_line, nogil=True)(outside, starts, separator, separators)
        spare = (separators == self._width) & (outside[starts[1:] - 2] == separator)
        spare &= self._dialect.trailing
        return strict & ((separators == self._width - 1) | spare), spare

    def _loose_rows(self, text: bytes, odd: Mask, final: bool) -> tuple[dict[int, Row], int]:
        """The rows that start at odd lines and are not blank, and the number of lines settled."""
        rows: dict[int, Row] = {}
        lines = text.decode(errors="surrogateescape").split("\n")[:-1] if odd.any() else []
        done, nothing = 0, SPACES + self._dialect.separator
        for line in np.flatnonzero(odd).tolist():
            if line >= done and lines[line].strip(nothing):
                row = split_row(lines, line, self._dialect.separator, self._fits, final)
                if row is None:
                    return rows, line
                done = line + row.lines
                if row.lines > 1 or "".join(row.cells).strip():
                    rows[line] = row
        return rows, len(odd)

    def _frame(
        self, strict: bytes, lines: Ints, mended: dict[int, list[str]]
    ) -> tuple[pl.DataFrame, Ints]:
        """All the rows in their order, and the line of each."""
        frame = self._parse(strict, [] if mended else self._typed)
        if odd := {c.name for c in frame if c.dtype == pl.Float64 and not _is_plain(c)}:
            self._typed = [name for name in self._typed if name not in odd]
            frame = self._parse(strict, [])
        if not mended:
            return frame, lines
        others = pl.DataFrame(list(mended.values()), self._schema, orient="row")
        lines = np.concatenate((lines, list(mended)))
        order = np.argsort(lines)
        return pl.concat((frame, others))[order], lines[order]

    def _parse(self, strict: bytes, typed: list[str]) -> pl.DataFrame:
        # A header keeps polars from taking a first cell such as x^2 for the mark of zlib.
        separator, headed = self._dialect.separator, strict[:1] in (b"", b"x")
        return pl.read_csv(
            f"{separator.join(self._schema)}\n".encode() + strict if headed else strict,
            has_header=headed,
            separator=separator,
            quote_char='"' if _QUOTE in strict else None,
            schema={**self._schema, **dict.fromkeys(typed, pl.Float64)},
            ignore_errors=bool(typed),
        )

    def _fits(self, cells: list[str]) -> bool:
        spare = cells[self._width :]
        if spare and self._dialect.trailing:
            return not "".join(spare).strip()
        return len(cells) == self._width

    def _fault(self, row: Row, size: int) -> str | None:
        separator, count = self._dialect.separator, len(row.cells)
        if size > MAX_RECORD_BYTES:
            return TOO_LARGE
        if _UNDECODED.search("".join(row.cells)):
            return NOT_TEXT
        if row.unclosed and separator != "\t":  # tab-separated text is often never quoted
            return "a quote is never closed; close it, or double it inside a quoted cell"
        if self._fits(row.cells):
            return None
        advice = "add what is missing"
        if count > self._width:
            advice = f"quote cells that hold {quoted(separator)}"
        return f"it has {count} cell(s) where the table has {self._width}; {advice}"


def _columns(dialect: Dialect, fields: tuple[str | None, ...]) -> set[int]:
    """The columns that options may mean by these names or numbers."""
    wanted = set(map(folded, filter(None, fields)))
    return {at for at, name in enumerate(dialect.names) if {folded(name), str(at + 1)} & wanted}


def _is_plain(numbers: pl.Series) -> bool:
    """Whether every cell was read as a usable number, so that its text can say no more."""
    values = numbers.to_numpy()  # a null is NaN
    return bool(-MAX_MAGNITUDE <= values.min(initial=0) <= values.max(initial=0) <= MAX_MAGNITUDE)


def _rows_spelling(frame: pl.DataFrame, cells: list[str]) -> list[int]:
    """The rows that hold just these cells, padding aside. A header's index has no name."""
    rows = None
    for column in reversed(range(cells[0] == INDEX, len(cells))):
        found = frame.to_series(column) if rows is None else frame.to_series(column).gather(rows)
        is_it = pl.first().str.strip_chars().fill_null("") == cells[column]
        matches = found.to_frame().select(is_it.arg_true()).to_series()
        rows = matches if rows is None else rows.gather(matches)
        if not len(rows):
            break
    return [] if rows is None else rows.to_list()
