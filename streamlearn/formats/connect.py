"""Kafka Connect's logical types, as the JSON that a program would have written for them."""

import base64
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from msgspec import Raw
from msgspec.json import decode, encode

from streamlearn.errors import BadRecord, quoted

Convert = Callable[[Raw], Any]

_EPOCH = datetime(1970, 1, 1)
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_A_DAY = 86_400_000_000


def payload_text(schema: Raw, payload: Raw) -> bytes:
    """The payload with its decimals as numbers and its times as ISO 8601. Raises `BadRecord`."""
    try:
        convert = _converter_of(bytes(schema))
        return encode(_converted(convert, payload)) if convert else bytes(payload)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadRecord(
            f"its payload does not fit its schema ({quoted(str(error))[1:-1]}); check the connector"
        ) from None


@lru_cache(maxsize=32)
def _converter_of(schema: bytes) -> Convert | None:
    return _converter(decode(schema) or {})


def _converter(schema: dict[str, Any]) -> Convert | None:
    """None if the schema's values need no change."""
    if (name := schema.get("name")) == f"{_CONNECT}Decimal":
        return partial(_decimal, int(schema["parameters"]["scale"]))
    if name in _LOGICAL:
        return _LOGICAL[name]
    if fields := {f["field"]: own for f in schema.get("fields", ()) if (own := _converter(f))}:
        return partial(_members, fields.get)
    if "items" in schema and (item := _converter(schema["items"])):
        return lambda raw: [_converted(item, one) for one in decode(raw, type=list[Raw])]
    if schema.get("keys", {}).get("type") == "string" and (value := _converter(schema["values"])):
        return partial(_members, lambda _: value)
    return None


def _converted(convert: Convert | None, raw: Raw) -> Any:
    return raw if convert is None or raw == Raw(b"null") else convert(raw)


def _members(converter: Callable[[str], Convert | None], raw: Raw) -> dict[str, Any]:
    members = decode(raw, type=dict[str, Raw])
    return {name: _converted(converter(name), member) for name, member in members.items()}


def _decimal(scale: int, raw: Raw) -> Raw:
    if not isinstance(text := decode(raw), str):  # decimal.format=NUMERIC
        return raw
    unscaled = int.from_bytes(base64.b64decode(text, validate=True), signed=True)
    if not 0 < scale <= 1000:
        return Raw(f"{unscaled}e{-scale}" if scale else str(unscaled))
    whole, fraction = divmod(abs(unscaled), 10**scale)
    return Raw(f"{'-' * (unscaled < 0)}{whole}.{fraction:0{scale}}")


def _variable_decimal(raw: Raw) -> Raw:
    members = decode(raw, type=dict[str, Raw])
    return _decimal(decode(members["scale"], type=int), members["value"])


def _time(microseconds: float, part: Callable[[datetime], Any], raw: Raw) -> str | None:
    count = decode(raw, type=int)
    try:
        since = count * microseconds if microseconds >= 1 else count // round(1 / microseconds)
        return str(part(_EPOCH + timedelta(microseconds=since)).isoformat())
    except OverflowError:  # a database's "infinity"
        return None


_LOGICAL: dict[Any, Convert] = {
    f"{_CONNECT}Date": partial(_time, _A_DAY, datetime.date),
    f"{_CONNECT}Time": partial(_time, 1000, datetime.time),
    f"{_CONNECT}Timestamp": partial(_time, 1000, datetime.replace),
    f"{_DEBEZIUM}Date": partial(_time, _A_DAY, datetime.date),
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
}
_LOGICAL |= {
    f"{_DEBEZIUM}{prefix}{kind}": partial(_time, unit, part)
    for prefix, unit in (("", 1000), ("Micro", 1), ("Nano", 0.001))
    for kind, part in (("Time", datetime.time), ("Timestamp", datetime.replace))
}
