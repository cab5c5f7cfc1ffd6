"""Cuts texts into their categories, tags or words, and hashes those to feature keys."""

from streamlearn.jit import Bytes, Ints
from streamlearn.records.hash_kernel import text_key

BETWEEN, END = 0xFF, 0xFE  # no UTF-8 has these bytes


def key_pieces(text: Bytes, field_keys: Ints, keys: Ints, bounds: Ints) -> None:
    """Write the keys of the pieces of each term, so that term t has `bounds[t]:bounds[t + 1]`.

    `END` follows each term, and `BETWEEN` parts its pieces. An empty piece has no key.
    """
    term = count = start = 0
    for at in range(len(text)):
        if text[at] >= END:
            if at > start:
                keys[count] = text_key(field_keys[term], text, start, at)
                count += 1
            start = at + 1
            if text[at] == END:
                term += 1
                bounds[term] = count
