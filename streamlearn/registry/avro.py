"""Avro messages as JSON. Each is read with the schema that wrote it."""

import json
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from msgspec import Raw

from streamlearn.errors import quoted
from streamlearn.formats.avro_values import json_text
from streamlearn.formats.connect import payload_text
from streamlearn.registry.api import BadSchema, Schema
from streamlearn.registry.lookup import Reader
from streamlearn.stream import Unreadable

_DEBEZIUM_TYPES = ("io.debezium.time.", "io.debezium.data.VariableScaleDecimal")


def reader(schema: Schema) -> Reader:
    """Raises `BadSchema`."""
    named: dict[str, Any] = {}
    try:
        for text in (*schema.references.values(), schema.text):
            # Only a record is parsed once for all, so the schema becomes the field of one.
            field = {"name": "value", "type": json.loads(text, object_hook=_adapted)}
            parsed = fastavro.parse_schema(
                {"type": "record", "name": "StreamlearnMessage", "fields": [field]}, named
            )
        endless = any(_has_endless_array(kind, named) for kind in named.values())
    except Exception as error:  # fastavro raises many kinds
        raise BadSchema(f"it is not valid Avro ({quoted(str(error), 100)})") from None
    if endless:
        raise BadSchema("it has an array whose items take no bytes, and so could have no end")

    def read(body: bytes) -> bytes:
        stream = BytesIO(body)
        try:
            message: Any = fastavro.schemaless_reader(stream, parsed)
            text = json_text(message["value"])
        except Exception as error:
            return _damaged(type(error).__name__)
        return _damaged("bytes are left over") if stream.read(1) else text

    return read


def _damaged(how: str) -> Unreadable:
    return Unreadable.because(f"it does not fit its Avro schema ({how}); check its producer")


def _adapted(member: dict[str, Any]) -> dict[str, Any]:
    # Defaults play no part in reading, and fastavro refuses some that registries accept.
    member.pop("default", None)
    if str(member.get("connect.name")).startswith(_DEBEZIUM_TYPES):
        member.setdefault("logicalType", "debezium")
    return member


def _debezium_value(value: Any, kind: Any, *_: object) -> Raw:
    """What it would be in Kafka Connect's JSON."""
    schema = json_text({"name": kind["connect.name"]})
    return Raw(payload_text(Raw(schema), Raw(json_text(value))))


LOGICAL_READERS.update({f"{kind}-debezium": _debezium_value for kind in ("int", "long", "record")})


def _has_endless_array(kind: Any, named: dict[str, Any]) -> bool:
    if isinstance(kind, list):
        return any(_has_endless_array(branch, named) for branch in kind)
    if not isinstance(kind, dict):
        return False
    if kind["type"] == "array" and _takes_no_bytes(kind["items"], named):
        return True
    fields = [field["type"] for field in kind.get("fields", ())]
    return _has_endless_array([*fields, kind.get("items"), kind.get("values")], named)


def _takes_no_bytes(kind: Any, named: dict[str, Any]) -> bool:
    kind = named.get(kind, {"type": kind}) if isinstance(kind, str) else kind
    if not isinstance(kind, dict):
        return False
    if kind["type"] == "record":
        return all(_takes_no_bytes(field["type"], named) for field in kind["fields"])
    return bool(kind["type"] == "null" or (kind["type"] == "fixed" and not kind["size"]))
