"""Reading partitions from given offsets, for ever or up to given ends."""

from bisect import bisect_left

from streamlearn.broker.client import Consumer, Offsets
from streamlearn.stream import Messages

QUIET_SECONDS = 0.2


class Reader:
    def __init__(
        self,
        consumer: Consumer,
        offsets: Offsets,
        ends: Offsets | None = None,
        *,
        keys: bool = False,
        timestamps: bool = False,
    ) -> None:
        self.offsets = dict(offsets)
        """Just after the messages returned so far."""
        self._consumer = consumer
        self._ends = ends
        self._keys = keys
        self._timestamps = timestamps
        self._open = {p for p, offset in offsets.items() if ends is None or offset < ends[p]}
        self.paused: set[int] = set()
        self._assign()

    @property
    def finished(self) -> bool:
        return not self._open

    def add(self, offsets: Offsets) -> None:
        """Read these partitions too. Only for a reader without ends."""
        self.offsets = self.offsets | offsets
        self._open |= offsets.keys()
        self._assign()

    def pause(self, partition: int) -> None:
        if partition in self._open:
            self.paused.add(partition)
            self._consumer.pause(partition)

    def resume(self, partitions: set[int]) -> None:
        """Costly, as the client drops what it had fetched ahead."""
        self.paused -= partitions
        self._assign()

    def read(self, limit: int) -> list[Messages]:
        polled = self._consumer.poll(
            QUIET_SECONDS, limit, keys=self._keys, timestamps=self._timestamps
        )
        reached = {chunk.partition: chunk.offsets[-1] + 1 for chunk in polled}
        if not polled or self._ends is not None or self._timestamps:
            # A partition may end in a transaction marker or a gap, which no message reveals.
            reached = self._consumer.positions()
        if self._ends is not None:
            polled = [_before(chunk, self._ends[chunk.partition]) for chunk in polled]
            reached = {p: min(offset, self._ends[p]) for p, offset in reached.items()}
            for partition, offset in reached.items():
                if offset == self._ends[partition] and partition in self._open:
                    self._open.remove(partition)
                    self.paused.discard(partition)
                    self._consumer.pause(partition)
        self.offsets.update(reached)
        return [chunk for chunk in polled if chunk.offsets]

    def _assign(self) -> None:
        if reading := self._open - self.paused:
            self._consumer.assign({p: self.offsets[p] for p in sorted(reading)})


def _before(chunk: Messages, end: int) -> Messages:
    if chunk.offsets[-1] < end:
        return chunk
    count = bisect_left(chunk.offsets, end)
    return Messages(
        chunk.partition,
        chunk.offsets[:count],
        chunk.values[:count],
        chunk.keys and chunk.keys[:count],
        chunk.timestamps and chunk.timestamps[:count],
    )
