"""Feature keys straight from bytes."""

from streamlearn.jit import Bytes, Ints
from streamlearn.records.hash_kernel import text_key

SPACE = 32


def key_texts(text: Bytes, starts: Ints, stops: Ints, keys: Ints) -> None:
    """Replace each field's key by the key of its text."""
    for entry in range(len(keys)):
        keys[entry] = text_key(keys[entry], text, starts[entry], stops[entry])


def key_words(
    text: Bytes, starts: Ints, stops: Ints, field_keys: Ints, keys: Ints, counts: Ints
) -> int:
    """Write the keys of the words between spaces, and each text's count. Returns the total."""
    total = 0
    for entry in range(len(starts)):
        before, at, stop = total, starts[entry], stops[entry]
        while at < stop:
            start = at
            while at < stop and text[at] != SPACE:
                at += 1
            if at > start:
                keys[total] = text_key(field_keys[entry], text, start, at)
                total += 1
            at += 1
        counts[entry] = total - before
    return total
