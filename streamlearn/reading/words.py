"""Prose as lower-case words: runs of letters and digits, in any script."""

from dataclasses import replace

import numpy as np
import polars as pl

from streamlearn.jit import Ints, compiled
from streamlearn.reading.text_kernel import SPACE, key_words
from streamlearn.reading.texts import Texts, packed

_ASCII_WORDS = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else SPACE
    for byte in range(256)
)
# Chinese and Japanese put no spaces between words, and a symbol or emoji says much by itself.
_ALONE = r"[\p{Han}\p{Hiragana}\p{So}[\p{Sc}--$]]"
_BETWEEN = r"[^\p{L}\p{M}\p{N}\p{So}\p{Sc}\x00-\x7f]"


def spaced(prose: Texts) -> Texts:
    """The same texts in lower case, with only spaces between their words."""
    high = np.flatnonzero(np.frombuffer(prose.buffer, np.uint8) > 127)
    foreign = np.flatnonzero(
        np.searchsorted(high, prose.starts) < np.searchsorted(high, prose.stops)
    )
    if len(foreign):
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
    keys = np.empty(int((words.stops - words.starts).sum()) // 2 + len(words), np.int64)
    counts = np.empty(len(words), np.int64)
    buffer = np.frombuffer(words.buffer, np.uint8)
    total = compiled(key_words)(buffer, words.starts, words.stops, field_keys, keys, counts)
    return keys[:total], counts
