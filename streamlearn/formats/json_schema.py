"""A msgspec type for the keys that a stream's records usually have, learned from some of them.

Only speed depends on it: a record that has another key, or another type of value, does not fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from streamlearn.formats.cells import Request
from streamlearn.jit import Floats
from streamlearn.records.values import MAX_MAGNITUDE, MAX_PARENT_CHARACTERS, Numeral

_BOUNDED = Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
_NUMBER: Any = _BOUNDED | bool | None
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
        struct = msgspec.defstruct(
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
        self.empty = struct()
        return struct

    def columns(self, structs: list[Any]) -> Iterator[tuple[list[str], Floats | list[Any]]]:
        """The values of decoded records: tables of numbers, and lists of one other field each."""
        if count := self._count:
            numbers = chain.from_iterable(map(itemgetter(slice(count)), map(astuple, structs)))
            table = np.fromiter(numbers, np.float64, count * len(structs))
            yield [name for name, _ in self._slots[:count]], table.reshape(-1, count)
        for at, (name, kind) in enumerate(self._slots[count:], count):
            values = list(map(attrgetter(f"_{at}"), structs))
            if isinstance(kind, Schema):
                yield from kind.columns([value or kind.empty for value in values])
            else:
                yield [name], values

    def decoder(self) -> "msgspec.json.Decoder[Any]":
        return msgspec.json.Decoder(self.build(), float_hook=Numeral)
