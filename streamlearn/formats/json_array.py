"""A JSON array of objects as JSON Lines, converted as it streams by."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

_COMMA, _NEWLINE, _QUOTE, _SPACE = b',\n" '
_UNDECIDED = re.compile(rb"(\xef\xbb\xbf)?\s*+(\[\s*+(\{\s*+)?)?")
_ARRAY = re.compile(rb'(\xef\xbb\xbf)?\s*+\[\s*+(\{\s*+["}]|\]\s*+\Z)')
_MOST_HEAD_BYTES = 1 << 16
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MATTERS = bytes(byte in b'[]{}",' for byte in range(256))


def unwrapped(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """One item a line if the text starts as such an array does; any other text as it is."""
    head = b""
    for block in blocks:
        head += block
        if len(head) > _MOST_HEAD_BYTES or not _UNDECIDED.fullmatch(head):
            break
    if _ARRAY.match(head):
        yield from _items(chain([head[head.index(b"[") :]], blocks))
    else:
        yield from chain([head], blocks)


def _items(blocks: Iterator[bytes]) -> Iterator[bytes]:
    depth = quotes = 0
    escaping = b""
    for block in blocks:
        bare = (escaping + block).replace(b"\\\\", b"__").replace(b'\\"', b"__")[len(escaping) :]
        escaping = b"\\" * bare.endswith(b"\\") if block else escaping
        text = np.frombuffer(block.replace(b"\n", b" "), np.uint8).copy()
        places = np.flatnonzero(np.frombuffer(bare.translate(_MATTERS), bool))
        if len(places):
            marks = text[places]
            counts = quotes + np.cumsum(marks == _QUOTE)
            outside = counts & 1 == 0
            steps = _STEPS[marks] * outside
            depths = depth + np.cumsum(steps)
            text[places[(depths == 1) & (steps > 0)]] = _SPACE
            between = (depths == 1) & (marks == _COMMA) & outside
            text[places[between | ((depths == 0) & (steps < 0))]] = _NEWLINE
            depth, quotes = depths[-1], counts[-1]
        yield text.tobytes()
