"""What each distinct value of a field means under the field's role, and its feature keys."""

from collections.abc import Collection
from functools import lru_cache
from operator import itemgetter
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

_VALUES, _WORDS = Role.VALUES, Role.WORDS  # an enum's members are slow to look up
_SIEVE = (1 << 18) - 1

_field_key = lru_cache(maxsize=1 << 17)(number_key)


class Terms:
    """Term t is the value `values[t]` of the field `names[fields[t]]`."""

    def __init__(self, unread: list[tuple[str, Any]], roles: Roles) -> None:
        self.faults: dict[int, str] = {}
        """Why a term cannot be used. It then counts as missing."""
        self.values: list[Value | None] = []
        self.fields, self.names = coded(list(map(itemgetter(0), unread)))
        self.as_learned = roles.as_learned
        own_roles, missing = (
            dict(zip(self.names, map(roles.of, self.names), strict=True)),
            roles.missing,
        )
        for name, raw in unread:
            try:
                self.values.append(_read(name, raw, own_roles[name], missing))
            except BadRecord as fault:
                self.faults[len(self.values)] = str(fault)
                self.values.append(None)
        self.kinds = np.frombuffer(
            bytearray(map(_KINDS.__getitem__, map(type, self.values))), np.int8
        )
        numbers = np.flatnonzero(self.kinds == NUMBER)
        self.numbers = np.ones(len(unread))
        self.numbers[numbers] = list(map(self.values.__getitem__, numbers.tolist()))
        # A number has one piece, whose key is then replaced by its field's.
        self._pieces = [
            value.encode() if isinstance(value, str) else _pieces(value) for value in self.values
        ]
        if prose := [at for at, name in enumerate(self.names) if own_roles[name] is _WORDS]:
            self._cut_words(np.flatnonzero(np.isin(self.fields, prose) & (self.kinds == CATEGORY)))
        text = np.frombuffer(_END.join([*self._pieces, b""]), np.uint8)
        keys = field_keys(self.as_learned(self.names))[self.fields]
        self.keys = np.empty(len(text) // 2, np.int64) if unread else NO_INTS
        self.bounds = np.zeros(len(unread) + 1, np.int64)
        """Term t has the keys `keys[bounds[t]:bounds[t + 1]]`."""
        if unread:
            compiled(key_pieces, nogil=True)(text, keys, self.keys, self.bounds)
            self.keys = self.keys[: self.bounds[-1]]
            self.keys[self.bounds[:-1][numbers]] = keys[numbers]

    def pieces(self, term: int) -> list[str]:
        """A term's category, tags or words, in the order of its keys."""
        return [piece.decode() for piece in self._split(term)]

    def _split(self, term: int) -> list[bytes]:
        return list(filter(None, self._pieces[term].split(_BETWEEN)))

    def feature_names(self, keys: Ints) -> dict[int, str]:
        """The names of those of the keys that are here."""
        sieve = np.zeros(_SIEVE + 1, bool)  # by their last bits, which spares sorting all the rest
        sieve[keys & _SIEVE] = True
        places = np.flatnonzero(sieve[self.keys & _SIEVE])
        found, first = np.unique(self.keys[places], return_index=True)
        places = places[first][np.isin(found, keys)]
        terms = self.bounds.searchsorted(places, "right") - 1
        pieces = {term: self._split(term) for term in set(terms.tolist())}
        names, fields = {}, self.as_learned(self.names)
        parts = self.keys[places], terms, places - self.bounds[terms], self.fields[terms]
        for key, term, at, field in zip(*(part.tolist() for part in parts), strict=True):
            name, piece = fields[field], pieces[term][at].decode()
            names[key] = name if type(self.values[term]) is float else category_name(name, piece)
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


def _read(name: str, raw: Any, role: Role, missing: Collection[str]) -> Value | None:
    if type(raw) is TimePart:
        return raw
    if role is _VALUES or raw is None:
        return read_value(name, raw, missing)
    if isinstance(raw, str):
        return read_name(raw, missing)
    if isinstance(raw, dict):
        raise BadRecord(
            f"field {quoted(name)} holds an object, which is no text and no category; "
            "name a field inside it, as in post.title"
        )
    return read_name(" ".join(raw), missing) if role is _WORDS else read_value(name, raw)


def _pieces(value: Any) -> bytes:
    if isinstance(value, tuple):
        return _BETWEEN.join(map(str.encode, value))
    return b"" if value is None else b"1"
