"""What a value means: a number, a category, several tags, or nothing."""

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted

MAX_MAGNITUDE = 1e100  # squares and their sums must stay finite
MAX_NESTING = 32
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "-nan", "+nan", "null"})
MINUS_SIGN = "\u2212"
BOOLEANS = {"false": 0.0, "true": 1.0}

Value = float | str | tuple[str, ...]
"""A number, a category, or tags."""

_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)


def read_text(text: str) -> float | str | None:
    """The number that a text spells, None if it marks a gap, or else the text without padding."""
    text = text.strip()
    folded = text.lower().replace(MINUS_SIGN, "-")
    if folded in MISSING:
        return None
    if _NUMBER.fullmatch(folded):
        return float(folded)
    return BOOLEANS.get(folded, text)


def unusable_number(field: Hashable, value: object) -> BadRecord:
    return BadRecord(
        f"field {quoted(field)} holds {quoted(value)}, which is infinite or beyond "
        f"±{MAX_MAGNITUDE:g}; rescale it, or leave it empty to mark it missing"
    )


def flatten(record: Mapping[Any, Any]) -> dict[Hashable, Value]:
    """A record's values by field, without the missing ones.

    Nested fields get dotted names, as do the items of a list, unless all are text: those are tags.
    """
    flat: dict[Hashable, Value] = {}
    for field, value in record.items():
        _add(flat, field, value, 1)
    return flat


def _add(flat: dict[Hashable, Value], field: Hashable, value: Any, depth: int) -> None:
    if isinstance(value, str):
        value = read_text(value)
    elif isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if value is None:
        return
    if isinstance(value, str):
        _put(flat, field, value)
    elif isinstance(value, float | int | Real | np.bool_ | Decimal):
        if value != value:
            return
        if abs(value if isinstance(value, int) else float(value)) > MAX_MAGNITUDE:
            raise unusable_number(field, value)
        _put(flat, field, float(value))
    elif depth >= MAX_NESTING:
        raise BadRecord(f"field {quoted(field)} is nested more than {MAX_NESTING} deep; flatten it")
    elif isinstance(value, Mapping):
        for name, item in value.items():
            _add(flat, f"{field}.{name}", item, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
        _add_items(flat, field, value, depth)
    elif type(value).__name__ not in ("NAType", "NaTType"):  # pandas' marks for a gap
        raise BadRecord(
            f"field {quoted(field)} holds {quoted(value)}, a {type(value).__name__}; "
            "give a number, a string, a list or a dict, or drop the field"
        )


def _add_items(flat: dict[Hashable, Value], field: Hashable, items: Any, depth: int) -> None:
    unordered = isinstance(items, set | frozenset)
    if unordered or all(item is None or isinstance(item, str) for item in items):
        if tags := {str(item).strip() for item in items if item is not None} - {""}:
            _put(flat, field, tuple(sorted(tags)))
    else:
        for index, item in enumerate(items):
            _add(flat, f"{field}.{index}", item, depth + 1)


def _put(flat: dict[Hashable, Value], field: Hashable, value: Value) -> None:
    if field in flat:
        raise BadRecord(f"field {quoted(field)} is given twice, once by nesting; rename one")
    flat[field] = value
