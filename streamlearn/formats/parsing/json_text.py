"""One JSON message as a dict, or the reason why it is none."""

import codecs
import re
from collections.abc import Callable
from typing import Any

import msgspec

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE
from streamlearn.records.values import MAX_NESTING

MAX_VALUES = 250_000

_UP_TO_NAN = re.compile(rb'((?:[^"NI-]++|-(?!I)|"(?:[^"\\]++|\\.)*+"?)*+)(NaN|-?Infinity)?')
_decode = msgspec.json.Decoder().decode


def fraction_as_id(text: str) -> float | str:
    """A number only if it prints back the same: 1.1 and 1.10 are different ids."""
    number = float(text)
    return number if repr(number) == text else text


decode_ids = msgspec.json.Decoder(float_hook=fraction_as_id).decode


def load(message: bytes | None, decode: Callable[[bytes], Any] = _decode) -> dict[str, Any]:
    if not message:
        what = "a tombstone" if message is None else "empty"
        raise BadRecord(f"the message is {what}; send one JSON object a message")
    if len(message) - message.endswith(b"\n") > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)
    if len(message) > MAX_VALUES and message.count(b",") >= MAX_VALUES:
        raise BadRecord(f"it holds more than {MAX_VALUES:,} values; leave out those that are zero")
    try:
        try:
            record = decode(message)
        except msgspec.DecodeError:
            message.decode()
            record = decode(mended(message))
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


def mended(message: bytes) -> bytes:
    """Without a byte-order mark, and with the NaN and Infinity that Python writes in quotes."""
    message = message.removeprefix(codecs.BOM_UTF8)
    if b"NaN" not in message and b"Infinity" not in message:
        return message
    return _UP_TO_NAN.sub(lambda m: b'%b"%b"' % m.groups() if m[2] else m[0], message)
