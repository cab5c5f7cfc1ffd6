"""How a delimited file is laid out, judged from its first rows."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.fields.header import folded, listed
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE
from streamlearn.formats.numerals import COMMA_DECIMAL, Numerals
from streamlearn.formats.rows import split_row
from streamlearn.records.values import read_text

SAMPLE_ROWS = 200
SAMPLE_BYTES = 1 << 20
_SEPARATORS = "\t;|,"  # the first wins a tie
_TITLE_ROWS = 30
_ONE_COLUMN = "\t"  # the separator least likely to stand in a cell
_FEWEST_ROWS_A_VALUE = 10


@dataclass
class Dialect:
    separator: str
    names: list[str]
    has_header: bool
    trailing: bool
    """Whether rows may end with one separator too many."""
    numerals: Numerals

    def may_respell(self, text: bytes, rows: int) -> bool:
        """Whether this many rows of strict CSV may hold numbers that are not plainly spelled."""
        if self.numerals.gaps or self.numerals.decimal == ",":
            return True
        if self.separator != ",":
            return b"," in text
        return b'"' in text and text.count(b",") > rows * (len(self.names) - 1)


@dataclass
class Layout:
    dialect: Dialect
    start: int
    """Where the records begin."""
    certain: bool
    """Whether a quiet pipe need not be waited on for more rows."""
    notices: list[str] = field(default_factory=list)


@dataclass
class _Row:
    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_layout(text: bytes, label: str, name: str, trained: Dialect | None) -> Layout | None:
    """None if the text has only blank rows. `trained` is what a saved model was trained on."""
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    known = trained and _trained_header(samples, trained)
    separator = known[0] if known else _separator(samples, label, trained)
    rows = samples[separator]
    if not rows:
        return None
    first, named = (known[1], True) if known else _first_row(rows, label)
    top, body = rows[first], rows[first + 1 :]
    expected = trained is None or trained.has_header
    has_header = named or _is_header(top.cells, [row.cells for row in body], expected)
    if trained and first and not has_header:
        raise StreamlearnError(
            f"The first rows of {name} differ in their number of cells, and none is a header; "
            "start with the names of the trained columns, or give every row the same cells"
        )
    _check_text(text[top.start : top.stop], has_header, name)
    notices = []
    if first:
        title = quoted(text[rows[0].start : rows[0].stop - 1].decode(errors="replace"))
        notices.append(f"Skipped {first} row(s) above the table, starting with {title}.")
    if has_header:
        _check_width(top, body, name)
        names, trailing = _header_names(top.cells, body, notices)
        if not named and (_has_number(top.cells) or not any(_has_number(r.cells) for r in body)):
            notices.append(f"The first row is taken for a header: {listed(names, 4)}.")
    else:
        body = [top, *body]
        names, trailing = [str(column + 1) for column in range(len(top.cells))], False
        notices.append(f"The first row is no header, so columns are named 1 to {len(names)}.")
    numerals = Numerals.shown_by((cell for row in body for cell in row.cells), separator)
    if trained and (separator == trained.separator or len(names) == 1):
        usual = trained.numerals
        numerals = Numerals(numerals.decimal or usual.decimal, numerals.gaps or usual.gaps)
    if (
        separator == ";"
        and not numerals.decimal
        and re.search(rb"\d\.\d{3}", text[top.start : rows[-1].stop])
    ):
        notices.append(
            "Numbers such as 1.234 are read as having a decimal point, not as thousands."
        )
    dialect = Dialect(separator, names, has_header, trailing, numerals)
    certain = len(body) > 1 or (bool(body) and top.filled > 1)
    return Layout(dialect, top.stop if has_header else top.start, certain, notices)


def _trained_header(samples: dict[str, list[_Row]], trained: Dialect) -> tuple[str, int] | None:
    """The separator and the row that name the most trained columns, if any is a header."""
    columns = set(map(folded, trained.names)) if trained.has_header else set()
    best, most = None, 0
    for separator, rows in samples.items():
        for index, row in enumerate(rows[:_TITLE_ROWS]):
            named = len(columns.intersection(map(folded, row.cells)))
            # Further down, or among numbers, a record may hold such a name by chance.
            if index or _has_number(row.cells):
                enough = named == row.filled == len(row.cells)
            else:
                enough = 2 * named > row.filled
            if enough and named > most and not (index and _is_record(row, rows[index - 1])):
                best, most = (separator if len(row.cells) > 1 else _ONE_COLUMN, index), named
    return best


def _separator(samples: dict[str, list[_Row]], label: str, trained: Dialect | None) -> str:
    if trained and trained.numerals.decimal == "," and trained.separator != ",":
        lines = ["\t".join(row.cells) for row in samples[_ONE_COLUMN]]
        if len(trained.names) == 2 and all(
            re.fullmatch(COMMA_DECIMAL, line) or not isinstance(read_text(line), str)
            for line in lines
        ):
            return _ONE_COLUMN
    best = max(samples, key=lambda separator: _regularity(samples[separator], separator, label))
    return best if _usual_width(samples[best]) > 1 else ","


def _sample(text: bytes, separator: str) -> list[_Row]:
    rows: list[_Row] = []
    at = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    limit = SAMPLE_BYTES
    while at < len(text) and len(rows) < SAMPLE_ROWS and (at < limit or len(rows) < 2):
        if rows and (length := text.index(b"\n", at) - at) > MAX_RECORD_BYTES:
            at, limit = at + length + 1, limit + length
            continue
        row = split_row(text, at, separator.encode(), final=True)
        assert row
        cells = [cell.decode(errors="replace").strip() for cell in row.cells]
        if any(cells):
            rows.append(_Row(cells, at, row.stop))
        at = row.stop
    return rows


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _names_label(row: _Row, label: str) -> bool:
    wanted = label.strip().casefold()
    return not wanted.isdigit() and row.filled > 1 and wanted in map(str.casefold, row.cells)


def _regularity(rows: list[_Row], separator: str, label: str) -> tuple[bool, float, bool, int]:
    """How well a separator explains the rows."""
    width = _usual_width(rows)
    fitting = sum(len(row.cells) > 1 and abs(len(row.cells) - width) <= 1 for row in rows)
    named = any(_names_label(row, label) for row in rows[:_TITLE_ROWS])
    if separator == "," and all(
        left[-1:].isdigit() and right[:1].isdigit()
        for row in rows
        for left, right in pairwise(row.cells)
    ):
        width = 0  # these commas may all be decimal marks
    return named, round(fitting / max(len(rows), 1), 1), separator == "\t", width


def _first_row(rows: list[_Row], label: str) -> tuple[int, bool]:
    """The row below any title, and whether it names the label."""
    width = _usual_width(rows)
    top = list(enumerate(rows[:_TITLE_ROWS]))
    for index, row in top:
        fits = abs(len(row.cells) - width) <= 1 or index + 1 == len(rows)
        if fits and _names_label(row, label) and not (index and _is_record(row, rows[index - 1])):
            return index, True
    for index, row in top:
        # A spreadsheet pads a title with separators to the table's width.
        padded = not row.cells[-1] and 2 * row.filled <= width and not _has_number(row.cells)
        ragged = abs(len(row.cells) - width) == 1 and row.filled > 2 and not _has_number(row.cells)
        if row.filled > 1 and not padded and (len(row.cells) == width or ragged):
            return index, False
    return 0, False


def _is_record(row: _Row, above: _Row) -> bool:
    """Whether a row has numbers just where the one above it has."""
    numbers = list(map(_is_number, row.cells))
    return any(numbers) and numbers == list(map(_is_number, above.cells))


def _is_number(cell: str) -> bool:
    return isinstance(read_text(cell.replace(",", "")), float)


def _has_number(cells: list[str]) -> bool:
    return any(map(_is_number, cells))


def _is_header(top: list[str], body: list[list[str]], expected: bool) -> bool:
    columns = list(zip(top, *(row for row in body if len(row) >= len(top)), strict=False))
    above_numbers = recurring = strangers = 0
    for cell, *below in columns:
        if isinstance(read_text(cell), str) and not _is_number(cell):
            values = Counter(other.casefold() for other in below if read_text(other) is not None)
            if values and all(map(_is_number, values)):
                above_numbers += 1
            elif cell.casefold() in values:
                recurring += 1
            elif values:  # where no value is rare, a new one is hardly a value
                strangers += min(values.values()) >= _FEWEST_ROWS_A_VALUE
    if above_numbers:
        return not (_has_number(top) and recurring >= above_numbers)
    if not expected:
        return False
    if len(top) > 3 and top == [str(column) for column in range(len(top))]:
        return True  # as pandas names unnamed columns
    if _has_number(top):
        return strangers > 0 and not recurring and len(set(top)) == len(top)
    return 2 * recurring < sum(map(bool, top))


def _check_width(header: _Row, body: list[_Row], name: str) -> None:
    longer = [row for row in body if len(row.cells) == len(header.cells) + 1]
    if len(longer) == len(body) > 1 and 2 * sum(bool(row.cells[-1]) for row in body) > len(body):
        raise StreamlearnError(
            f"The header of {name} has one cell fewer than its rows, as when R writes row names; "
            "write it with row.names=FALSE, or add the missing name to the header"
        )


def _check_text(row: bytes, is_header: bool, name: str) -> None:
    cause = None
    if b"\0" in row:
        cause = f"{NOT_TEXT} or utf-16, or save it as CSV if it is a workbook"
    elif len(row) > MAX_RECORD_BYTES + 1:
        cause = TOO_LARGE
    elif is_header and row.decode(errors="replace").encode() != row:
        cause = NOT_TEXT
    if cause:
        raise StreamlearnError(f"Cannot read the first row of {name}: {cause}")


def _header_names(cells: list[str], body: list[_Row], notices: list[str]) -> tuple[list[str], bool]:
    width = len(cells)
    while not cells[width - 1] and not any(any(row.cells[width - 1 :]) for row in body):
        width -= 1
    longer = sum(len(row.cells) > width and not any(row.cells[width:]) for row in body)
    names: dict[str, None] = {}
    renamed = []
    for column, cell in enumerate(cells[:width], 1):
        name = cell or str(column)
        while name in names:
            name = f"{name}_{column}"
            renamed.append(name)
        names[name] = None
    if renamed:
        notices.append(f"Repeated column names got their column's number: {quoted(renamed[0])}.")
    return list(names), width < len(cells) or 2 * longer > len(body)
