"""One record at a time: a dict in, a single row of `Rows` out."""

import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.jit import Ints, compiled
from streamlearn.records.keys import category_key, category_name, number_key
from streamlearn.records.rows_kernel import Record, Rows, RowsState, fingerprint
from streamlearn.records.values import MAX_MAGNITUDE, flatten, leaves, read_leaf

_NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_UNCHANGING_TYPES = _NUMBER_TYPES | {str, type(None)}


class _Category(tuple[Hashable, str]):
    """A field and one of its texts, which no field that is itself a tuple is mistaken for."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return type(other) is _Category and tuple.__eq__(self, other)


class DictRow:
    """Holds the dict that was read last. It pickles as empty, since it is no part of any model."""

    def __init__(self) -> None:
        self._features: list[Hashable] | None = None
        self._last: tuple[object, dict[Hashable, float]] = None, {}
        self._make_room(64)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def read(self, x: Mapping[Any, Any]) -> None:
        """Make this the first of `rows`, or raise `BadRecord`.

        A number that is too large may pass: kernels refuse it, and `flatten` then names it.
        """
        try:
            if [*x] != self._features:
                self._lay_out(x)
            self._pack(*x.values())
        except (struct.error, TypeError, AttributeError):  # not only numbers, or no dict
            if not isinstance(x, Mapping):
                raise BadRecord(f"a record must be a dict of features, not {quoted(x)}") from None
            numbers = self._as_numbers(x)
            if [*numbers] != self._features:
                self._lay_out(numbers)
            self._pack(*numbers.values())

    def _as_numbers(self, x: Mapping[Any, Any]) -> dict[Hashable, float]:
        """A record is usually read twice, to predict and to learn, so the last one is kept."""
        items = [*x.items()] if _UNCHANGING_TYPES.issuperset(map(type, x.values())) else None
        if items is None or items != self._last[0]:
            self._last = items, _features(x)
        return self._last[1]

    def fingerprint(self, x: Mapping[Any, Any]) -> int:
        """`read`, and a hash that is the same for all spellings of a record."""
        self.read(x)
        if (mark := self._fingerprint(self.rows.addresses)) < 0:
            flatten(x)
        return mark

    @cached_property
    def _fingerprint(self) -> Callable[[Ints], int]:
        return compiled(fingerprint)

    def names(self, keys: Ints) -> Sequence[Hashable]:
        """The names of these features of the record."""
        features = dict(zip(self.rows.keys.data, self._features or (), strict=False))
        return [_name(features.get(key, "unnamed")) for key in keys.tolist()]

    def _lay_out(self, x: Mapping[Any, Any]) -> None:
        if not _NUMBER_TYPES.issuperset(map(type, x.values())):
            raise TypeError
        features = [*x]
        self._features, width = None, len(features)  # until all below is done
        if width > len(self._values):
            self._make_room(2 * width)
        _packer("q", width)(self.rows.keys, 0, *map(_key, features))
        self.rows.starts[1], self._pack = width, partial(_packer("d", width), self._values, 0)
        self._features = features

    def _make_room(self, room: int) -> None:
        keys, values = np.zeros(room, np.int64), np.zeros(room)
        starts, record = np.zeros(2, np.int64), Record.with_room(room)
        rows = Rows(RowsState(), keys[:0], values[:0], starts, keys, values, record)
        self.rows, self._values = rows, values.data


@lru_cache(maxsize=1024)
def _packer(code: str, count: int) -> Any:
    return struct.Struct(f"{count}{code}").pack_into


@lru_cache(maxsize=1 << 17)
def _key(feature: Hashable) -> int:
    if isinstance(feature, _Category):
        return category_key(_key(feature[0]), feature[1])
    return number_key(feature)


@lru_cache(maxsize=1 << 16, typed=True)
def _category(field: Hashable, text: str) -> _Category:
    """The same object each time, which is compared far quicker than an equal one."""
    return _Category((field, text))


def _name(feature: Hashable) -> Hashable:
    return category_name(*feature) if isinstance(feature, _Category) else feature


def _features(x: Mapping[Any, Any]) -> dict[Hashable, float]:
    features: dict[Hashable, float] = {}
    for field, leaf in leaves(x).items():
        if type(leaf) is float and abs(leaf) <= MAX_MAGNITUDE:
            features[field] = leaf
        else:
            features |= (_text_features if type(leaf) is str else _leaf_features)(field, leaf)
    return features


def _leaf_features(field: Hashable, leaf: Any) -> dict[Hashable, float]:
    features: dict[Hashable, float] = {}
    for name, value in read_leaf(field, leaf).items():
        if isinstance(value, float):
            features[name] = value
        else:
            for text in (value,) if isinstance(value, str) else value:
                features[_category(name, text)] = 1.0
    return features


_text_features = lru_cache(maxsize=1 << 15, typed=True)(_leaf_features)


def named_values(x: Mapping[Any, Any]) -> list[tuple[Hashable, float]]:
    """A record's features by name, with a 1 for each category and tag."""
    return [(_name(feature), value) for feature, value in _features(x).items()]


def keyed_values(x: Mapping[Any, Any]) -> list[tuple[int, Hashable, float]]:
    """The same, each with its key first."""
    return [(_key(feature), _name(feature), value) for feature, value in _features(x).items()]
