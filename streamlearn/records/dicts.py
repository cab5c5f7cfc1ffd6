"""The door for one record at a time: a dict in, a single row of `Rows` out."""

import functools
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NoReturn

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.records.keys import category_key, category_name, number_key
from streamlearn.records.rows_kernel import Record, Rows
from streamlearn.records.values import flatten

_CACHED_FIELDS = 1 << 20


class _NumberKeys(dict[Hashable, bytes]):
    """Each field's key, as the bytes that it has in an array."""

    def __missing__(self, field: Hashable) -> bytes:
        if len(self) >= _CACHED_FIELDS:
            self.clear()
        key = self[field] = struct.pack("q", number_key(field))
        return key


_number_keys = _NumberKeys()


@functools.lru_cache(maxsize=1 << 16, typed=True)
def _category_key(field: Hashable, value: str) -> bytes:
    return struct.pack("q", category_key(struct.unpack("q", _number_keys[field])[0], value))


class DictDoor:
    """Scratch that holds the latest dict. It pickles as empty: it is no part of any model."""

    def __init__(self) -> None:
        self.rows, self.record = Rows(), Record()
        self.plain = True
        """Whether the latest record held nothing but numbers."""
        self._fields: tuple[Hashable, ...] | None = None
        self._resize(8)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def fill(self, x: Mapping[Any, Any]) -> None:
        """Take a record. Whether its numbers are usable is for a kernel to say."""
        try:
            fields = tuple(x)
            if fields != self._fields:
                many = len(fields) > 1
                self._lay_out(
                    itemgetter(*fields)(_number_keys) if many else [_number_keys[f] for f in x]
                )
                self._fields, self.plain = fields, True
            self._pack(self._values, 0, *x.values())
        except (struct.error, AttributeError, TypeError):
            self.fill_checked(x)

    def fill_checked(self, x: Mapping[Any, Any]) -> None:
        """Take a record of any values, or raise `BadRecord`."""
        self._fields, self.plain = None, False
        if not isinstance(x, Mapping):
            raise BadRecord(f"a record must be a dict of features, not {quoted(x)}") from None
        keys, values = [], []
        for field, tag, value in _features(x):
            keys.append(_number_keys[field] if tag is None else _category_key(field, tag))
            values.append(value)
        self._lay_out(keys)
        self._pack(self._values, 0, *values)

    def _lay_out(self, keys: Sequence[bytes]) -> None:
        width = len(keys)
        if width > len(self._values):
            self._resize(2 * width)
        self._keys[: 8 * width] = b"".join(keys)
        self._pack = _packer(width)
        self.rows.width = width

    def _resize(self, room: int) -> None:
        self.rows.column_keys, self.rows.columns = np.zeros(room, np.int64), np.zeros((1, room))
        self._keys, self._values = self.rows.column_keys.data.cast("B"), self.rows.columns[0].data
        self.record.make_room(room)

    def named(self, x: Mapping[Any, Any]) -> dict[int, Hashable]:
        """The feature names of the latest record, `x`, by key."""
        names = list(x) if self.plain else [name for name, _ in named_values(x)]
        return dict(zip(self.rows.column_keys[: len(names)].tolist(), names, strict=True))


@functools.lru_cache(maxsize=1024)
def _packer(width: int) -> Any:
    return struct.Struct(f"{width}d").pack_into


def _features(x: Mapping[Any, Any]) -> Iterator[tuple[Hashable, str | None, float]]:
    for field, value in flatten(x).items():
        if isinstance(value, float):
            yield field, None, value
        else:
            for tag in (value,) if isinstance(value, str) else value:
                yield field, tag, 1.0


def named_values(x: Mapping[Any, Any]) -> list[tuple[Hashable, float]]:
    """A record's features by name, with a 1 for each category and tag."""
    return [
        (field if tag is None else category_name(field, tag), value)
        for field, tag, value in _features(x)
    ]


def refuse(x: Mapping[Any, Any]) -> NoReturn:
    """Raise the error that names the number which a kernel found unusable."""
    flatten({field: float(value) for field, value in x.items()})
    raise BadRecord(f"{quoted(x)} holds an unusable number")
