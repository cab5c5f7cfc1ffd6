"""One row of delimited text, by the `csv` module, however loosely it is quoted."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streamlearn.formats.chunks import MAX_RECORD_BYTES

MAX_CELL_LINES = 10_000
_FEWEST_SWALLOWED = 4

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass
class Row:
    cells: list[str]
    lines: int = 1
    unclosed: bool = False
    """A cell opens a quote that nothing closes; it is given as it stands."""


def split_row(
    lines: Sequence[str], at: int, separator: str, fits: Callable[[list[str]], bool], final: bool
) -> Row | None:
    """The row that starts at a line, or None if that depends on lines that are still to come.

    The first way of quoting that gives cells which fit is taken. If none does, quotes are text.
    """
    line = lines[at].removeprefix("\ufeff")
    plain = line.split(separator)
    if '"' not in line or len(line) > MAX_RECORD_BYTES:
        return Row(plain)
    misfit, unclosed = None, False
    for mend in _ways_of_quoting(line, re.escape(separator)):
        feed = _feed(mend, line, lines, at, most_quoting=2 * len(plain) + 50)
        reader = csv.reader(feed, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except EOFError:
            if not final:
                return None
            cells, unclosed = None, True
        except csv.Error:
            cells = None
        taken = reader.line_num
        if cells is not None and fits(cells):
            swallows = taken > 1 and _are_rows(lines[at : at + taken], separator)
            return Row(plain) if swallows and fits(plain) else Row(cells, taken)
        unclosed |= taken > 1
        misfit = misfit or (cells if taken == 1 else None)
    if fits(plain) or not misfit:
        return Row(plain, unclosed=unclosed and not misfit)
    return Row(misfit)


def _ways_of_quoting(line: str, separator: str) -> list[Callable[[str], str]]:
    """Each rewrites a line with the doubled quotes that `csv` expects."""

    def backslashes(text: str) -> str:  # as Spark and MySQL write
        return re.sub(r'\\([\\"])', lambda found: found[1].replace('"', '""'), text)

    def loose(text: str) -> str:  # padding after a quoted cell, or a quotation that opens a cell
        text = re.sub(f'" +(?={separator}|$)', '"', text)
        quotation = f'(?<![^{separator}])"[^"{separator}]+"[^"{separator}][^{separator}]*'
        return re.sub(quotation, lambda found: '"' + found[0].replace('"', '""') + '"', text)

    return [backslashes, str, loose] if '\\"' in line else [str, loose, backslashes]


def _feed(
    mend: Callable[[str], str], first: str, lines: Sequence[str], at: int, most_quoting: int
) -> Iterator[str]:
    """The lines that one row may span. Raises `EOFError` if the text ends before the limits do."""
    size = 0
    for index in range(at, at + MAX_CELL_LINES):
        if index == len(lines):
            raise EOFError
        line = mend(first if index == at else lines[index])
        size += len(line) + 1
        most_quoting -= '"' in line.replace('""', "")
        if size > MAX_RECORD_BYTES or most_quoting < 0:
            return
        yield line + "\n"


def _are_rows(lines: Sequence[str], separator: str) -> bool:
    """Whether lines that two quotes would join into one row are rows by themselves."""
    counts = [line.count(separator) for line in lines if line]
    alike = counts.count(counts[0])
    if not counts[0] or counts[-1] != counts[0] or 4 * alike < 3 * len(counts):
        return False
    return separator != "," or (alike - 1) * counts[0] >= _FEWEST_SWALLOWED  # prose has commas
