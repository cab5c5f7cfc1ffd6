"""The texts of many records, as spans of one buffer: categories, tags and prose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamlearn.formats.chunks import SPACES
from streamlearn.formats.parsing import text_kernel as kernel
from streamlearn.jit import Bytes, Floats, Ints, compiled
from streamlearn.records.values import BOOLEANS, MINUS_SIGN, MISSING, read_text

if TYPE_CHECKING:
    import polars as pl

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
    def of(
        cls, texts: "Sequence[str] | pl.Series", rows: Ints, fields: Ints, kinds: Ints
    ) -> "Texts":
        buffer, starts, stops = packed(texts)
        return cls(buffer, rows, fields, kinds, starts, stops)

    @classmethod
    def spans(cls, buffer: bytes, starts: Ints, stops: Ints) -> "Texts":
        """One text a row, of no particular field."""
        zeros = np.zeros(len(starts), np.int64)
        return cls(buffer, np.arange(len(starts)), zeros, zeros, starts, stops)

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

    def arrays(self) -> tuple[Bytes, Ints, Ints]:
        """The buffer, starts and stops as kernels take them."""
        starts, stops = np.ascontiguousarray(self.starts), np.ascontiguousarray(self.stops)
        return np.frombuffer(self.buffer, np.uint8), starts, stops

    def keying(self, field_keys: Ints, most_keys: int) -> kernel.Keying:
        job = kernel.Keying(text_fields=self.fields, field_keys=field_keys)
        job.text, job.starts, job.stops = self.arrays()
        job.keys = np.empty(most_keys, np.int64)
        return job

    def coded(self) -> tuple[Ints, list[str]]:
        """Each text's index into a list that has few repeats, and that list."""
        codes, firsts = np.empty((2, len(self)), np.int64)
        count = compiled(kernel.code_texts)(*self.arrays(), np.full(1 << 13, -1), codes, firsts)
        return codes, self[firsts[:count]].strings()

    def series(self) -> "pl.Series":
        import polars as pl  # slow to import, and most files never need it

        whole = pl.repeat(pl.lit(self.buffer), len(self))
        spans = whole.bin.slice(pl.Series(self.starts), pl.Series(self.stops - self.starts))
        return pl.select(spans.cast(pl.String)).to_series()


NO_TEXTS = Texts(b"", NO_INTS, NO_INTS, NO_INTS, NO_INTS, NO_INTS)


def packed(texts: "Sequence[str] | pl.Series") -> tuple[bytes, Ints, Ints]:
    """The texts end to end in UTF-8, with where each starts and stops. A null is empty."""
    if not isinstance(texts, Sequence):
        buffer = texts.str.join("").item().encode()
        lengths = texts.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    else:
        encoded = list(map(str.encode, texts))
        buffer, lengths = b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(texts))
    stops = np.cumsum(lengths)
    return buffer, stops - lengths, stops


def _doubt_tables() -> tuple[Bytes, Ints]:
    """What shows that a text may be more than a bare category; see `find_doubts`."""
    edges, words = np.zeros(256, np.uint8), np.zeros((_LONG + 1, 256), np.int64)
    edges[list(b"0123456789+-." + MINUS_SIGN.encode()[:1])] = kernel.ODD_START
    for space in SPACES:
        edges[space.encode()[0]] |= kernel.ODD_START
        edges[space.encode()[-1]] |= kernel.ODD_END
    for word in {*MISSING, *BOOLEANS, "inf", "infinity"} - {""}:
        spelled = int.from_bytes(byte | kernel.LOWER_CASE for byte in word.encode())
        at = len(word), [ord(word[0]), ord(word[0].upper())]
        words[at] = -1 if words[at].any() else spelled
    return edges, words.ravel()


_LONG = kernel.LONGEST_WORD + 1
_EDGES, _WORDS = _doubt_tables()


def read_texts(texts: Texts) -> tuple[Texts, Texts, Floats]:
    """`read_text` in bulk: the texts, stripped; those that spell numbers; and those numbers.

    Tags are only stripped, and prose is never a number.
    """
    if not len(texts):
        return texts, texts, np.zeros(0)
    found = np.empty(len(texts), np.int64)
    find_doubts = compiled(kernel.find_doubts, nogil=True)
    doubtful = found[: find_doubts(*texts.arrays(), _EDGES, _WORDS, found)]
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
    numbers = stripped.cast(float, strict=False).to_numpy(writable=True)
    missing = np.zeros(len(texts), bool)
    short = np.flatnonzero(np.isnan(numbers) & (lengths < _LONG))
    folded = stripped.gather(short).str.to_lowercase()
    missing[short] = folded.is_in(list(MISSING)).to_numpy()
    for word, number in BOOLEANS.items():
        numbers[short[(folded == word).to_numpy()]] = number
    padding = texts.stops - texts.starts - unpadded.str.len_bytes().to_numpy()
    return padding, lengths, numbers, missing
