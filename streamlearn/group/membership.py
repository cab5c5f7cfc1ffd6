"""A worker's dealings with the input topic: which partitions it owns, and their messages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from streamlearn.broker.client import BrokerError, OffsetOutOfRange, Offsets, Rebalance
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.positions import CannotResume, TopicPosition
from streamlearn.broker.reader import Reader
from streamlearn.broker.source import BIG_CHUNK
from streamlearn.broker.watcher import Sighting, Watcher
from streamlearn.errors import StreamlearnError
from streamlearn.group.backlog import Backlog
from streamlearn.group.state_topic import CannotGoOn
from streamlearn.stream import Messages

_BURST = 500


@contextmanager
def _in_a_group() -> Iterator[None]:
    """A lone daemon's remedies do not apply."""
    try:
        yield
    except CannotResume as error:
        raise CannotGoOn(error.cause) from error


class Membership:
    """`origin` says where the group's partitions begin."""

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        origin: TopicPosition,
        stopping: Callable[[], bool],
        *,
        until_end: bool,
        with_keys: bool,
    ) -> None:
        self.origin = origin
        self._burst_ends: Offsets = {}
        self._cluster, self._with_keys = cluster, with_keys
        with _in_a_group():
            found = origin.check_same_topic(cluster.find_topic(origin.topic))
        sighting = Sighting(found, cluster.offsets(origin.topic, found.partitions, "stable"))
        self.ends = sighting.ends if until_end else None
        """Where to stop, if anywhere."""
        with ExitStack() as opened:
            watcher = Watcher(Cluster(cluster.connection), origin.topic, sighting)
            self._watcher = opened.enter_context(closing(watcher))
            member = cluster.member(origin.topic, group, stopping)
            self._member = opened.enter_context(closing(member))
            self._opened = opened.pop_all()
        self.read_from({})

    @property
    def partitions(self) -> int:
        return len(self._watcher.sighting.ends)

    @property
    def busy(self) -> bool:
        """Whether there are messages at hand."""
        return bool(self._backlog)

    @property
    def finished(self) -> bool:
        return self.ends is not None and self._reader.finished and not self.busy

    def check(self, offsets: Offsets) -> None:
        """Raise unless reading can go on from these."""
        with _in_a_group():
            replace(self.origin, offsets=offsets).check(self._cluster)

    def read_from(self, offsets: Offsets) -> None:
        ends = self.ends and {partition: self.ends.get(partition, 0) for partition in offsets}
        self._reader = Reader(self._member, offsets, ends, keys=self._with_keys)
        self._backlog = Backlog()

    def fetch(self, stride: int) -> Rebalance | None:
        """Fetch what the next `deal` needs. After a rebalance, nothing is read until told again."""
        with _in_a_group():
            self.origin.check_same_topic(self._watcher.sighting.topic)
        while not self.busy or self._backlog.lacks(stride, self._unfetched()):
            chunks = self._read()
            if rebalance := self._member.take_rebalance():
                self.read_from({})
                return rebalance
            if not chunks:
                break
            self._backlog.add(chunks)
            self._measure_burst(chunks)
        return None

    def deal(self, stride: int) -> list[Messages]:
        return self._backlog.deal(stride, self._unfetched())

    def drained(self) -> Offsets:
        """Where the partitions with nothing at hand stand, past any marker or gap."""
        held = self._backlog.partitions
        return {p: offset for p, offset in self._reader.offsets.items() if p not in held}

    def lag(self, offsets: Offsets) -> Offsets:
        return {p: max(self._end(p) - offset, 0) for p, offset in offsets.items()}

    @property
    def reachable(self) -> bool:
        return self._watcher.reachable

    def commit(self, offsets: Offsets) -> None:
        self._member.commit(offsets)

    def close(self) -> None:
        self._opened.close()

    def _end(self, partition: int) -> int:
        ends = self.ends or self._watcher.sighting.ends
        return max(ends.get(partition, 0), self._burst_ends.get(partition, 0))

    def _measure_burst(self, chunks: list[Messages]) -> None:
        """It may be over before the watcher's next look, learned one partition after another."""
        if any(len(c.values) >= _BURST and c.offsets[-1] > self._end(c.partition) for c in chunks):
            with suppress(BrokerError):
                admin, partitions = self._cluster.admin, range(self.partitions)
                self._burst_ends = admin.offsets(self.origin.topic, partitions, "stable")

    def _unfetched(self) -> Offsets:
        return self.lag(self._reader.offsets)

    def _read(self) -> list[Messages]:
        topic = self.origin.topic
        try:
            return self._reader.read(BIG_CHUNK)
        except OffsetOutOfRange as error:
            self.check(self._reader.offsets)
            raise CannotGoOn(
                f"Topic {topic} no longer holds the position being read ({error})."
            ) from error
        except BrokerError as error:
            raise StreamlearnError(f"Cannot read topic {topic}: {error}") from error
