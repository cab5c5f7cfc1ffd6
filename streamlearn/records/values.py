"""What a value means: a number, a category, several tags, or nothing."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.records.timestamps import time_parts

MAX_MAGNITUDE = 1e100  # squares and their sums must stay finite
MAX_NESTING = 32
MAX_PARENT_CHARACTERS = 500  # the name of a list or object is repeated for each value in it
MINUS_SIGN = "\u2212"
BOOLEANS = {"false": 0.0, "true": 1.0}

Value = float | str | tuple[str, ...]
"""A number, a category, or tags."""

# The texts that JSON can hold as numbers with nothing lost. Others, such as 007, may be codes.
JSON_NUMBER = (
    r"0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,14})\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?"
    r"|-?[1-9][eE]-[0-9]{1,2}"
)

LEADING_ZERO = re.compile(r"\s*0[0-9]+\s*")
"""Digits such as the postcode 01276, which are a code and no amount."""

_JSON_NUMBER = re.compile(JSON_NUMBER)
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_NUMBER_STARTS = f"0123456789+-.{MINUS_SIGN}iItTfF"  # and those of infinity, true and false
_HEXADECIMAL = re.compile(r"\d\d+e\d+|\de\d{4,}")
_SPARK_VECTOR = frozenset({"type", "size", "indices", "values"})
_MOST_ZEROS = 256


class Gaps(frozenset[str]):
    """The texts that mark a gap, folded."""

    def __init__(self, _: Iterable[str]) -> None:
        self.longest = max(map(len, self))


MISSING = Gaps({"", "?", "na", "n/a", "#n/a", "nan", "-nan", "+nan", "null", "<na>", "\\n"})


class Numeral(str):
    """A number in JSON, as it was written: 1.10 and 1.1 are one quantity, but two names."""

    __slots__ = ()


_SCALARS = frozenset({float, int, bool, str, Numeral})
_NUMBER_TYPES = (float, int, Real, np.bool_, Decimal, timedelta)
_TIME_TYPES = (date, time, np.datetime64)
_DURATION_TYPES = (timedelta, np.timedelta64)
_SECOND: Any = np.timedelta64(1, "s")
_NESTED_TYPES = (dict, list, Mapping, tuple, set, frozenset, np.ndarray)


def plain(name: Hashable) -> Hashable:
    """A label or a field's name as Python's own type, if it came as NumPy's."""
    return name.item() if isinstance(name, np.generic) else name


def folded(text: str) -> str:
    return text.strip().casefold()


def gap_marks(given: Collection[str]) -> Gaps:
    """The texts that mark a gap: the empty one and those given, or else the usual ones."""
    return Gaps({"", *map(folded, given)}) if given else MISSING


def read_name(text: str, missing: Gaps = MISSING) -> str | None:
    """The text without padding, or None if it marks a gap."""
    text = text.strip()
    is_gap = len(text) <= missing.longest and text.casefold().replace(MINUS_SIGN, "-") in missing
    return None if is_gap else text


def read_text(text: str, missing: Gaps = MISSING) -> float | str | None:
    """The number that a text spells, or else what `read_name` gives."""
    if (name := read_name(text, missing)) is None:
        return None
    if name[:1] not in _NUMBER_STARTS:
        return name
    lowered = name.lower().replace(MINUS_SIGN, "-")
    if not _NUMBER.fullmatch(lowered):
        return BOOLEANS.get(lowered, name)
    number = float(lowered)
    # No program writes a huge number as 76E876, but many write such ids.
    return name if number > MAX_MAGNITUDE and _HEXADECIMAL.fullmatch(lowered) else number


def read_id(text: str) -> int | float | str | None:
    """A number only if it prints back the same, so that no two texts give one id."""
    text = text.strip()
    if not _JSON_NUMBER.fullmatch(text):
        return text or None
    number = int(text) if text.lstrip("-").isdigit() else float(text)
    return number if repr(number) == text else text


def read_value(field: Hashable, value: Any, missing: Gaps = MISSING) -> Value | None:
    """What one of a record's `leaves` means, or None if it is missing. Raises `BadRecord`."""
    meant = read_text(value, missing) if isinstance(value, str) else value
    if meant is None or isinstance(meant, str):
        return meant
    if isinstance(meant, tuple):
        tags = {_text(item).strip() for item in meant if item is not None} - {""}
        return tuple(sorted(tags)) or None
    if isinstance(meant, _NUMBER_TYPES):
        try:
            number = float(meant / _SECOND if isinstance(meant, _DURATION_TYPES) else meant)
        except (OverflowError, ValueError, TypeError):  # a huge integer, a signalling NaN, months
            raise unusable_number(field, value) from None
        if abs(number) > MAX_MAGNITUDE:
            raise unusable_number(field, number)
        return number if number == number else None
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' marks for a gap
        return None
    raise BadRecord(
        f"field {quoted(field)} holds {quoted(value)}, a {type(value).__name__}; "
        "give a number, a string, a list or a dict, or drop the field"
    )


