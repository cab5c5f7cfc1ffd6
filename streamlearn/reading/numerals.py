"""Numbers as spreadsheets write them in delimited files: decimal commas and grouped thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from streamlearn.reading.chunks import SPACES

_GAP = "[ '\u2019\u00a0\u202f]"
_LEAD = "[+-]?[1-9][0-9]{0,2}"
_COMMA_DECIMAL = "[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?"
_POINT_DECIMAL = r"[+-]?[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?"
_COMMA_GROUPED = rf"{_LEAD}(?:,[0-9]{{3}})+(?:\.[0-9]+)?"
_POINT_GROUPED = rf"{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?"
_GAP_GROUPED = f"{_LEAD}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]+)?"
_COMMA_EITHER = f"{_LEAD},[0-9]{{3}}"
_POINT_EITHER = rf"{_LEAD}\.[0-9]{{3}}"


@dataclass(frozen=True)
class Numerals:
    decimal: str = "."
    """The decimal mark, or "" where the start of the file does not show it."""
    gaps: bool = False
    """Whether spaces or apostrophes group thousands."""

    @classmethod
    def shown_by(cls, cells: Iterable[str], separator: str) -> "Numerals":
        comma = point = gaps = False
        for cell in set(cells):
            if re.fullmatch(f"{_COMMA_EITHER}|{_POINT_EITHER}", cell):
                continue
            if re.fullmatch(_GAP_GROUPED, cell):
                gaps, cell = True, re.sub(_GAP, "", cell)
            comma |= bool(re.fullmatch(f"{_COMMA_DECIMAL}|{_POINT_GROUPED}", cell))
            point |= bool(re.fullmatch(f"{_POINT_DECIMAL}|{_COMMA_GROUPED}", cell))
        if comma != point:
            return cls("," if comma else ".", gaps)
        return cls("." if separator == "," else "", gaps)

    def respell(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The cells with their numbers in plain spelling, and which could be read in two ways."""
        cell = pl.col(cells.name)
        forms = []
        if self.decimal != ",":
            forms.append((_COMMA_GROUPED, cell.str.replace_all(",", "", literal=True)))
        if self.decimal != ".":
            pointed = cell.str.replace(",", ".", literal=True)
            ungrouped = cell.str.replace_all(".", "", literal=True).str.replace(",", ".")
            grouped = _POINT_GROUPED if self.decimal else rf"{_LEAD}(?:\.[0-9]{{3}})+,[0-9]+"
            forms += [(_COMMA_DECIMAL, pointed), (grouped, ungrouped)]
        if self.gaps:
            forms.append((_GAP_GROUPED, cell.str.replace_all(_GAP, "").str.replace(",", ".")))
        stripped = cells.str.strip_chars(SPACES)
        respelled = cells.clone()
        for form, plain in forms:
            rows = _spells(stripped, form).arg_true()
            if len(rows):
                respelled.scatter(rows, stripped.gather(rows).to_frame().select(plain).to_series())
        either = _POINT_EITHER if self.decimal == "," else _COMMA_EITHER
        return respelled, _spells(stripped, either)


def _spells(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.contains(f"^(?:{form})$").fill_null(False)
