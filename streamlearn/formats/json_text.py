"""One JSON message as a dict, or the reason why it is none."""

import codecs
import re
from typing import Any

import msgspec

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE
from streamlearn.records.values import MAX_NESTING, Numeral
from streamlearn.stream import Unreadable

MAX_VALUES = 250_000
TOMBSTONE = "the message is a tombstone; send one JSON object a message"
_EMPTY = "the message is empty; send one JSON object a message"

_UP_TO_NAN = re.compile(rb'((?:[^"NI-]++|-(?!I)|"(?:[^"\\]++|\\.)*+"?)*+)(NaN|-?Infinity)?')
_INSTEAD = {b"NaN": b"null", b"Infinity": b"1e999", b"-Infinity": b"-1e999", None: b""}
_decode = msgspec.json.Decoder(float_hook=Numeral).decode


def load(message: bytes | None) -> dict[str, Any]:
    """The record, with each fraction as a `Numeral`. Raises `BadRecord`."""
    if isinstance(message, Unreadable):
        raise BadRecord(message.cause)
    if not message:
        raise BadRecord(TOMBSTONE if message is None else _EMPTY)
    if len(message) - message.endswith(b"\n") > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    if len(message) > MAX_VALUES and message.count(b",") >= MAX_VALUES:
        raise BadRecord(f"it holds more than {MAX_VALUES:,} values; leave out those that are zero")
    try:
        try:
            record = _decode(message := object_text(message))
        except msgspec.DecodeError:
            message.decode()
            record = _decode(without_nan(message))
    except UnicodeDecodeError:
        raise BadRecord(NOT_TEXT) from None
    except RecursionError:
        raise BadRecord(f"it is nested more than {MAX_NESTING} deep; flatten it") from None
    except msgspec.DecodeError as error:
        cause = quoted(str(error).removeprefix("JSON is malformed: "))[1:-1]
        raise BadRecord(f"it is not valid JSON ({cause}); give one whole object") from None
    if not isinstance(record, dict):
        raise BadRecord('it is JSON, but no object; name the values, as in {"x": 1, "label": 0}')
    return record


def without_nan(message: bytes) -> bytes:
    """Python writes NaN and Infinity, which JSON does not have."""
    return _UP_TO_NAN.sub(lambda m: m[1] + _INSTEAD[m[2]], message)


def object_text(message: bytes) -> bytes:
    """Without a byte-order mark, and out of its string if it was encoded twice."""
    message = message.removeprefix(codecs.BOM_UTF8)
    return msgspec.json.decode(message, type=str).encode() if message[:2] == b'"{' else message
