"""The checkpoint's format, and its file: locked, replaced atomically, and synced.

A checkpoint is `MAGIC`, a format number, the SHA-256 of the rest, the length of a JSON text,
that text, and then the bytes of the arrays that it refers to. Decoding one runs no code.
"""

import hashlib
import json
import os
import shutil
import struct
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streamlearn.errors import StreamlearnError
from streamlearn.run.paths import sync, sync_folder
from streamlearn.stream import Json

MAGIC = b"streamlearn checkpoint\n"
FORMAT = 1

_HEADER = struct.Struct(f"<{len(MAGIC)}sI32s")
_LENGTH = struct.Struct("<Q")
_ARRAY = "\udfffarray"  # half a surrogate pair, which no field of a record can be named with
_DTYPES = {"i": "<i8", "f": "<f8", "u": "u1"}


class Unreadable(StreamlearnError):
    """Bytes that are not a checkpoint which this release can open."""


def encode(state: Json) -> bytes:
    arrays = bytearray()

    def refer(array: Any) -> Json:
        reference = [array.dtype.kind, array.shape, len(arrays)]
        arrays.extend(array.astype(_DTYPES[array.dtype.kind], copy=False).tobytes())
        return {_ARRAY: reference}

    text = json.dumps(state, default=refer, separators=(",", ":")).encode()
    body = _LENGTH.pack(len(text)) + text + arrays
    return _HEADER.pack(MAGIC, FORMAT, hashlib.sha256(body).digest()) + body


def decode(data: bytes, name: object) -> Json:
    if not data.startswith(MAGIC) or len(data) < _HEADER.size:
        raise Unreadable(f"{name} is not a streamlearn checkpoint, or its start is damaged.")
    _, version, digest = _HEADER.unpack_from(data)
    if version != FORMAT:
        raise Unreadable(
            f"{name} has format {version}, and this release reads format {FORMAT}: it is damaged, "
            "or a newer streamlearn wrote it, in which case upgrade."
        )
    body = memoryview(data)[_HEADER.size :]
    if hashlib.sha256(body).digest() != digest:
        raise Unreadable(f"{name} is damaged: its checksum does not match.")
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]

    def resolve(item: Json) -> Any:
        if _ARRAY not in item:
            return item
        kind, shape, start = item[_ARRAY]
        return np.frombuffer(body, _DTYPES[kind], np.prod(shape), end + start).reshape(shape)

    state: Json = json.loads(bytes(body[_LENGTH.size : end]), object_hook=resolve)
    return state


def read(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            start = file.read(len(MAGIC))  # a mistaken path may name a huge file
            return decode(start + file.read() if start == MAGIC else start, path)
    except OSError as error:
        raise StreamlearnError(
            f"Cannot read the checkpoint {path}: {error.strerror}. Check the path."
        ) from error


def draft_of(path: Path) -> Path:
    """Where a checkpoint is written before it takes its name."""
    path = Path(os.path.realpath(path))
    return path.with_name(f".{path.name}.saving")


def lock_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.lock")


def write(path: Path, state: Json) -> None:
    """Replace the file whole or not at all, whatever happens to the process or the machine.

    A new file is for its owner alone. One that exists keeps its permissions.
    """
    path, draft = path.resolve(), draft_of(path)
    try:
        draft.unlink(missing_ok=True)  # left by a crash
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(encode(state))
            file.flush()
            sync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StreamlearnError(
            f"Cannot save the checkpoint {path}: {error.strerror}. The last one saved is whole; "
            "make room or fix the path, and run again."
        ) from error


def _start_of(path: Path) -> bytes:
    """As many bytes as `MAGIC` has, at most; none if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(len(MAGIC))


class CheckpointFile:
    """One process's exclusive use of a checkpoint's path. Refuses to harm any other file."""

    def __init__(self, path: Path, interval: float) -> None:
        from filelock import FileLock, Timeout

        self.path, self.interval = path, interval
        if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
            raise StreamlearnError(f"--checkpoint {path} must name a file in a folder that exists.")
        for ours in (path, draft_of(path)):
            if not MAGIC.startswith(_start_of(ours)):
                raise StreamlearnError(
                    f"{ours} is not a streamlearn checkpoint, or its start is damaged, so it is "
                    "left as it is. Give another path, restore a copy, or delete the file."
                )
        if _start_of(lock_of(path)):
            raise StreamlearnError(
                f"{lock_of(path)} is not streamlearn's, and the checkpoint's lock needs that name. "
                "Move it away, or give the checkpoint another path."
            )
        self._lock = FileLock(lock_of(path))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise StreamlearnError(
                f"Another process is using the checkpoint {path}. Stop it, or give another "
                "--checkpoint; to share a topic among daemons, use --group."
            ) from None
        except OSError as error:
            raise StreamlearnError(
                f"Cannot write beside the checkpoint {path}: {error.strerror}. "
                "Give --checkpoint a path in a writable folder."
            ) from error

    def load(self) -> Json | None:
        try:
            return read(self.path) if self.path.exists() else None
        except Unreadable as error:
            raise StreamlearnError(
                f"{error} Restore a copy, give another --checkpoint, or start over with --fresh."
            ) from None

    def close(self) -> None:
        self._lock.release()
