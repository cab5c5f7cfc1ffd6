"""Prose as lower-case words: runs of letters and digits, in any script."""

from dataclasses import replace

import numpy as np

from streamlearn.formats.parsing.text_kernel import SPACE, key_words
from streamlearn.formats.parsing.texts import NO_INTS, Texts, packed
from streamlearn.jit import Ints, compiled

_ASCII_WORDS = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else SPACE
    for byte in range(256)
)
# Chinese and Japanese put no spaces between words, and a symbol or emoji says much by itself.
_ALONE = r"[\p{Han}\p{Hiragana}\p{So}[\p{Sc}--$]]"
_BETWEEN = r"[^\p{L}\p{M}\p{N}\p{So}\p{Sc}\x00-\x7f]"


def spaced(prose: Texts) -> Texts:
    """The same texts in lower case, with only spaces between their words."""
    foreign = NO_INTS
    if not prose.buffer.isascii():
        high = np.flatnonzero(np.frombuffer(prose.buffer, np.uint8) > 127)
        before, after = np.searchsorted(high, (prose.starts, prose.stops))
        foreign = np.flatnonzero(before < after)
    if len(foreign):
        import polars as pl  # slow to import, and ASCII does not need it

        lowered = pl.lit(prose[foreign].series()).str.to_lowercase()
        apart = lowered.str.replace_all(_BETWEEN, " ").str.replace_all(_ALONE, " $0 ")
        buffer, starts, stops = packed(pl.select(apart).to_series())
        prose = replace(prose, starts=prose.starts.copy(), stops=prose.stops.copy())
        prose.starts[foreign] = starts + len(prose.buffer)
        prose.stops[foreign] = stops + len(prose.buffer)
        prose.buffer += buffer
    return replace(prose, buffer=prose.buffer.translate(_ASCII_WORDS))


def word_keys(words: Texts, field_keys: Ints) -> tuple[Ints, Ints]:
    """The keys of all the words of `spaced` texts, and how many each text has."""
    job = words.keying(field_keys, int((words.stops - words.starts).sum()) // 2 + len(words))
    job.counts = np.empty(len(words), np.int64)
    return job.keys[: compiled(key_words, nogil=True)(job)], job.counts
