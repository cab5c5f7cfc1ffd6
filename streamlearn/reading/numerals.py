"""Numbers as spreadsheets write them in delimited files: decimal commas and grouped thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from streamlearn.records.values import MINUS_SIGN

_GAP = "[ '\u2019\u00a0\u202f]"
_SIGN = f"[-+{MINUS_SIGN}]?"
_LEAD = _SIGN + "[1-9][0-9]{0,2}"
_COMMA_DECIMAL = _SIGN + "[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?"
_POINT_DECIMAL = _SIGN + r"[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?"
_COMMA_GROUPED = rf"{_LEAD}(?:,[0-9]{{3}})+(?:\.[0-9]+)?"
_POINT_GROUPED = rf"{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?"
_GAP_GROUPED = f"{_LEAD}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]+)?"
_COMMA_EITHER = f"{_LEAD},[0-9]{{3}}"
_POINT_EITHER = rf"{_LEAD}\.[0-9]{{3}}"
_ALL_ONES = str.maketrans("23456789", "1" * 8)  # leaves few spellings to test


@dataclass(frozen=True)
class Numerals:
    decimal: str = "."
    """The decimal mark, or "" where the start of the file does not show it."""
    gaps: bool = False
    """Whether spaces or apostrophes group thousands."""

    @classmethod
    def shown_by(cls, cells: Iterable[str], separator: str) -> "Numerals":
        comma = point = gaps = False
        for cell in {cell.translate(_ALL_ONES) for cell in cells}:
            if re.fullmatch(f"{_COMMA_EITHER}|{_POINT_EITHER}", cell):
                continue
            if re.fullmatch(_GAP_GROUPED, cell):
                gaps, cell = True, re.sub(_GAP, "", cell)
            comma |= bool(re.fullmatch(f"{_COMMA_DECIMAL}|{_POINT_GROUPED}", cell))
            point |= bool(re.fullmatch(f"{_POINT_DECIMAL}|{_COMMA_GROUPED}", cell))
        if comma != point:
            return cls("," if comma else ".", gaps)
        return cls("." if separator == "," else "", gaps)

    def respell(self, cells: pl.Series, has_points: bool) -> tuple[pl.Series, pl.Series]:
        """The cells with their numbers in plain spelling, and the rows that read in two ways."""
        cell = pl.first()
        forms = []
        if self.decimal != ",":
            forms.append((_COMMA_GROUPED, cell.str.replace_all(",", "", literal=True)))
        if self.decimal != ".":
            forms.append((_COMMA_DECIMAL, cell.str.replace(",", ".", literal=True)))
        if self.decimal != "." and has_points:
            grouped = _POINT_GROUPED if self.decimal else rf"{_LEAD}(?:\.[0-9]{{3}})+,[0-9]+"
            forms.append(
                (grouped, cell.str.replace_all(".", "", literal=True).str.replace(",", "."))
            )
        if self.gaps:
            forms.append((_GAP_GROUPED, cell.str.replace_all(_GAP, "").str.replace(",", ".")))
        respelled = cell
        for form, plain in forms:
            respelled = pl.when(_spells(form)).then(plain).otherwise(respelled)
        either = _spells(_COMMA_EITHER)
        if self.decimal == ",":
            either = _spells(_POINT_EITHER) if has_points else pl.lit(False)
        result = cells.to_frame().select(respelled.alias("cells"), either.alias("either"))
        return result["cells"], result["either"].arg_true()


def _spells(form: str) -> pl.Expr:
    return pl.first().str.contains(rf"^\s*(?:{form})\s*$")
