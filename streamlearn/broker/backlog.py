"""Messages that are fetched and held back, to be learned in the order of their timestamps.

A client delivers megabytes of one partition at a time. Learned in that order, the model would
follow one partition after the other.
"""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import dataclass, field

from streamlearn.broker.client import Fetched, Offsets
from streamlearn.broker.positions import LastMessage

_OBJECT_BYTES = 150
"""What Python adds to a message's key and value."""


@dataclass
class _Queue:
    chunks: deque[tuple[Fetched, float]] = field(default_factory=deque)
    """Each with the mean size of its messages."""
    size: float = 0
    latest: float = -math.inf
    """The timestamp of the last message handed out."""

    def take(self, count: int) -> Fetched:
        chunk, each = self.chunks.popleft()
        self.size -= count * each
        if count < len(chunk.values):
            self.chunks.appendleft((chunk.part(slice(count, None)), each))
            chunk = chunk.part(slice(count))
        self.latest = chunk.timestamps[-1] if chunk.timestamps else -1
        return chunk


class Backlog:
    def __init__(self, last: dict[int, LastMessage]) -> None:
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self.last = dict(last)
        """By partition, the last message handed out."""

    def add(self, chunk: Fetched, in_front: bool = False) -> None:
        sample = [*chunk.values[::16], *(chunk.keys or ())[::16]]
        each = _OBJECT_BYTES + sum(map(len, filter(None, sample))) / len(chunk.values[::16])
        queue = self._queues[chunk.partition]
        (queue.chunks.appendleft if in_front else queue.chunks.append)((chunk, each))
        queue.size += each * len(chunk.values)

    def put_back(self, chunks: list[Fetched], last: dict[int, LastMessage]) -> None:
        """Undo the `take` that gave these chunks. `last` is as it was before."""
        self.last = last
        for chunk in chunks:
            self.add(chunk, in_front=True)

    def size(self, partition: int) -> float:
        """About how many bytes are held of the partition."""
        return self._queues[partition].size

    def held(self) -> Offsets:
        """The first offset held of each partition that has any."""
        return {p: q.chunks[0][0].offsets[0] for p, q in self._queues.items() if q.chunks}

    def take(self, step: int, fetched: Offsets, ends: Offsets, until: float) -> list[Fetched]:
        """Up to `step` messages of each partition: all up to one moment, and none after it.

        Only messages before `ends` count. Those that are not `fetched` yet hold back later ones.
        The moment is `until` at the latest.
        """
        stamps, reached = self._ready(step, fetched, ends)
        moment = min([until, *reached.values()])
        chunks = []
        for partition, ready in stamps.items():
            # From the end, so that one message from a fast clock does not hold up its partition.
            while ready and ready[-1] > moment:
                ready.pop()
            if ready:
                chunk = self._queues[partition].take(len(ready))
                others = (stamp for p, stamp in reached.items() if p != partition)
                chunk.horizon = min([until, *others]) / 1000
                self.last[partition] = LastMessage.of(chunk)
                chunks.append(chunk)
        return chunks

    def moment(self, step: int, fetched: Offsets, ends: Offsets) -> float:
        """The timestamp up to which `take` could go now."""
        return min(self._ready(step, fetched, ends)[1].values(), default=math.inf)

    def _ready(
        self, step: int, fetched: Offsets, ends: Offsets
    ) -> tuple[dict[int, list[float]], dict[int, float]]:
        """The timestamps of each partition's next messages; and the last, where more follow."""
        stamps: dict[int, list[float]] = {}
        reached: dict[int, float] = {}
        for partition, offset in fetched.items():
            queue, end = self._queues[partition], ends.get(partition, 0)
            latest = queue.latest
            if queue.chunks:
                head = queue.chunks[0][0]
                if not (count := min(step, bisect_left(head.offsets, end))):
                    continue
                stamps[partition] = list(
                    head.timestamps[:count] if head.timestamps else [-1] * count
                )
                offset, latest = head.offsets[count - 1] + 1, stamps[partition][-1]
            if offset < end:
                reached[partition] = latest
        return stamps, reached
