"""Protobuf messages as JSON. Each is read with the schema that wrote it."""

from collections.abc import Callable
from datetime import UTC, date, time
from decimal import Decimal
from functools import cache
from io import BytesIO
from typing import Any

import fastavro
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError

from streamlearn.formats.avro_values import json_text
from streamlearn.records.values import MAX_NESTING
from streamlearn.registry.api import Schema
from streamlearn.registry.lookup import Reader
from streamlearn.registry.protoc import compiled
from streamlearn.stream import Unreadable

Meaning = Callable[[Any], Any]

_NANO = Decimal("1e-9")
_WRAPPED = ("Bool", "Bytes", "Double", "Float", "Int32", "Int64", "String", "UInt32", "UInt64")
_WELL_KNOWN: dict[str, Meaning] = {
    **{f"google.protobuf.{kind}Value": lambda it: it.value for kind in _WRAPPED},
    "google.protobuf.Timestamp": lambda it: it.ToDatetime(UTC),
    "google.protobuf.Duration": lambda it: it.seconds + it.nanos * _NANO,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.type.Date": lambda it: (
        date(it.year, it.month, it.day) if it.year and it.month and it.day else None
    ),
    "google.type.TimeOfDay": lambda it: time(it.hours % 24, it.minutes, it.seconds),
    "google.type.Decimal": lambda it: it.value,
    "confluent.type.Decimal": lambda it: Decimal(
        f"{int.from_bytes(it.value, signed=True)}e{-it.scale}"
    ),
}


def reader(schema: Schema) -> Reader:
    """Raises `BadSchema`."""
    top_level = list(compiled(schema).message_types_by_name.values())
    meanings = _Meanings()

    @cache  # only a path that exists is kept
    def kind_at(path: tuple[int, ...]) -> tuple[Any, Meaning]:
        kinds = top_level
        for index in path:
            kind = dict(enumerate(kinds))[index]
            kinds = kind.nested_types
        return message_factory.GetMessageClass(kind), meanings.of_message(kind)

    def read(body: bytes) -> bytes:
        try:
            path, start = _message_path(body)
            message_class, meaning = kind_at(path)
            return json_text(meaning(message_class.FromString(body[start:])))
        except (DecodeError, EOFError, LookupError, ArithmeticError, ValueError) as error:
            return Unreadable.because(
                f"it does not fit its Protobuf schema ({type(error).__name__}); check its producer"
            )

    return read


def _message_path(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's messages this is, and where its fields start.

    The path is a count and so many indexes, written as Avro's integers. No index means the first.
    """
    if body[0] == 0:
        return (0,), 1
    stream = BytesIO(body)

    def number() -> Any:
        return fastavro.schemaless_reader(stream, "int")

    if not 0 < (count := number()) <= MAX_NESTING:
        raise DecodeError
    return tuple(number() for _ in range(count)), stream.tell()


class _Meanings:
    """Protobuf's own JSON leaves out zeros, and writes 64-bit integers as text."""

    def __init__(self) -> None:
        self._by_name = dict(_WELL_KNOWN)

    def of_message(self, kind: Descriptor) -> Meaning:
        """A field is missing only if the schema can tell that it was not set."""
        if kind.full_name in self._by_name:
            return self._by_name[kind.full_name]
        names = [field.name for field in kind.fields]
        optional = [field.name for field in kind.fields if field.has_presence]
        changed: list[tuple[str, Meaning]] = []

        def meaning(message: Any) -> dict[str, Any]:
            record = {name: getattr(message, name) for name in names}
            for name in optional:
                if not message.HasField(name):
                    del record[name]
            for name, change in changed:
                if name in record:
                    record[name] = change(record[name])
            return record

        self._by_name[kind.full_name] = meaning  # first, as a message may hold its own kind
        changed += [(f.name, change) for f in kind.fields if (change := self._of_field(f))]
        return meaning

    def _of_field(self, field: FieldDescriptor) -> Meaning | None:
        """None if the value is its own meaning."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._of_value(field.message_type.fields_by_name["value"]) or (lambda it: it)
            return lambda pairs: {_key(key): each(pairs[key]) for key in sorted(pairs)}
        one = self._of_value(field)
        if field.is_repeated:
            return (lambda items: list(map(one, items))) if one else list
        return one

    def _of_value(self, field: FieldDescriptor) -> Meaning | None:
        if field.enum_type:
            symbols = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: symbols.get(number) or f"UNKNOWN_{number}"
        return self.of_message(field.message_type) if field.message_type else None


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)
