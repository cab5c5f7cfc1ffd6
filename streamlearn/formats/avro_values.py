"""Avro's values as JSON, for messages and files alike. Importing it needs the extra `avro`."""

import math
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from fastavro.read import LOGICAL_READERS

_encode = msgspec.json.Encoder(decimal_format="number").encode


def json_text(record: Any) -> bytes:
    """A value that fastavro has read, as JSON.

    A union is its value, an enum its symbol, and a decimal a number. Dates and times are ISO 8601,
    bytes are base64, and NaN is null.
    """
    text = _encode(record)
    return _encode(_finite(record)) if b"null" in text else text


def _finite(value: Any) -> Any:
    """Infinity would be written as null. The largest number is rejected just as infinity is."""
    if type(value) is dict:
        return {name: _finite(member) for name, member in value.items()}
    if type(value) is list:
        return list(map(_finite, value))
    if type(value) is float and math.isinf(value):
        return math.copysign(sys.float_info.max, value)
    return value


def _local_time(nanoseconds: int, *_: object) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=nanoseconds // 1000)


def _utc_time(nanoseconds: int, *_: object) -> datetime:
    return _local_time(nanoseconds).replace(tzinfo=UTC)


# fastavro would leave these two as bare numbers.
LOGICAL_READERS.setdefault("long-local-timestamp-nanos", _local_time)
LOGICAL_READERS.setdefault("long-timestamp-nanos", _utc_time)
