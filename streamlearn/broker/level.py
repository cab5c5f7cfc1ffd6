"""Keeps a topic's partitions level in time, so that a backlog is read as it once arrived."""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from streamlearn.broker.client import Offsets
from streamlearn.broker.reader import Reader
from streamlearn.broker.watcher import Sighting
from streamlearn.stream import Messages

HELD_BYTES = 64 * 1024 * 1024
"""For all partitions together. One that runs ahead by more than its share is paused."""
FRESH_SECONDS = 2.5
_OBJECT_BYTES = 200
_LEAST_STEP = 100
"""Messages of one partition in one read: smaller chunks would be slow to decode."""


class _Message(NamedTuple):
    offset: int
    value: bytes | None
    key: bytes | None
    stamp: int


def _size(message: _Message) -> int:
    return _OBJECT_BYTES + len(message.value or b"") + len(message.key or b"")


class _Lane:
    """One partition's messages that have been fetched, and are held back."""

    def __init__(self) -> None:
        self.held: deque[_Message] = deque()
        self.size = 0
        self.latest = -math.inf
        """The timestamp of the last message handed out."""

    def add(self, chunk: Messages) -> None:
        keys = chunk.keys or [None] * len(chunk.values)
        messages = list(map(_Message, chunk.offsets, chunk.values, keys, chunk.timestamps or ()))
        self.held += messages
        self.size += sum(map(_size, messages))

    def take(self, partition: int, count: int, horizon: float) -> Messages:
        messages = [self.held.popleft() for _ in range(count)]
        self.size -= sum(map(_size, messages))
        self.latest = messages[-1].stamp
        offsets, values, keys, stamps = map(list, zip(*messages, strict=True))
        return Messages(partition, offsets, values, keys, stamps, horizon / 1000)


class LevelReader:
    """Each read returns all partitions' messages up to one moment, and none after it.

    A partition that has been read to its end holds nothing back. `sighting` tells those ends.
    """

    def __init__(self, reader: Reader, sighting: Callable[[], Sighting]) -> None:
        self._reader, self._sighting = reader, sighting
        self._lanes = {partition: _Lane() for partition in reader.offsets}
        self._behind = False
        self.offsets = dict(reader.offsets)
        """Just after the messages handed out so far."""

    @property
    def finished(self) -> bool:
        return self._reader.finished and not any(lane.held for lane in self._lanes.values())

    def add(self, offsets: Offsets) -> None:
        self._lanes = self._lanes | {partition: _Lane() for partition in offsets}
        self.offsets = self.offsets | offsets
        self._reader.add(offsets)

    def read(self, limit: int) -> list[Messages]:
        if not (chunks := self._release(limit)):
            self._fetch(limit)
            chunks = self._release(limit)
        held = {p: lane.held[0].offset for p, lane in self._lanes.items() if lane.held}
        self.offsets = self._reader.offsets | held
        return chunks

    def _fetch(self, limit: int) -> None:
        reader, lanes = self._reader, self._lanes
        share = HELD_BYTES / len(lanes)
        if any(not lanes[partition].held for partition in reader.paused):
            reader.resume({p for p in reader.paused if lanes[p].size < share / 2})
        chunks = reader.read(limit)
        self._behind = bool(reader.paused) or sum(len(c.values) for c in chunks) >= limit
        for chunk in chunks:
            lanes[chunk.partition].add(chunk)
            if lanes[chunk.partition].size > share:
                reader.pause(chunk.partition)

    def _release(self, limit: int) -> list[Messages]:
        sighting = self._sighting()
        # After a gap or in a flood, partitions that seem read to their ends may hold much more:
        # so what lies past the known ends waits for the next sighting.
        trusted = not self._behind and time.monotonic() - sighting.at < FRESH_SECONDS
        step = max(limit // len(self._lanes), _LEAST_STEP)
        stamps: dict[int, list[int]] = {}
        reached: dict[int, float] = {}
        for partition, lane in self._lanes.items():
            end = sighting.ends.get(partition, 0)
            next_ones = islice(lane.held, step)
            ready = [message.stamp for message in next_ones if trusted or message.offset < end]
            stamps[partition] = ready
            if len(ready) < len(lane.held):
                unread = trusted or lane.held[len(ready)].offset < end
            else:
                unread = self._reader.offsets[partition] < end
            if unread:
                reached[partition] = ready[-1] if ready else lane.latest
        moment = min(reached.values(), default=math.inf)
        chunks = []
        for partition, ready in stamps.items():
            # From the end, so that one message from a fast clock does not hold up its partition.
            while ready and ready[-1] > moment:
                ready.pop()
            if ready:
                horizon = min((at for p, at in reached.items() if p != partition), default=math.inf)
                chunks.append(self._lanes[partition].take(partition, len(ready), horizon))
        return chunks
