"""Numbers as spreadsheets write them in delimited files: decimal commas and grouped thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from streamlearn.records.values import MINUS_SIGN

GAP = "[ '\u2019\u00a0\u202f]"
_SIGN = f"[-+{MINUS_SIGN}]?"
LEAD = _SIGN + "[1-9][0-9]{0,2}"
COMMA_DECIMAL = _SIGN + "[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?"
_POINT_DECIMAL = _SIGN + r"[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?"
COMMA_GROUPED = rf"{LEAD}(?:,[0-9]{{3}})+(?:\.[0-9]+)?"
POINT_GROUPED = rf"{LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?"
GAP_GROUPED = f"{LEAD}(?:{GAP}[0-9]{{3}})+(?:[.,][0-9]+)?"
COMMA_EITHER = f"{LEAD},[0-9]{{3}}"
POINT_EITHER = rf"{LEAD}\.[0-9]{{3}}"
_ALL_ONES = str.maketrans("23456789", "1" * 8)  # leaves few spellings to test


@dataclass(frozen=True)
class Numerals:
    decimal: str = "."
    """The decimal mark, or "" where the start of the file does not show it."""
    gaps: bool = False
    """Whether spaces or apostrophes group thousands."""

    @property
    def comma_notice(self) -> str:
        point = "" if self.decimal else ", and 1.234 a decimal point"
        return f"Numbers such as 1,5 are read as having a decimal comma{point}."

    @classmethod
    def shown_by(cls, cells: Iterable[str], separator: str) -> "Numerals":
        comma = point = gaps = False
        for cell in {cell.translate(_ALL_ONES) for cell in cells}:
            if re.fullmatch(f"{COMMA_EITHER}|{POINT_EITHER}", cell):
                continue
            if re.fullmatch(GAP_GROUPED, cell):
                gaps, cell = True, re.sub(GAP, "", cell)
            comma |= bool(re.fullmatch(f"{COMMA_DECIMAL}|{POINT_GROUPED}", cell))
            point |= bool(re.fullmatch(f"{_POINT_DECIMAL}|{COMMA_GROUPED}", cell))
        if comma != point:
            return cls("," if comma else ".", gaps)
        return cls("." if separator == "," else "", gaps)
