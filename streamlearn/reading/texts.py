"""The texts of many records, as spans of one buffer: categories, tags and prose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamlearn.jit import Floats, Ints
from streamlearn.reading.chunks import SPACES
from streamlearn.records.values import BOOLEANS, MINUS_SIGN, MISSING, read_text

CATEGORY, TAG, PROSE = range(3)
FEW = 100
"""Below this many values, a Python loop is quicker than a call to polars."""

NO_INTS: Ints = np.zeros(0, np.int64)
Selection = slice | NDArray[Any]


@dataclass
class Texts:
    buffer: bytes
    rows: Ints
    """In ascending order."""
    fields: Ints
    kinds: Ints
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, texts: Sequence[str] | pl.Series, rows: Ints, fields: Ints, kinds: Ints) -> "Texts":
        buffer, starts, stops = packed(texts)
        return cls(buffer, rows, fields, kinds, starts, stops)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Selection) -> "Texts":
        arrays = (self.rows, self.fields, self.kinds, self.starts, self.stops)
        return Texts(self.buffer, *(array[chosen] for array in arrays))

    def __add__(self, other: "Texts") -> "Texts":
        if not len(self) or not len(other):
            return self if len(self) else other
        both = Texts(
            self.buffer + other.buffer,
            np.concatenate((self.rows, other.rows)),
            np.concatenate((self.fields, other.fields)),
            np.concatenate((self.kinds, other.kinds)),
            np.concatenate((self.starts, other.starts + len(self.buffer))),
            np.concatenate((self.stops, other.stops + len(self.buffer))),
        )
        return both[np.argsort(both.rows, kind="stable")]

    def strings(self) -> list[str]:
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [self.buffer[start:stop].decode() for start, stop in spans]

    def series(self) -> pl.Series:
        whole = pl.repeat(pl.lit(self.buffer), len(self))
        spans = whole.bin.slice(pl.Series(self.starts), pl.Series(self.stops - self.starts))
        return pl.select(spans.cast(pl.String)).to_series()


NO_TEXTS = Texts(b"", NO_INTS, NO_INTS, NO_INTS, NO_INTS, NO_INTS)


def packed(texts: Sequence[str] | pl.Series) -> tuple[bytes, Ints, Ints]:
    """The texts end to end in UTF-8, with where each starts and stops. A null is empty."""
    if isinstance(texts, pl.Series):
        buffer = texts.str.join("").cast(pl.Binary).item()
        lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    else:
        encoded = list(map(str.encode, texts))
        buffer, lengths = b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(texts))
    stops = np.cumsum(lengths)
    return buffer, stops - lengths, stops


def _doubt_tables() -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether a text may be more than a bare category: by length and first byte, by last byte."""
    first, last = np.zeros((_LONG + 1, 256), bool), np.zeros(256, bool)
    first[0] = first[:, list(b"0123456789+-." + MINUS_SIGN.encode()[:1])] = True
    for space in SPACES:
        first[:, space.encode()[0]] = last[space.encode()[-1]] = True
    for word in {*MISSING, *BOOLEANS, "inf", "infinity"} - {""}:
        first[len(word), [ord(word[0]), ord(word[0].upper())]] = True
    return first.ravel(), last


_LONG = 9
_DOUBTFUL_START, _DOUBTFUL_END = _doubt_tables()


def read_texts(texts: Texts) -> tuple[Texts, Texts, Floats]:
    """`read_text` in bulk: the texts, stripped; those that spell numbers; and those numbers.

    Tags are only stripped, and prose is never a number.
    """
    if not len(texts):
        return texts, texts, np.zeros(0)
    buffer = np.frombuffer(texts.buffer + b" ", np.uint8)
    shape = np.minimum(texts.stops - texts.starts, _LONG) << 8 | buffer[texts.starts]
    doubtful = np.flatnonzero(_DOUBTFUL_START[shape] | _DOUBTFUL_END[buffer[texts.stops - 1]])
    if not len(doubtful):
        return texts, NO_TEXTS, np.zeros(0)
    some = texts[doubtful]
    padding, lengths, numbers, missing = (_read_few if len(some) < FEW else _read_many)(some)
    is_number = ~np.isnan(numbers) & (some.kinds == CATEGORY)
    texts = replace(texts, starts=texts.starts.copy(), stops=texts.stops.copy())
    texts.starts[doubtful] = some.starts + padding
    texts.stops[doubtful] = some.starts + padding + lengths
    gone = doubtful[is_number | (lengths == 0) | (missing & (some.kinds != TAG))]
    if len(gone):
        texts = texts[np.delete(np.arange(len(texts)), gone)]
    return texts, some[is_number], numbers[is_number]


_Read = tuple[Ints, Ints, Floats, NDArray[np.bool_]]
"""Bytes of leading padding, bytes without padding, the number or NaN, and whether it is a gap."""


def _read_few(texts: Texts) -> _Read:
    strings = texts.strings()
    values = list(map(read_text, strings))
    return (
        texts.stops - texts.starts - [len(text.lstrip().encode()) for text in strings],
        np.array([len(text.strip().encode()) for text in strings]),
        np.array([value if isinstance(value, float) else np.nan for value in values]),
        np.array([value is None for value in values]),
    )


def _read_many(texts: Texts) -> _Read:
    unpadded = texts.series().str.strip_chars_start(SPACES)
    stripped = unpadded.str.strip_chars_end(SPACES)
    lengths = stripped.str.len_bytes().to_numpy().astype(np.int64)
    if not texts.buffer.isascii():
        stripped = stripped.str.replace_all(MINUS_SIGN, "-", literal=True)
    numbers = stripped.cast(pl.Float64, strict=False).to_numpy(writable=True)
    missing = np.zeros(len(texts), bool)
    short = np.flatnonzero(np.isnan(numbers) & (lengths < _LONG))
    folded = stripped.gather(short).str.to_lowercase()
    missing[short] = folded.is_in(list(MISSING)).to_numpy()
    for word, number in BOOLEANS.items():
        numbers[short[(folded == word).to_numpy()]] = number
    padding = texts.stops - texts.starts - unpadded.str.len_bytes().to_numpy()
    return padding, lengths, numbers, missing
