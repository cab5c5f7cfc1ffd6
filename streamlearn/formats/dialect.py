"""How a delimited file is laid out."""

from dataclasses import dataclass

INDEX = "Unnamed: 0"
"""What a first column without a name is called, as pandas calls it."""


@dataclass
class Dialect:
    separator: str
    names: list[str]
    has_header: bool
    trailing: bool
    """Whether rows may end with one separator too many."""
    marks: list[str]
    """Each column's decimal mark, as `numerals.decimal_mark` gives it."""