def unusable_number(field: Hashable, value: object) -> BadRecord:
    return BadRecord(
        f"field {quoted(field)} holds {quoted(value)}, which is infinite or beyond "
        f"±{MAX_MAGNITUDE:g}; rescale it, or leave it empty to mark it missing"
    )


def flatten(record: Mapping[Any, Any]) -> dict[Hashable, Value]:
    """A record's values by field, without the missing ones. Raises `BadRecord`."""
    return {
        name: value
        for field, leaf in leaves(record).items()
        for name, value in read_leaf(field, leaf).items()
    }


def read_leaf(field: Hashable, leaf: Any) -> dict[Hashable, Value]:
    """As `read_value`, by field, for a record that comes alone. A code stays text.

    A timestamp in a field `when` comes as the tags `when.hour` and `when.weekday`.
    """
    if type(leaf) not in _SCALARS and isinstance(leaf, _TIME_TYPES):
        leaf = str(leaf) if leaf == leaf else None
    value = read_value(field, leaf)
    if isinstance(leaf, str) and LEADING_ZERO.fullmatch(leaf):
        value = leaf.strip()
    elif isinstance(value, str) and (parts := time_parts(value)):
        return {f"{_text(field)}.{part}": (name,) for part, name in parts.items()}
    return {} if value is None else {field: value}


def is_plain(text: str) -> bool:
    """Whether `flatten` would take this text for the category that it spells."""
    return read_text(text) == text and not time_parts(text)


def _text(value: object) -> str:
    try:
        return str(value)
    except ValueError:
        raise BadRecord(f"{quoted(value)} has too many digits for a name; shorten it") from None


def leaves(record: Mapping[Any, Any], whole: Collection[Hashable] = ()) -> dict[Any, Any]:
    """A record without nesting or None, its values still unread. Raises `BadRecord`.

    Nested fields get dotted names, as do the items of a list, unless all are text: those are tags,
    and come as a tuple. The fields named in `whole` are given as they are, nested or not.
    """
    flat: dict[Hashable, Any] = {}
    for field, value in record.items():
        if type(value) in _SCALARS and field not in flat:
            flat[field] = value
        else:
            _add(flat, field, value, whole, 1)
    return flat


def _add(
    flat: dict[Hashable, Any], field: Hashable, value: Any, whole: Collection[Hashable], depth: int
) -> None:
    if type(value) not in _SCALARS and field not in whole:
        if isinstance(value, np.ndarray) and (hasattr(value, "mask") or not value.ndim):
            value = value.tolist()  # with None for what is masked
        if isinstance(value, _NESTED_TYPES):
            _check_parent(field, depth)
            if (members := _members(value)) is not None:
                for name, member in members:
                    _add(flat, f"{_text(field)}.{_text(name)}", member, whole, depth + 1)
                return
            value = tuple(value)
    if value is not None:
        if field in flat:
            raise BadRecord(f"field {quoted(field)} is given twice, once by nesting; rename one")
        flat[field] = value


def _check_parent(field: Hashable, depth: int) -> None:
    if depth >= MAX_NESTING:
        raise BadRecord(f"field {quoted(field)} is nested more than {MAX_NESTING} deep; flatten it")
    if isinstance(field, str) and len(field) > MAX_PARENT_CHARACTERS:
        raise BadRecord(
            f"field {quoted(field)} holds a list or object under a name of more than "
            f"{MAX_PARENT_CHARACTERS} characters; shorten the name"
        )


def _members(value: Any) -> Any:
    """The names and values within a dict or list; None for tags."""
    if isinstance(value, Mapping):
        is_vector = "values" in value and "type" in value and value.keys() <= _SPARK_VECTOR
        return (is_vector and _vector(value)) or value.items()
    if isinstance(value, set | frozenset) or all(map(_is_tag, value)):
        return None
    return enumerate(value)


def _is_tag(item: object) -> bool:
    return item is None or (isinstance(item, str) and type(item) is not Numeral)


def _vector(vector: Mapping[str, Any]) -> list[tuple[int, Any]] | None:
    """The items of a vector as Spark stores it, sparse (type 0) or dense (type 1)."""
    kind, size, indices, values = map(vector.get, ("type", "size", "indices", "values"))
    if not isinstance(values, list) or type(kind) is not int:
        return None
    if kind == 1 and indices is None:
        return list(enumerate(values))
    if kind != 0 or type(size) is not int or not isinstance(indices, list):
        return None
    if len(indices) != len(values) or not all(type(index) is int for index in indices):
        return None
    zeros = dict.fromkeys(range(size if size <= _MOST_ZEROS else 0), 0.0)
    return list((zeros | dict(zip(indices, values, strict=True))).items())
