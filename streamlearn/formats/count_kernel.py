"""Counts a byte in each line of a text, several times as fast as numpy's `reduceat`."""

import numpy as np

from streamlearn.jit import Bytes, Ints


def count_by_line(text: Bytes, starts: Ints, byte: int, counts: Ints) -> None:
    """Line n is `text[starts[n]:starts[n + 1]]`."""
    for line in range(len(counts)):
        count = np.uint32(0)
        for at in range(starts[line], starts[line + 1]):
            count = np.uint32(count + np.uint32(text[np.uint64(at)] == np.uint8(byte)))
        counts[line] = count
