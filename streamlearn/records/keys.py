"""Feature keys: numbers that stand for features, the same in every process and however they come.

A number's name is its field. A category, tag or word is named `field=value`.
"""

import math
from collections.abc import Hashable
from numbers import Real

import numpy as np

from streamlearn.errors import BadRecord
from streamlearn.jit import Bytes, compiled
from streamlearn.records.hash_kernel import numbered_field_key, text_field_key, text_key

_NAMED, _NUMBERED, _CATEGORY = range(3)


def number_key(field: Hashable) -> int:
    """The key of a field's number, from which the keys of its categories derive."""
    if isinstance(field, Real) and abs(field) < math.inf:  # 1, 1.0 and True are one key of a dict
        field = int(field) if field == int(field) else float(field)
    if isinstance(field, int) and 0 <= field < 2**63:
        return _hash(_NUMBERED, field, "")
    try:
        name = field if isinstance(field, str) else f"\0{field!r}"
    except ValueError:  # Python refuses to spell an int of thousands of digits
        raise BadRecord("a field's name is too large a number; give it a shorter one") from None
    return _hash(_NAMED, 0, name)


def category_key(field_key: int, value: str) -> int:
    return _hash(_CATEGORY, field_key, value)


def category_name(field: Hashable, value: str) -> str:
    return f"{field}={value}"


def _hash(kind: int, number: int, text: str) -> int:
    utf8 = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
    return int(compiled(_hash_kernel)(kind, number, utf8))


def _hash_kernel(kind: int, number: int, text: Bytes) -> int:
    if kind == _NAMED:
        return text_field_key(text, len(text))
    if kind == _NUMBERED:
        return numbered_field_key(number)
    return text_key(number, text, 0, len(text))
