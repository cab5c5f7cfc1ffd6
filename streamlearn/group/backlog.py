"""Messages that are fetched but not yet learned, dealt out so that partitions advance together.

A client delivers megabytes of one partition at a time. Learned in that order, the model would
follow one partition after the other.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from streamlearn.broker.client import Offsets
from streamlearn.stream import Messages

MOST_MESSAGES = 100_000
MOST_BYTES = 32 * 1024 * 1024
_NEGLIGIBLE = 100
"""So few unfetched offsets may be transaction markers, for which it would be futile to wait."""


@dataclass
class _Queue:
    offsets: list[int] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)

    def take(self, partition: int, count: int) -> Messages:
        keys = self.keys[:count] or None
        taken = Messages(partition, self.offsets[:count], self.values[:count], keys)
        del self.offsets[:count], self.values[:count], self.keys[:count]
        return taken


class Backlog:
    """`unfetched` says how many more messages each partition has at the broker."""

    def __init__(self) -> None:
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._message_bytes = 0.0

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def partitions(self) -> Collection[int]:
        return self._queues.keys()

    def add(self, chunks: Iterable[Messages]) -> None:
        for chunk in chunks:
            queue = self._queues[chunk.partition]
            queue.offsets += chunk.offsets
            queue.values += chunk.values
            queue.keys += chunk.keys or ()
            sample = chunk.values[::16]
            size = sum(map(len, filter(None, sample))) / len(sample)
            self._message_bytes = max(size, (self._message_bytes + size) / 2)

    def lacks(self, stride: int, unfetched: Offsets) -> bool:
        """Whether to fetch more before dealing."""
        held = self._held()
        total = sum(held.values())
        if total >= MOST_MESSAGES or total * self._message_bytes >= MOST_BYTES:
            return False
        return any(
            held.get(partition, 0) < quota and unfetched.get(partition, 0) > _NEGLIGIBLE
            for partition, quota in self._quotas(stride, unfetched).items()
        )

    def deal(self, stride: int, unfetched: Offsets) -> list[Messages]:
        """`stride` messages of the partition that is furthest behind; of others, in proportion."""
        quotas = self._quotas(stride, unfetched)
        dealt = [queue.take(p, quotas[p]) for p, queue in self._queues.items()]
        for partition, held in self._held().items():
            if not held:
                del self._queues[partition]
        return dealt

    def _held(self) -> dict[int, int]:
        return {partition: len(queue.values) for partition, queue in self._queues.items()}

    def _quotas(self, stride: int, unfetched: Offsets) -> dict[int, int]:
        held = self._held()
        behind = {p: unfetched.get(p, 0) + held.get(p, 0) for p in unfetched.keys() | held.keys()}
        furthest = max([stride, *behind.values()])
        return {p: math.ceil(stride * count / furthest) for p, count in behind.items()}
