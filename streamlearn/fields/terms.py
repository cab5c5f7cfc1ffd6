"""What each distinct value of a field means under the field's role, and its feature keys."""

from functools import lru_cache
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.fields.key_kernel import BETWEEN, END, key_pieces
from streamlearn.fields.roles import Role, Roles
from streamlearn.formats.cells import Unread
from streamlearn.jit import Ints, compiled
from streamlearn.records.keys import category_name, number_key
from streamlearn.records.values import Gaps, Value, read_name, read_value

NOTHING, NUMBER, CATEGORY, TIME_PART, TAGS, WORDS = range(6)


class TimePart(str):
    """An hour or a weekday: a category, though an hour looks like a number."""

    __slots__ = ()


_KINDS = {type(None): NOTHING, float: NUMBER, str: CATEGORY, TimePart: TIME_PART, tuple: TAGS}
_BETWEEN, _END = bytes([BETWEEN]), bytes([END])
_ASCII_WORDS = np.array(
    [
        byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else BETWEEN
        for byte in range(256)
    ],
    np.uint8,
)
# Chinese and Japanese put no spaces between words, and a symbol or emoji says much by itself.
_ALONE = r"[\p{Han}\p{Hiragana}\p{So}[\p{Sc}--$]]"
_NO_WORD = r"[^\p{L}\p{M}\p{N}\p{So}\p{Sc}\x00-\x7f]"

_VALUES, _WORDS = Role.VALUES, Role.WORDS  # an enum's members are slow to look up
_SIEVE = (1 << 18) - 1

_field_key = lru_cache(maxsize=1 << 17)(number_key)


class Terms:
    """Term t is the value `values[t]` of the field `names[fields[t]]`."""

    def __init__(self, unread: Unread, roles: Roles) -> None:
        self.faults: dict[int, str] = {}
        """Why a term cannot be used. It then counts as missing."""
        self.values: list[Value | None] = []
        self.fields, self.names, self.as_learned = unread.fields, unread.names, roles.as_learned
        own_roles, missing = list(map(roles.of, self.names)), roles.missing
        for field, raw in zip(self.fields.tolist(), unread.raws, strict=True):
            try:
                self.values.append(_read(self.names[field], raw, own_roles[field], missing))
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
        pieces = [
            value.encode() if isinstance(value, str) else _pieces(value) for value in self.values
        ]
        is_prose = np.array([role is _WORDS for role in own_roles], bool)
        are_words = is_prose[self.fields] & (self.kinds == CATEGORY)
        self.kinds[are_words] = WORDS
        self._part_foreign_words(np.flatnonzero(are_words).tolist(), pieces)
        self._text = bytearray(_END).join([*pieces, b""])
        self._ends = np.cumsum(np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1)
        keys = field_keys(self.as_learned(self.names))[self.fields]
        self.keys = np.empty(len(self._text), np.int64)
        self.bounds = np.zeros(len(unread) + 1, np.int64)
        """Term t has the keys `keys[bounds[t]:bounds[t + 1]]`."""
        if unread:
            text = np.frombuffer(self._text, np.uint8), self._ends, are_words.view(np.uint8)
            compiled(key_pieces, nogil=True)(*text, _ASCII_WORDS, keys, self.keys, self.bounds)
            self.keys = self.keys[: self.bounds[-1]]
            self.keys[self.bounds[:-1][numbers]] = keys[numbers]

    def pieces(self, term: int) -> list[str]:
        """A term's category, tags or words, in the order of its keys."""
        return [piece.decode() for piece in self._split(term)]

    def _split(self, term: int) -> list[bytearray]:
        own = self._text[self._ends[term - 1] if term else 0 : self._ends[term] - 1]
        return list(filter(None, own.split(_BETWEEN)))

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

    def _part_foreign_words(self, terms: list[int], pieces: list[bytes]) -> None:
        """A word is a run of letters and digits in any script, in lower case."""
        values: list[Any] = self.values
        if foreign := [term for term in terms if not values[term].isascii()]:
            import polars as pl  # slow to import, and ASCII does not need it

            texts = pl.Series([values[term] for term in foreign]).str.to_lowercase()
            apart = texts.str.replace_all(_NO_WORD, " ").str.replace_all(_ALONE, " $0 ")
            for term, text in zip(foreign, apart.cast(pl.Binary).to_list(), strict=True):
                pieces[term] = text


def field_keys(names: Any) -> Ints:
    """The key of each field's number."""
    return np.fromiter(map(_field_key, names), np.int64, len(names))


def _read(name: str, raw: Any, role: Role, missing: Gaps) -> Value | None:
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
