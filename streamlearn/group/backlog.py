"""Messages that are fetched but not yet learned, dealt out so that partitions advance together.

A client delivers megabytes of one partition at a time. Learned in that order, the model would
follow one partition after the other.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import replace

from streamlearn.broker.client import Offsets
from streamlearn.stream import Messages

MOST_MESSAGES = 200_000
MOST_BYTES = 64 * 1024 * 1024
_NEGLIGIBLE = 100
"""So few unfetched offsets may be transaction markers, for which it would be futile to wait."""


class Backlog:
    """`unfetched` says how many more messages each partition has at the broker."""

    def __init__(self) -> None:
        self._queues: dict[int, deque[Messages]] = {}
        self._counts: dict[int, int] = {}
        self._message_bytes = 0.0

    def __bool__(self) -> bool:
        return bool(self._counts)

    @property
    def partitions(self) -> Collection[int]:
        return self._counts.keys()

    def add(self, chunks: Iterable[Messages]) -> None:
        for chunk in chunks:
            self._queues.setdefault(chunk.partition, deque()).append(chunk)
            self._counts[chunk.partition] = self._counts.get(chunk.partition, 0) + len(chunk.values)
            sample = chunk.values[::16]
            size = sum(map(len, filter(None, sample))) / len(sample)
            self._message_bytes = max(size, (self._message_bytes + size) / 2)

    def lacks(self, stride: int, unfetched: Offsets) -> bool:
        """Whether to fetch more before dealing."""
        held = sum(self._counts.values())
        if held >= MOST_MESSAGES or held * self._message_bytes >= MOST_BYTES:
            return False
        return any(
            self._counts.get(partition, 0) < quota and unfetched.get(partition, 0) > _NEGLIGIBLE
            for partition, quota in self._quotas(stride, unfetched).items()
        )

    def deal(self, stride: int, unfetched: Offsets) -> list[Messages]:
        """`stride` messages of the partition that is furthest behind; of others, in proportion."""
        dealt = []
        for partition, quota in self._quotas(stride, unfetched).items():
            while quota and partition in self._counts:
                queue = self._queues[partition]
                chunk = queue.popleft()
                if len(chunk.values) > quota:
                    queue.appendleft(_part(chunk, slice(quota, None)))
                    chunk = _part(chunk, slice(quota))
                dealt.append(chunk)
                quota -= len(chunk.values)
                self._counts[partition] -= len(chunk.values)
                if not queue:
                    del self._counts[partition]
        return dealt

    def _quotas(self, stride: int, unfetched: Offsets) -> dict[int, int]:
        partitions = sorted(unfetched.keys() | self._counts.keys())
        behind = {p: unfetched.get(p, 0) + self._counts.get(p, 0) for p in partitions}
        furthest = max([stride, *behind.values()])
        return {p: math.ceil(stride * count / furthest) for p, count in behind.items()}


def _part(chunk: Messages, rows: slice) -> Messages:
    keys = chunk.keys and chunk.keys[rows]
    return replace(chunk, offsets=chunk.offsets[rows], values=chunk.values[rows], keys=keys)
