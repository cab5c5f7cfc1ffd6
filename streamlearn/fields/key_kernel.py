"""Cuts texts into their categories, tags or words, and hashes those to feature keys."""

import numpy as np

from streamlearn.jit import Bytes, Ints, WritableBytes
from streamlearn.records.hash_kernel import text_key

BETWEEN, END = 0xFF, 0xFE  # no UTF-8 has these bytes


def key_pieces(
    text: WritableBytes,
    ends: Ints,
    are_words: Bytes,
    as_word: Bytes,
    field_keys: Ints,
    keys: Ints,
    bounds: Ints,
) -> None:
    """Write the keys of the pieces of each term, so that term t has `bounds[t]:bounds[t + 1]`.

    Term t has its `END` just before `ends[t]`, and `BETWEEN` parts its pieces. An empty piece has
    no key. If it is words, each of its bytes is first replaced as `as_word` says.
    """
    start = count = 0
    for term in range(len(ends)):
        for at in range(start, ends[term] - 1 if are_words[term] else start):
            text[np.uint64(at)] = as_word[text[np.uint64(at)]]
        cuts = count
        for at in range(start, ends[term]):  # with no branch, as where pieces end is not foreseen
            keys[np.uint64(cuts)] = at
            cuts += int(text[np.uint64(at)] >= END)
        for cut in range(count, cuts):
            stop = keys[np.uint64(cut)]
            if stop > start:
                keys[np.uint64(count)] = text_key(field_keys[term], text, start, stop)
                count += 1
            start = stop + 1
        bounds[term + 1] = count
