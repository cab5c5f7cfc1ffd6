"""The usual shape of a stream's JSON records, as a msgspec Struct that reads them quickly.

A shape only saves time. A record that does not fit it is read by the general path.
"""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from streamlearn.jit import IntTable, compiled
from streamlearn.reading import shape_kernel as kernel
from streamlearn.reading.cells import Cells
from streamlearn.reading.fields import IGNORED, Fields
from streamlearn.reading.json_text import MAX_VALUES, mended
from streamlearn.reading.texts import CATEGORY, PROSE, Texts

_AT_ONCE = 256  # few enough for their Python objects to stay in the cache
_MOST_DEPTH = 8
_MOST_SPARSENESS = 8
_WHOLE = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_UNFIT = (msgspec.DecodeError, UnicodeDecodeError)


def _formats() -> IntTable:
    formats = np.zeros((256, 3), np.int64)
    formats[0xC0] = 0, 0, kernel.NULL
    formats[0xC2] = 0, 0, kernel.BOOLEAN
    formats[0xC3] = 0, np.float64(1).view(np.int64), kernel.BOOLEAN
    formats[0xA0:0xC0] = [(0, size, kernel.TEXT) for size in range(32)]
    formats[0xD9:0xDC] = [(width, 0, kernel.TEXT) for width in (1, 2, 4)]
    formats[0x90:0xA0] = [(0, size, kernel.LIST) for size in range(16)]
    formats[0xDC:0xDE] = [(width, 0, kernel.LIST) for width in (2, 4)]
    formats[0xCC:0xD4, kernel.WIDTH] = (1, 2, 4, 8) * 2  # whole numbers
    formats[0xDE:0xE0, kernel.WIDTH] = 2, 4  # large objects
    return formats


_FORMATS = _formats()


