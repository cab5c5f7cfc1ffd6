"""A msgspec type for the keys that a stream's records usually have, learned from some of them.

Only speed depends on it: a record that has another key, or another type of value, does not fit.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from streamlearn.formats.cells import Request
from streamlearn.jit import Floats
from streamlearn.records.values import MAX_PARENT_CHARACTERS, Numeral

_NUMBER: Any = float | bool | None
_LEAF: Any = _NUMBER | str | tuple[str | None, ...]
_MOST_DEPTH = 16


@dataclass
class Schema:
    """The members of an object or list. A member's kind is a type, or a `Schema` itself."""

    prefix: str = ""
    is_list: bool = False
    members: dict[str, Any] = field(default_factory=dict)

    def learn(self, value: Any, request: Request, names: set[str]) -> None:
        """Make room for a record, or a value in it. `names` are the dotted names given out."""
        for key, member in enumerate(value) if self.is_list else value.items():
            key, name = str(key), f"{self.prefix}{key}"
            if key not in self.members:
                if name in names or not self._may_hold(key, name):
                    return
                names.add(name)
            kind = self.members.get(key, _NUMBER)
            texts = isinstance(member, list) and all(type(m) is str or m is None for m in member)
            if name in request.as_written or name in request.dropped:
                kind = Any
            elif isinstance(member, dict | list) and not texts:
                if not isinstance(kind, Schema):
                    kind = Schema(f"{name}.", isinstance(member, list))
                if kind.is_list == isinstance(member, list):
                    kind.learn(member, request, names)
            elif (texts or type(member) is str) and kind is _NUMBER and not self.is_list:
                kind = _LEAF  # in a list it would let tags pass for items
            self.members[key] = kind

    def _may_hold(self, key: str, name: str) -> bool:
        return (
            len(name) <= MAX_PARENT_CHARACTERS
            and name.count(".") < _MOST_DEPTH
            and not (self.prefix and key == "values")  # which may be a vector's; see `leaves`
            and key.isprintable()
            and not {'"', "\\"} & set(key)  # msgspec refuses such names
        )

    def build(self) -> Any:
        """The type that decodes what has been learned. Its numbers come first."""
        keys = list(self.members)
        if not self.is_list:
            keys.sort(key=lambda key: self.members[key] is not _NUMBER)
        elif any(kind is Any for kind in self.members.values()):
            keys = []
        kinds = [self.members[key] for key in keys]
        self._count = next((at for at, kind in enumerate(kinds) if kind is not _NUMBER), len(keys))
        self._slots = [(f"{self.prefix}{key}", self.members[key]) for key in keys]
        types = [kind.build() | None if isinstance(kind, Schema) else kind for kind in kinds]
        record = msgspec.defstruct(
            "Record",
            [
                (f"_{at}", kind, math.nan if kind is _NUMBER else None)
                for at, kind in enumerate(types)
            ],
            rename={f"_{at}": key for at, key in enumerate(keys)},
            forbid_unknown_fields=True,
            array_like=self.is_list,
            gc=False,
        )
        self.empty = record()
        return record

    def columns(self, structs: list[Any]) -> Iterator[tuple[list[str], Floats | list[Any]]]:
        """The values of decoded records: tables of numbers, and lists of one other field each."""
        if count := self._count:
            yield [name for name, _ in self._slots[:count]], self._numbers(structs)
        for at, (name, kind) in enumerate(self._slots[count:], count):
            values = list(map(attrgetter(f"_{at}"), structs))
            if isinstance(kind, Schema):
                yield from kind.columns([value or kind.empty for value in values])
            else:
                yield [name], values

    def _numbers(self, structs: list[Any]) -> Floats:
        # "?" takes any value, so the other members need not be sliced off first.
        row = struct.Struct(f"{self._count}d{len(self._slots) - self._count}?0d")
        try:
            packed = bytearray().join(starmap(row.pack, map(astuple, structs)))
        except struct.error:  # a null, which numpy takes for NaN
            rows = [values[: self._count] for values in map(astuple, structs)]
            return np.array(rows, np.float64)
        return np.frombuffer(packed).reshape(-1, row.size // 8)[:, : self._count]

    def decoder(self) -> "msgspec.json.Decoder[Any]":
        return msgspec.json.Decoder(self.build(), float_hook=Numeral)
