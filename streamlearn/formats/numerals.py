"""Numbers as spreadsheets write them in delimited files: decimal commas and grouped thousands.

Each column has a decimal mark of its own, so that no column changes how another is read.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from streamlearn.errors import quoted
from streamlearn.formats.chunks import SPACES, Numbers
from streamlearn.formats.tables import as_numbers
from streamlearn.records.values import MINUS_SIGN, read_name

POINT, COMMA, UNSHOWN, NO_NUMBERS = ".", ",", "", "text"

_GAPS = " '\u2019\u00a0\u202f"
_FORM = (
    "^[-+{minus}]?(?:[1-9][0-9]{{0,2}}(?:[{group}{gaps}][0-9]{{3}})+(?:[{mark}][0-9]+)?"
    "|(?:[0-9]*[{mark}])?[0-9]+(?:[eE][+-]?[0-9]+)?)$"
)
WITH_POINT = _FORM.format(minus=MINUS_SIGN, gaps=_GAPS, group=COMMA, mark=POINT)
WITH_COMMA = _FORM.format(minus=MINUS_SIGN, gaps=_GAPS, group=POINT, mark=COMMA)
_WITH_POINT, _WITH_COMMA = re.compile(WITH_POINT), re.compile(WITH_COMMA)
_DIGITS_AND_MARKS = re.compile(r"\d+([.,]\d+){2,}")
_PAIR = re.compile(r"([1-9][0-9]?),([1-9][0-9]?)")
_ADDRESS = re.compile(r"((1?\d?\d|2[0-4]\d|25[0-5])(\.|$)){4}")
_FEWEST_TO_TELL = 5


def decimal_mark(cells: Sequence[str], separator: str, trained: str = UNSHOWN) -> str:
    """The mark that a column's first cells show; failing that, the trained or the usual one."""
    filled = [cell for cell in cells if read_name(cell)]
    points = {cell for cell in filled if _WITH_POINT.match(cell)}
    commas = {cell for cell in filled if _WITH_COMMA.match(cell) and not _ADDRESS.fullmatch(cell)}
    numbers = points | commas
    lookalikes = sum(bool(_DIGITS_AND_MARKS.fullmatch(c)) for c in filled if c not in numbers)
    if filled and (not numbers or 10 * lookalikes > len(filled)):
        return NO_NUMBERS
    if separator == "," and _are_choices([cell for cell in filled if "," in cell]):
        return NO_NUMBERS
    if bool(points - commas) != bool(commas - points):
        return POINT if points - commas else COMMA
    if trained in (POINT, COMMA):
        return trained
    if separator == ",":
        return POINT
    # What is left is like 1,234 or 1.234. Among numbers such as 987, those are thousands. If all
    # are alike, the two readings differ only in their unit.
    for mark, other in (COMMA, POINT), (POINT, COMMA):
        marked = {cell for cell in numbers if mark in cell}
        if points == commas and len(marked) >= _FEWEST_TO_TELL:
            grouped = len(numbers - marked) >= _FEWEST_TO_TELL
            return other if grouped and (mark == COMMA or separator == ";") else mark
    return UNSHOWN


def _are_choices(cells: list[str]) -> bool:
    """Whether cells such as "1,3" list the answers that were ticked: rising, and much repeated."""
    pairs = [_PAIR.fullmatch(cell) for cell in set(cells)]
    rising = all(pair and int(pair[1]) < int(pair[2]) for pair in pairs)
    return rising and len(cells) > _FEWEST_TO_TELL * len(pairs) > 0


def read_numbers(
    frame: pl.DataFrame, names: Sequence[str], marks: Sequence[str], unparsed: Collection[int]
) -> tuple[Numbers, dict[str, str]]:
    """The numbers in a frame of texts, and a notice for each way in which some were respelled.

    No notice names one of the `unparsed` columns, whose numbers the run does not use.
    """
    columns = [column for column, mark in enumerate(marks) if mark != NO_NUMBERS]
    if not columns:
        return Numbers([], np.empty((len(frame), 0)), []), {}
    values = np.empty((len(frame), len(columns)), order="F")
    doubts, notices, cells = [], dict[str, str](), frame.get_columns()
    for at, column in enumerate(columns):
        before = after = cells[column]
        if marks[column] == COMMA:
            # A point groups thousands there, and such a cell must not pass for a plain number.
            after = after.str.replace_many([".", ","], ["_", "."])
        after = after.cast(pl.Float64, strict=False)
        values[:, at] = after.to_numpy()
        name, mark = quoted(names[column]), marks[column]
        told = {} if column in unparsed else notices
        if mark == COMMA and len(frame):
            told.setdefault(COMMA, f"Numbers with a decimal comma are read as in column {name}.")
        if after.null_count() == before.null_count():
            continue
        rows = (before.is_not_null() & after.is_null()).arg_true().to_numpy()
        found = respelled(before.gather(rows), mark)
        values[rows, at] = found["number"].to_numpy()
        for text, number in found.filter("marked").head(1).select("text", "number").rows():
            notice = (
                f"In column {name}, {quoted(text)} is read as the decimal number {number:.15g}."
            )
            told.setdefault("read as " + mark, notice)
        for row in rows[found["doubtful"].to_numpy()].tolist():
            doubts.append((row, column, doubt(names[column], before[row])))
    numbers = as_numbers(frame, columns, values)
    numbers.doubts = doubts
    return numbers, notices


def doubt(name: str, text: str) -> str:
    return (
        f"column {quoted(name)} holds {quoted(text)}, whose comma may mark decimals or thousands, "
        "and the column's first rows do not show which; write numbers with a decimal point and no "
        "grouping"
    )


def needs_mark(text: str, mark: str) -> bool:
    """Whether a text may be a number that only its column's mark makes readable."""
    text = text.strip()
    if mark == NO_NUMBERS or not (_WITH_POINT.match(text) or _WITH_COMMA.match(text)):
        return False
    return not set(text).isdisjoint(COMMA + _GAPS + POINT * (mark == COMMA))


def respelled(cells: pl.Series | list[str], mark: str) -> pl.DataFrame:
    """Each `text` with its `number` or null, and whether it is `marked` and `doubtful`."""
    text = pl.col("text")
    has_comma = text.str.contains(",", literal=True)
    with_point = text.str.contains(WITH_POINT) & (mark != COMMA)
    with_comma = text.str.contains(WITH_COMMA) & (has_comma if mark == UNSHOWN else mark == COMMA)
    plain = (
        pl.when(with_point & ~with_comma)
        .then(text.str.replace_all(f"[,{_GAPS}]", ""))
        .when(with_comma & ~with_point)
        .then(text.str.replace_all(f"[.{_GAPS}]", "").str.replace(",", ".", literal=True))
    )
    number = plain.str.replace(MINUS_SIGN, "-", literal=True).cast(pl.Float64, strict=False)
    marked = number.is_not_null() & text.str.contains(f"[{'.' if mark == COMMA else ','}{_GAPS}]")
    texts = pl.Series("text", cells).str.strip_chars(SPACES).to_frame()
    return texts.with_columns(number=number, marked=marked, doubtful=with_point & with_comma)
