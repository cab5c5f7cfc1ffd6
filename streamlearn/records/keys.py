"""Feature keys: numbers that stand for features, the same in every process and through every door.

A number's name is its field. A category, tag or word is named `field=value`.
"""

import hashlib
from collections.abc import Hashable
from numbers import Integral

import numpy as np

from streamlearn.jit import Bytes, compiled
from streamlearn.records.hash_kernel import IS_NUMBER, text_key


def number_key(field: Hashable) -> int:
    """The key of a field's number, from which the keys of its categories derive."""
    if not isinstance(field, str):
        field = f"\0{int(field) if isinstance(field, Integral) else field!r}"
    digest = hashlib.blake2b(_utf8(field), digest_size=8).digest()
    return int.from_bytes(digest) >> 1 | IS_NUMBER


def category_key(field_key: int, value: str) -> int:
    return compiled(_whole_text_key)(field_key, np.frombuffer(_utf8(value), np.uint8))


def category_name(field: Hashable, value: str) -> str:
    return f"{field}={value}"


def _whole_text_key(field_key: int, text: Bytes) -> int:
    return text_key(field_key, text, 0, len(text))


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
