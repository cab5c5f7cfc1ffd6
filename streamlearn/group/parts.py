"""A value of any size in a compacted topic, read whole or not at all.

One that does not fit a message is written as parts, under keys that are never used again, and then
a pointer to them under its own key. So a writer that dies midway leaves the earlier value whole.
"""

import re
import time
import uuid
from dataclasses import dataclass

ABANDONED_SECONDS = 600
"""Parts that no pointer has named for this long were left by a writer that died."""
KEY_BYTES = 80

_POINTER = re.compile(rb"parts (\w{32}) (\d{1,7})")
_PART_KEY = re.compile(rb"([^/]+)/(\w{32})/\d+")


def split(key: bytes, value: bytes, room: int) -> dict[bytes, bytes]:
    """The messages to write, in this order. None has a value of more than `room` bytes."""
    if len(value) <= room:
        return {key: value}
    name, starts = uuid.uuid4().hex.encode(), range(0, len(value), room)
    parts = {b"%s/%s/%d" % (key, name, n): value[at : at + room] for n, at in enumerate(starts)}
    return parts | {key: b"parts %s %d" % (name, len(parts))}


@dataclass
class _Part:
    owner: bytes
    name: bytes
    value: bytes
    """Empty once a later value has replaced the one that it belongs to."""
    seconds: float


class Assembler:
    """Give it every message of the topic, in order."""

    def __init__(self) -> None:
        self._parts: dict[bytes, _Part] = {}
        self._current: dict[bytes, bytes] = {}
        """By key, the name of the parts that it points to."""

    def take_part(self, key: bytes, value: bytes | None, timestamp_ms: int) -> bool:
        """Whether the message is a part, or a part's tombstone. If not, give it to `whole`."""
        match = _PART_KEY.fullmatch(key)
        if match and value is not None:
            self._parts[key] = _Part(match[1], match[2], value, timestamp_ms / 1000)
        else:
            self._parts.pop(key, None)
        return bool(match)

    def whole(self, key: bytes, value: bytes | None) -> bytes | None:
        """The value itself, or what it points to. None if that is deleted or lacks a part."""
        pointer = _POINTER.fullmatch(value or b"")
        name, earlier = pointer[1] if pointer else b"", self._current.get(key)
        self._current[key] = name
        if earlier and earlier != name:
            for part in self._parts.values():
                if part.name == earlier:
                    part.value = b""
        if not pointer:
            return value
        parts = [self._parts.get(b"%s/%s/%d" % (key, name, n)) for n in range(int(pointer[2]))]
        values = [part.value if part else b"" for part in parts]
        return b"".join(values) if all(values) else None

    def unused(self, key: bytes) -> list[bytes]:
        """The keys of parts that may be deleted: of this key's replaced or abandoned values."""
        long_ago, current = time.time() - ABANDONED_SECONDS, self._current.get(key)
        others = {k: p for k, p in self._parts.items() if p.owner == key and p.name != current}
        return [k for k, part in others.items() if not part.value or part.seconds < long_ago]
