"""Judges the separator, the header and the decimal marks of a file from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from streamlearn.errors import StreamlearnError, listed, quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE
from streamlearn.formats.dialect import INDEX, Dialect
from streamlearn.formats.numerals import COMMA, UNSHOWN, WITH_COMMA, decimal_mark
from streamlearn.formats.rows import split_row
from streamlearn.records.values import folded, read_text

_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 20
_SEPARATORS = "\t;|,"  # the first wins a tie
_TITLE_ROWS = 30
_ONE_COLUMN = "\t"  # the separator least likely to stand in a cell
_FEWEST_ROWS_A_VALUE = 10


@dataclass
class Layout:
    dialect: Dialect
    start: int
    """The number of lines above the records."""
    certain: bool
    """Whether a quiet pipe need not be waited on for more rows."""
    notices: list[str]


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
    lines = text.decode(errors="surrogateescape").split("\n")[:-1]
    samples = {separator: _sample(lines, separator) for separator in _SEPARATORS}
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
    _check_text(lines[top.start], has_header, name)
    notices = []
    if first:
        title = quoted(lines[rows[0].start])
        notices.append(f"Skipped {first} row(s) above the table, starting with {title}.")
    if has_header:
        names, trailing = _header_names(top.cells, body, notices)
        if not named and (_has_number(top.cells) or not any(_has_number(r.cells) for r in body)):
            notices.append(f"The first row is taken for a header: {listed(names, 4)}.")
    else:
        body = [top, *body]
        names, trailing = [str(column + 1) for column in range(len(top.cells))], False
        notices.append(f"The first row is no header, so columns are named 1 to {len(names)}.")
    marks = _marks(names, body, separator, trained)
    if separator == ";" and any(
        mark == UNSHOWN and re.search(r"\d\.\d{3}", cell)
        for row in body
        for mark, cell in zip(marks, row.cells, strict=False)
    ):
        notices.append("Numbers such as 1.234 are read with a decimal point, not as thousands.")
    dialect = Dialect(separator, names, has_header, trailing, marks)
    certain = len(body) > 1 or (bool(body) and top.filled > 1)
    return Layout(dialect, top.stop if has_header else top.start, certain, notices)


def _marks(
    names: list[str], body: list[_Row], separator: str, trained: Dialect | None
) -> list[str]:
    usual = {}
    if trained and (separator == trained.separator or len(names) == 1):
        usual = dict(zip(map(folded, trained.names), trained.marks, strict=False))
    columns = zip(names, *(row.cells for row in body if len(row.cells) >= len(names)), strict=False)
    return [
        decimal_mark(cells, separator, usual.get(folded(name), UNSHOWN)) for name, *cells in columns
    ]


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
    if trained and len(trained.names) == 2 and COMMA in trained.marks and trained.separator != ",":
        lines = ["\t".join(row.cells) for row in samples[_ONE_COLUMN]]
        if all(re.match(WITH_COMMA, line) or read_text(line) is None for line in lines):
            return _ONE_COLUMN
    best = max(samples, key=lambda separator: _regularity(samples[separator], separator, label))
    return best if _usual_width(samples[best]) > 1 else ","


def _sample(lines: list[str], separator: str) -> list[_Row]:
    rows: list[_Row] = []
    done = size = 0
    for at, line in enumerate(lines):
        if len(rows) == _SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and len(rows) > 1):
            break
        if rows and len(line) > MAX_RECORD_BYTES:
            continue
        size += len(line) + 8  # so that blank lines end the sample too
        if at >= done and line and (row := split_row(lines, at, separator, bool, final=True)):
            done = at + row.lines
            if any(cells := [cell.strip() for cell in row.cells]):
                rows.append(_Row(cells, at, done))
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
    numbered = top[1:] if top[0] in ("", INDEX) else top
    if numbered == list(map(str, range(len(numbered)))) and len(top) > (3 if top[0] else 2):
        return True  # as pandas names unnamed columns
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
    if _has_number(top):
        return strangers > 0 and not recurring and len(set(top)) == len(top)
    return 2 * recurring < sum(map(bool, top))


def _check_text(row: str, is_header: bool, name: str) -> None:
    cause = None
    if "\0" in row:
        cause = f"{NOT_TEXT} or utf-16, or save it as CSV if it is a workbook"
    elif len(row) > MAX_RECORD_BYTES:
        cause = TOO_LARGE
    elif is_header and row.encode(errors="replace").decode() != row:
        cause = NOT_TEXT
    if cause:
        raise StreamlearnError(f"Cannot read the first row of {name}: {cause}")


def _header_names(cells: list[str], body: list[_Row], notices: list[str]) -> tuple[list[str], bool]:
    filled = sum(len(row.cells) == len(cells) + 1 and bool(row.cells[-1]) for row in body)
    if 2 * filled > len(body) and _has_row_names(cells, body):
        cells = ["", *cells]
    width = len(cells)
    while not cells[width - 1] and not any(any(row.cells[width - 1 :]) for row in body):
        width -= 1
    longer = sum(len(row.cells) > width and not any(row.cells[width:]) for row in body)
    names: dict[str, None] = {}
    renamed = []
    for column, cell in enumerate(cells[:width], 1):
        name = cell or (str(column) if column > 1 else INDEX)
        while name in names:
            name = f"{name}_{column}"
            renamed.append(name)
        names[name] = None
    if renamed:
        notices.append(f"Repeated column names got their column's number: {quoted(renamed[0])}.")
    return list(names), width < len(cells) or 2 * longer > len(body)


def _has_row_names(header: list[str], body: list[_Row]) -> bool:
    """R gives each row a name of its own, and leaves their column out of the header."""
    names = {row.cells[0] for row in body if len(row.cells) == len(header) + 1}
    return len(body) > 1 and 10 * len(names) > 9 * len(body)
