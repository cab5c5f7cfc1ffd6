"""The door for one record at a time: a dict in, a single row of `Rows` out."""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.jit import Kernel, word
from streamlearn.records.dict_kernel import Reader, read_dict
from streamlearn.records.keys import category_key, category_name, number_key
from streamlearn.records.rows_kernel import Record, Rows, load
from streamlearn.records.values import flatten

_NUMBER_TYPES = [
    id(kind) for kind in (float, int, np.float64, bool, np.float32, np.int64, np.int32, np.bool_)
]


def _read_and_load(reader: Reader, record: Record, rows: Rows, address: int) -> bool:
    return (not address or read_dict(reader, rows, address)) and load(record, rows, word(0))


class DictDoor:
    """Scratch that holds the latest dict. It pickles as empty: it is no part of any model."""

    _read_and_load = Kernel(_read_and_load)

    def __init__(self) -> None:
        self.rows, self.record = Rows(), Record()
        self.reader = Reader(
            found=np.zeros(4), str_type=id(str), int_type=id(int), number_types=_NUMBER_TYPES
        )
        self._resize(64)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def load(self, x: Mapping[Any, Any]) -> None:
        """Make any record the one at hand, or raise `BadRecord`."""
        if not self._read_and_load(self.reader, self.record, self.rows, id(x)):
            self.fill(x)
            self._read_and_load(self.reader, self.record, self.rows, 0)

    def fill(self, x: Mapping[Any, Any]) -> None:
        """Take a record that `read_dict` or `load` declined, or raise `BadRecord`."""
        if not isinstance(x, Mapping):
            raise BadRecord(f"a record must be a dict of features, not {quoted(x)}")
        features = list(_features(x))
        rows, width = self.rows, len(features)
        if max(width, len(x)) > len(rows.column_keys):
            self._resize(2 * max(width, len(x)))
        rows.column_keys[:width] = [_key(field, tag) for field, tag, _ in features]
        rows.columns[0, :width] = [value for _, _, value in features]
        rows.width, self.reader.plain = width, False

    def _resize(self, room: int) -> None:
        self.rows.column_keys, self.rows.columns = np.zeros(room, np.int64), np.zeros((1, room))
        self.record.make_room(room)

    def names(self, x: Mapping[Any, Any]) -> list[Hashable]:
        """The name of each column of the latest record, `x`."""
        return list(x) if self.reader.plain else [name for name, _ in named_values(x)]

    def names_by_key(self, x: Mapping[Any, Any]) -> dict[int, Hashable]:
        keys = self.rows.column_keys[: self.rows.width].tolist()
        return dict(zip(keys, self.names(x), strict=True))


@lru_cache(maxsize=1 << 17)
def _key(field: Hashable, tag: str | None) -> int:
    return number_key(field) if tag is None else category_key(_key(field, None), tag)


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
