"""A checkpoint as bytes.

They are `MAGIC`, a format number, the SHA-256 of the rest, the length of a JSON text, that text,
and then the bytes of the arrays that it refers to. Decoding them runs no code.
"""

import hashlib
import json
import math
import struct
from typing import Any

import msgspec
import numpy as np

from streamlearn.checkpoint.format_1 import migrated
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.checkpoint.schema import Array
from streamlearn.errors import StreamlearnError, quoted

MAGIC = b"streamlearn checkpoint\n"
FORMAT = 2

_HEADER = struct.Struct(f"<{len(MAGIC)}sI32s")
_LENGTH = struct.Struct("<Q")
_ARRAY = "\udfffarray"  # half a surrogate pair, which no field of a record can be named with
_DTYPES = {"i": "<i8", "f": "<f8", "u": "u1", "h": "<i2"}

Parts = list[bytes | memoryview]


class Unreadable(StreamlearnError):
    """Bytes that are not a checkpoint which this release can open."""


def encode(checkpoint: Checkpoint) -> bytes:
    return b"".join(with_header(body_of(checkpoint)))


def body_of(checkpoint: Checkpoint, room: Array | None = None) -> Parts:
    """All that follows the header. It shares the memory of the arrays, unless given `room`.

    They are then copied: into those bytes as far as they fit, and the rest into new ones.
    """
    arrays: list[memoryview] = []
    size = 0

    def refer(array: Array) -> dict[str, Any]:
        nonlocal size
        kind = "h" if array.dtype == np.int16 else array.dtype.kind
        dtype = np.dtype(_DTYPES[kind])
        start = -(-size // 8) * 8 + 8 * len(arrays)  # aligned, and past the one before
        end = start + array.size * dtype.itemsize
        if room is not None and end <= len(room):
            flat = room[start:end].view(dtype)
            flat.reshape(array.shape)[...] = array
        else:
            flat = np.array(array, dtype, order="C", copy=room is not None or None).reshape(-1)
        arrays.append(flat.view(np.uint8).data)
        size += len(arrays[-1])
        return {_ARRAY: [kind, array.shape, size - len(arrays[-1])]}

    text = json.dumps(msgspec.to_builtins(checkpoint, enc_hook=refer), separators=(",", ":"))
    return [_LENGTH.pack(len(text)), text.encode(), *arrays]


def with_header(body: Parts) -> Parts:
    digest = hashlib.sha256()
    for part in body:
        digest.update(part)
    return [_HEADER.pack(MAGIC, FORMAT, digest.digest()), *body]


def decode(data: bytes, name: object) -> Checkpoint:
    """Opens any released format, and raises `Unreadable` unless all its parts fit."""
    if not data.startswith(MAGIC) or len(data) < _HEADER.size:
        raise Unreadable(f"{name} is not a streamlearn checkpoint, or its start is damaged.")
    _, version, digest = _HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise Unreadable(
            f"{name} has format {version}, and this release reads up to format {FORMAT}: it is "
            "damaged, or a newer streamlearn wrote it, in which case upgrade."
        )
    body = memoryview(data)[_HEADER.size :]
    if hashlib.sha256(body).digest() != digest:
        raise Unreadable(f"{name} is damaged: its checksum does not match.")
    try:
        fields = _fields(body)
        if version == 1:
            fields = migrated(fields)
        checkpoint = msgspec.convert(fields, Checkpoint, str_keys=True)
        checkpoint.check()
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, struct.error) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else quoted(str(e), 160)
        raise Unreadable(f"{name} is damaged, though its checksum matches: {cause}.") from None
    return checkpoint


def _fields(body: memoryview) -> Any:
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]

    def resolve(item: dict[str, Any]) -> Any:
        if _ARRAY not in item:
            return item
        kind, shape, start = item[_ARRAY]
        return np.frombuffer(body[end:], _DTYPES[kind], math.prod(shape), start).reshape(shape)

    return json.loads(bytes(body[_LENGTH.size : end]), object_hook=resolve)
