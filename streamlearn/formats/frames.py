"""Strict CSV as a polars frame: the general way to a table's cells."""

from collections.abc import Callable, Collection

import polars as pl

from streamlearn.errors import quoted
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.numerals import (
    COMMA_DECIMAL,
    COMMA_EITHER,
    COMMA_GROUPED,
    GAP,
    GAP_GROUPED,
    LEAD,
    POINT_EITHER,
    POINT_GROUPED,
    Numerals,
)


def parse(text: bytes, dialect: Dialect) -> pl.DataFrame:
    schema = pl.Schema({str(column): pl.String for column in range(len(dialect.names))})
    if not text:
        return pl.DataFrame(schema=schema)
    return pl.read_csv(text, has_header=False, separator=dialect.separator, schema=schema)


def review(
    text: bytes, dialect: Dialect, unread: Collection[int | None], tell: Callable[[str, str], None]
) -> tuple[pl.DataFrame, list[int], dict[int, str]]:
    """The frame with its numbers in plain spelling, its blank rows, and its bad ones."""
    frame, names, numerals = parse(text, dialect), dialect.names, dialect.numerals
    blank = _rows_spelling(frame, [""] * len(names))
    faults = {}
    if dialect.has_header:
        faults = dict.fromkeys(_rows_spelling(frame, names), "it repeats the header; remove it")
    if not len(frame) or not dialect.may_respell(text, len(frame)):
        return frame, blank, faults
    height, cells = len(frame), pl.concat(frame.get_columns())
    respelled, ambiguous = _plain_numbers(numerals, cells, b"." in text)
    for index in ambiguous:
        column, row = divmod(index, height)
        if column in unread:
            continue
        place = f"column {quoted(names[column])} holds {quoted(cells[index])}"
        if numerals.decimal:
            decimal = quoted(numerals.decimal)
            tell(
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
            tell("commas", numerals.comma_notice)
        parts = (respelled.slice(at, height) for at in range(0, len(cells), height))
        frame = pl.DataFrame(dict(zip(frame.columns, parts, strict=True)))
    return frame, blank, faults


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


def _plain_numbers(
    numerals: Numerals, cells: pl.Series, has_points: bool
) -> tuple[pl.Series, pl.Series]:
    """The cells with their numbers in plain spelling, and the rows that read in two ways."""
    cell = pl.first()
    forms = []
    if numerals.decimal != ",":
        forms.append((COMMA_GROUPED, cell.str.replace_all(",", "", literal=True)))
    if numerals.decimal != ".":
        forms.append((COMMA_DECIMAL, cell.str.replace(",", ".", literal=True)))
    if numerals.decimal != "." and has_points:
        grouped = POINT_GROUPED if numerals.decimal else rf"{LEAD}(?:\.[0-9]{{3}})+,[0-9]+"
        forms.append((grouped, cell.str.replace_all(".", "", literal=True).str.replace(",", ".")))
    if numerals.gaps:
        forms.append((GAP_GROUPED, cell.str.replace_all(GAP, "").str.replace(",", ".")))
    respelled = cell
    for form, plain in forms:
        respelled = pl.when(_spells(form)).then(plain).otherwise(respelled)
    either = _spells(COMMA_EITHER)
    if numerals.decimal == ",":
        either = _spells(POINT_EITHER) if has_points else pl.lit(False)
    result = cells.to_frame().select(respelled.alias("cells"), either.alias("either"))
    return result["cells"], result["either"].arg_true()


def _spells(form: str) -> pl.Expr:
    return pl.first().str.contains(rf"^\s*(?:{form})\s*$")