class Shape:
    def __init__(self, sample: list[dict[str, Any]], fields: Fields) -> None:
        self._fields = fields
        self._steps: list[list[int]] = []
        self._column_fields: list[int] = []
        self._paths: dict[str, list[str]] = {}
        self._names: set[str] = set()
        self._values = 0
        self._has_tags = False
        struct = self._object(sample, "", [], skip=0)
        self._blank = struct()
        self._decode = msgspec.json.Decoder(struct).decode
        self._plan = np.array(self._steps, np.int64)

    @classmethod
    def of(cls, sample: list[dict[str, Any]], fields: Fields) -> "Shape | None":
        """None for sparse records, which must not become columns."""
        if not sample or _is_sparse(sample):
            return None
        shape = cls(sample, fields)
        dense = len(shape._steps) * len(sample) <= _MOST_SPARSENESS * shape._values
        return shape if dense else None

    def parse(
        self, messages: Sequence[bytes | None]
    ) -> tuple[Cells, dict[str, list[Any]], list[int]]:
        """The cells, the values of reserved fields, and the rows left blank as they do not fit."""
        unfit: list[int] = []
        reserved: dict[str, list[Any]] = {name: [] for name in self._fields.reading.reserved}
        parts = []
        for start in range(0, len(messages), _AT_ONCE):
            records = self._records(messages[start : start + _AT_ONCE], start, unfit)
            part = memoryview(msgspec.msgpack.encode(records))
            parts.append(part[1 + _FORMATS[part[0], kernel.WIDTH] :])
            for name, values in reserved.items():
                values += self._gather(records, name)
        packed = b"".join(parts)
        columns = np.full((len(messages), len(self._column_fields)), np.nan)
        most_texts = len(packed) if self._has_tags else len(messages) * len(self._plan)
        texts = np.empty((5, most_texts), np.int64)
        count = compiled(kernel.unpack)(
            np.frombuffer(packed, np.uint8), self._plan, _FORMATS, columns.view(np.int64), texts
        )
        cells = Cells(self._fields, np.array(self._column_fields, np.int64), columns)
        cells.texts = Texts(packed, *texts[:, :count].copy())
        return cells, reserved, unfit

    def _records(self, messages: Sequence[Any], start: int, unfit: list[int]) -> list[Any]:
        # A message with no more bytes than this cannot be past a limit.
        if not all(messages) or max(map(len, messages)) > MAX_VALUES:
            messages = [one if one and len(one) <= MAX_VALUES else b"" for one in messages]
        records: list[Any] = []
        rest = iter(messages)
        while len(records) < len(messages):
            try:
                records.extend(map(self._decode, rest))
            except _UNFIT:
                try:
                    records.append(self._decode(mended(messages[len(records)])))
                except _UNFIT:
                    unfit.append(start + len(records))
                    records.append(self._blank)
        return records

    def _gather(self, records: list[Any], name: str) -> list[Any]:
        if name not in self._paths:
            return [None] * len(records)
        first, *deeper = self._paths[name]
        values = list(map(attrgetter(first), records))
        for attribute in deeper:
            values = [getattr(value, attribute, None) for value in values]
        return values

    def _step(
        self, skip: int, field: int = IGNORED, kind: int = 0, column: bool = False
    ) -> list[int]:
        place = len(self._column_fields) if column and field != IGNORED else -1
        if place >= 0:
            self._column_fields.append(field)
        self._steps.append([skip, place, field, kind, len(self._steps) + 1])
        return self._steps[-1]

    def _object(self, sample: list[dict[str, Any]], prefix: str, path: list[str], skip: int) -> Any:
        step = self._step(skip)
        by_key = defaultdict(list)
        for record in sample:
            for key, value in record.items():
                by_key[key].append(value)
        members: list[tuple[str, Any, None]] = []
        renamed = {}
        for key, values in by_key.items():
            name, attribute = prefix + key, f"f{len(members)}"
            # msgspec cannot name the first; the general path refuses a name given twice.
            if not key.isprintable() or '"' in key or "\\" in key or name in self._names:
                continue
            self._names.add(name)
            key_bytes = len(msgspec.msgpack.encode(key))
            kind = self._value(values, name, [*path, attribute], key_bytes)
            members.append((attribute, kind | None, None))
            renamed[attribute] = key
        step[kernel.AFTER] = len(self._steps)
        return msgspec.defstruct(
            "Record", members, rename=renamed, forbid_unknown_fields=True, gc=False
        )

    def _value(self, values: list[Any], name: str, path: list[str], skip: int) -> Any:
        """The type for a field with these values. Its steps are added to the plan."""
        reading, field = self._fields.reading, self._fields[name]
        self._values += len(values)
        if name in reading.reserved:
            self._paths[name] = path
            self._step(skip)
            return _WHOLE | float | str | bool
        if name in reading.text:
            self._step(skip, field, PROSE)
            return str
        objects = [value for value in values if isinstance(value, dict)]
        lists = [value for value in values if isinstance(value, list)]
        usual = sum(value is not None for value in values) / 2
        if len(objects) > usual and len(path) < _MOST_DEPTH:
            return self._object(objects, f"{name}.", path, skip)
        vectors = [items for items in lists if items and not isinstance(items[0], str)]
        if len(vectors) > usual:
            size = sorted(map(len, vectors))[len(vectors) // 2]
            names = [f"{name}.{index}" for index in range(size)]
            if self._names.isdisjoint(names):
                self._names.update(names)
                self._values += size * len(vectors)
                step = self._step(skip)
                for item in names:
                    self._step(0, self._fields[item], column=True)
                step[kernel.AFTER] = len(self._steps)
                return Annotated[list[float], msgspec.Meta(min_length=size, max_length=size)]
        numeric = field == IGNORED or not all(isinstance(value, str | list) for value in values)
        self._step(skip, field, CATEGORY, column=numeric)
        self._has_tags |= bool(lists)
        scalar = float | bool | str if numeric else str
        return scalar | list[str] if lists else scalar


def _is_sparse(sample: list[dict[str, Any]]) -> bool:
    return len(set().union(*sample)) * len(sample) > _MOST_SPARSENESS * sum(map(len, sample))
