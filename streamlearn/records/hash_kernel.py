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


@inner
def scramble(value: int) -> int:
    """The splitmix64 finalizer."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inner
def text_key(field_key: int, text: Bytes, start: int, stop: int) -> int:
    """The key of the category, tag or word `text[start:stop]` (UTF-8) in a field."""
    state = field_key
    for at in range(start, stop):
        state = (state ^ text[at]) * 0x100000001B3  # FNV-1a
    return (field_key & FIELD_BITS) | (scramble(state) & CATEGORY_BITS)
