"""The hash behind feature keys. Checkpoints store keys, so it must never change.

A key is a positive 63-bit number: 16 bits from the field's name, 46 from the name and the
category, and a last bit that is set for a number. Records are summed in key order, and the
leading bits keep that order the same from one record to the next.
"""

import numpy as np

from streamlearn.jit import Bytes, inner

FIELD_BITS = 0xFFFF << 47
CATEGORY_BITS = (1 << 47) - 2
IS_NUMBER = 1

_KEY_BITS = (1 << 63) - 1
_NAMED, _NUMBERED = 0x4BF29CE484222325, 0x1E3779B97F4A7C15


@inner
def scramble(value: int) -> int:
    """The splitmix64 finalizer."""
    bits = np.uint64(np.int64(value))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inner
def _hash(start_value: int, text: Bytes, start: int, stop: int) -> int:
    value = np.int64(start_value)
    for at in range(start, stop):
        value = (value ^ text[np.uint64(at)]) * 0x100000001B3  # FNV-1a
    return scramble(value)  # type: ignore[arg-type]


@inner
def text_field_key(name: Bytes, length: int) -> int:
    """The key of the number in a field with this UTF-8 name."""
    return _hash(_NAMED, name, 0, length) & _KEY_BITS | IS_NUMBER


@inner
def numbered_field_key(number: int) -> int:
    """The same for a field that a whole number names, such as an array's column."""
    return scramble(np.int64(number) + _NUMBERED) & _KEY_BITS | IS_NUMBER  # type: ignore[arg-type]


@inner
def text_key(field_key: int, text: Bytes, start: int, stop: int) -> int:
    """The key of the category, tag or word `text[start:stop]` (UTF-8) in a field."""
    return (field_key & FIELD_BITS) | (_hash(field_key, text, start, stop) & CATEGORY_BITS)
