"""What each distinct value of a field means under the field's role, and its feature keys."""

from functools import lru_cache
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.fields.key_kernel import BETWEEN, END, key_pieces
from streamlearn.fields.roles import Role, Roles
from streamlearn.formats.cells import NO_INTS, coded
from streamlearn.jit import Ints, compiled
from streamlearn.records.keys import category_name, number_key
from streamlearn.records.values import Value, read_name, read_value

NOTHING, NUMBER, CATEGORY, TIME_PART, TAGS, WORDS = range(6)


class TimePart(str):
    """An hour or a weekday: a category, though an hour looks like a number."""

    __slots__ = ()


_KINDS = {type(None): NOTHING, float: NUMBER, str: CATEGORY, TimePart: TIME_PART, tuple: TAGS}
_BETWEEN, _END = bytes([BETWEEN]), bytes([END])
_ASCII_WORDS = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else BETWEEN
    for byte in range(256)
)
# Chinese and Japanese put no spaces between words, and a symbol or emoji says much by itself.
_ALONE = r"[\p{Han}\p{Hiragana}\p{So}[\p{Sc}--$]]"
_NO_WORD = r"[^\p{L}\p{M}\p{N}\p{So}\p{Sc}\x00-\x7f]"

_field_key = lru_cache(maxsize=1 << 17)(number_key)


class Terms:
    """Term t is the value `values[t]` of the field `names[fields[t]]`."""

    def __init__(self, unread: list[tuple[str, Any]], roles: Roles) -> None:
        self.faults: dict[int, str] = {}
        """Why a term cannot be used. It then counts as missing."""
        self.values: list[Value | None] = []
        self.fields, self.names = coded([name for name, _ in unread])
        self.as_learned = roles.as_learned
        for name, raw in unread:
            try:
                self.values.append(_read(name, raw, roles))
            except BadRecord as fault:
                self.faults[len(self.values)] = str(fault)
                self.values.append(None)
        self.kinds = np.array([_KINDS[type(value)] for value in self.values], np.int8)
        self.numbers = np.array([v if type(v) is float else 1.0 for v in self.values])
        # A number has one piece, whose key is then replaced by its field's.
        self._pieces = [
            value.encode() if isinstance(value, str) else _pieces(value) for value in self.values
        ]
        if prose := [at for at, name in enumerate(self.names) if roles.of(name) == Role.WORDS]:
            self._cut_words(np.flatnonzero(np.isin(self.fields, prose) & (self.kinds == CATEGORY)))
        text = np.frombuffer(_END.join([*self._pieces, b""]), np.uint8)
        keys = field_keys(self.as_learned(self.names))[self.fields]
        self.keys = np.empty(len(text) // 2, np.int64) if unread else NO_INTS
        self.bounds = np.zeros(len(unread) + 1, np.int64)
        """Term t has the keys `keys[bounds[t]:bounds[t + 1]]`."""
        if unread:
            compiled(key_pieces, nogil=True)(text, keys, self.keys, self.bounds)
            self.keys = self.keys[: self.bounds[-1]]
            numbers = self.kinds == NUMBER
            self.keys[self.bounds[:-1][numbers]] = keys[numbers]

    def pieces(self, term: int) -> list[str]:
        """A term's category, tags or words, in the order of its keys."""
        return [piece.decode() for piece in self._pieces[term].split(_BETWEEN) if piece]

    def feature_names(self, keys: Ints) -> dict[int, str]:
        """The names of those of the keys that are here."""
        places = np.flatnonzero(np.isin(self.keys, keys))
        found, first = np.unique(self.keys[places], return_index=True)
        terms = self.bounds.searchsorted(places[first], "right") - 1
        pieces = {term: self.pieces(term) for term in set(terms.tolist())}
        names, fields = {}, self.as_learned(self.names)
        for key, place, term in zip(found.tolist(), places[first], terms.tolist(), strict=True):
            field, piece = fields[self.fields[term]], pieces[term][place - self.bounds[term]]
            names[key] = field if self.kinds[term] == NUMBER else category_name(field, piece)
        return names

    def _cut_words(self, terms: Ints) -> None:
        """A word is a run of letters and digits in any script, in lower case."""
        self.kinds[terms] = WORDS
        pieces = self._pieces
        if foreign := [term for term in terms.tolist() if not pieces[term].isascii()]:
            import polars as pl  # slow to import, and ASCII does not need it

            texts = pl.Series([self.values[term] for term in foreign]).str.to_lowercase()
            apart = texts.str.replace_all(_NO_WORD, " ").str.replace_all(_ALONE, " $0 ")
            for term, text in zip(foreign, apart.cast(pl.Binary).to_list(), strict=True):
                pieces[term] = text
        for term in terms.tolist():
            pieces[term] = pieces[term].translate(_ASCII_WORDS)


def field_keys(names: Any) -> Ints:
    """The key of each field's number."""
    return np.fromiter(map(_field_key, names), np.int64, len(names))


def _read(name: str, raw: Any, roles: Roles) -> Value | None:
    if type(raw) is TimePart:
        return raw
    role = roles.of(name)
    if role is Role.VALUES or raw is None:
        return read_value(name, raw, roles.missing)
    if isinstance(raw, str):
        return read_name(raw, roles.missing)
    if isinstance(raw, dict):
        raise BadRecord(
            f"field {quoted(name)} holds an object, which is no text and no category; "
            "name a field inside it, as in post.title"
        )
    return read_name(" ".join(raw), roles.missing) if role is Role.WORDS else read_value(name, raw)


def _pieces(value: Any) -> bytes:
    if isinstance(value, tuple):
        return _BETWEEN.join(map(str.encode, value))
    return b"" if value is None else b"1"
