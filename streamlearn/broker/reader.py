"""Fetching a topic's partitions from given positions: each message once, or an error."""

import dataclasses
import logging
import math
import time
from bisect import bisect_left
from collections.abc import Collection

import msgspec

from streamlearn.broker.client import (
    JOIN_SECONDS,
    BrokerError,
    Consumer,
    Fetched,
    OffsetOutOfRange,
    Offsets,
    Rebalance,
    Retriable,
    Role,
)
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.positions import CannotResume, LastMessage, TopicPosition
from streamlearn.errors import StreamlearnError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0
"""How long a consumer may fail to bring a message that is known to exist."""
_MAX_PATIENCE_SECONDS = 80.0
_MAX_JOIN_SECONDS = 300.0
_MAX_REFUSALS = 10


class Reader:
    """Reads nothing until `seek`. With `member`, it joins `group` and may seek what it owns.

    Each partition is fetched from the last message already read, to see that it is still there.
    The consumer is replaced after an outage of the whole cluster, and when it gets nowhere: with
    messages that are waiting, or with joining its group.
    """

    def __init__(
        self, cluster: Cluster, topic: str, group: str, *, member: bool = False, keys: bool = False
    ) -> None:
        self._cluster, self._topic = cluster, topic
        self._role = Role(topic, group, member, keys)
        self._rebalance: Rebalance | None = None
        self._patience = PATIENCE_SECONDS
        self._join_patience, self._refusals = JOIN_SECONDS, 0
        self._checked_epochs: dict[int, int] = {}
        self._first_ends: Offsets = {}
        self._unsettled_since = time.monotonic() if member else math.inf
        self._consumer = self._open()
        self.position, self.paused = TopicPosition(topic, None, {}), set[int]()
        self.seek(self.position)

    def seek(self, position: TopicPosition, paused: Collection[int] = ()) -> None:
        """Read just these partitions. Costly, as the client drops what it had fetched ahead."""
        paused = set(paused)
        if not self._role.member:  # a rebalance has stopped a member's
            for partition in self.position.offsets.keys() - (position.offsets.keys() - paused):
                self.pause(partition)
        self.position = msgspec.structs.replace(
            position, offsets=dict(position.offsets), last=dict(position.last)
        )
        """Just after what has been fetched. It changes in place."""
        self.paused = paused
        self._waited: dict[int, float] = {}
        self._assign()

    def pause(self, partition: int) -> None:
        if partition not in self.paused:
            self.paused.add(partition)
            self._consumer.pause(partition)

    def take_rebalance(self) -> Rebalance | None:
        """The outcome of the rebalances since the last call. After one, `seek` again."""
        taken, self._rebalance = self._rebalance, None
        return taken

    @property
    def shut_out(self) -> bool:
        """Whether this member has been outside its group for longer than a join takes."""
        return time.monotonic() - self._unsettled_since > JOIN_SECONDS

    def commit(self, offsets: Offsets) -> None:
        self._consumer.commit(offsets)

    def fetch(self, seconds: float, limit: int, ends: Offsets, timestamps: bool) -> list[Fetched]:
        """Up to `limit` new messages. `ends` are those of the partitions that can be read now."""
        try:
            if self._outages != self._cluster.outages:
                raise Retriable("the cluster was down")
            if self.shut_out and time.monotonic() - self._opened_at > self._join_patience:
                # A join can get lost, and a client may know only brokers that have gone. But
                # the group may just be slow, and each new join would make it slower.
                self._join_patience = min(2 * self._join_patience, _MAX_JOIN_SECONDS)
                raise Retriable("the group does not settle")
            if max(self._waited.values(), default=0) > self._patience:
                # The link may just be slow.
                self._patience = min(2 * self._patience, _MAX_PATIENCE_SECONDS)
                raise Retriable("messages are waiting, and none arrives")
            return self._fetch(seconds, limit, ends, timestamps)
        except Retriable as error:
            self._reconnect(error)
        except OffsetOutOfRange as error:
            self._read_again(error)
        except BrokerError as error:
            raise StreamlearnError(f"Cannot read topic {self._topic}: {error}") from error
        return []

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, seconds: float, limit: int, ends: Offsets, timestamps: bool) -> list[Fetched]:
        began, offsets = time.monotonic(), self.position.offsets
        self._first_ends = ends | self._first_ends
        polled = self._consumer.poll(seconds, limit, timestamps)
        if self._rebalance:
            return []
        behind = {p for p in offsets.keys() - self.paused if offsets[p] < ends.get(p, 0)}
        if ends and not behind:
            self._patience = PATIENCE_SECONDS
        chunks: list[Fetched] = []
        for chunk in polled:
            if self._has_new_leader(chunk):
                self._assign()
                return chunks
            chunks += self._accept(chunk)
            behind.discard(chunk.partition)
        for partition in behind:  # it may end in a marker or a gap, which no message reveals
            offsets[partition] = max(offsets[partition], self._consumer.position(partition))
        # A partition waits its turn for as long as the client has enough of the others at hand.
        full = sum(len(chunk.values) for chunk in polled) >= limit
        waited = 0 if full else time.monotonic() - began
        self._waited = {p: self._waited.get(p, 0) + waited for p in behind}
        return chunks

    def _has_new_leader(self, chunk: Fetched) -> bool:
        """True once for each election while we read. An idle client can miss what it cut off."""
        partition, last = chunk.partition, self.position.last.get(chunk.partition)
        if not last or chunk.epoch in (last.epoch, self._checked_epochs.get(partition)):
            return False
        self._checked_epochs[partition] = chunk.epoch
        return chunk.offsets[-1] >= self._first_ends.get(partition, 0)

    def _accept(self, chunk: Fetched) -> list[Fetched]:
        """Check what was read before, and move the position past the rest, which is returned."""
        partition, position = chunk.partition, self.position
        if old := bisect_left(chunk.offsets, position.offsets[partition]):
            last, found = position.last.get(partition), LastMessage.of(chunk.part(slice(old)))
            if last and found.offset >= last.offset and found != last:
                raise CannotResume(
                    f"Offset {found.offset} in partition {partition} of topic {self._topic} no "
                    "longer holds the message that was read there: an unclean leader election "
                    "has cut the log, or the topic was recreated."
                )
            if old == len(chunk.offsets):
                return []
            chunk = chunk.part(slice(old, None))
        position.offsets[partition], self._refusals = chunk.offsets[-1] + 1, 0
        position.last[partition] = LastMessage.of(chunk)
        return [chunk]

    def _read_again(self, error: OffsetOutOfRange) -> None:
        """Let the last messages decide: librdkafka also reports cuts that never were."""
        firsts, last = self.position.check(self._cluster), self.position.last
        self._refusals += 1
        if self._refusals > _MAX_REFUSALS:
            raise CannotResume(
                f"Topic {self._topic} no longer holds the position being read ({error})."
            ) from error
        for partition in [p for p in last if last[p].offset < firsts.get(p, 0)]:
            del last[partition]  # retention has taken it, but nothing unread
        self._assign()

    def _assign(self) -> None:
        starts = self.position.offsets | {p: last.offset for p, last in self.position.last.items()}
        if (reading := starts.keys() - self.paused) and not self._rebalance:
            self._consumer.assign({partition: starts[partition] for partition in sorted(reading)})

    def _open(self) -> Consumer:
        cluster, options = self._cluster, (self._role, 2 * self._patience)
        consumer = cluster.patiently(
            f"read topic {self._topic}",
            lambda: cluster.client.Consumer(cluster.connection, cluster.servers(), *options),
        )
        self._outages, self._opened_at = cluster.outages, time.monotonic()
        if self._role.member:
            consumer.join(self._on_rebalance, cluster.stopping)
        return consumer

    def _reconnect(self, cause: Retriable) -> None:
        log.info("Connecting anew to read topic %s: %s.", self._topic, cause)
        old, self._consumer = self._consumer, self._open()
        old.close()
        self._waited = {}
        if self._role.member:
            self._on_rebalance(Rebalance())
        else:
            self._assign()

    def _on_rebalance(self, rebalance: Rebalance) -> None:
        """May run in the client's thread, while ours waits in `poll`."""
        self._unsettled_since = min(self._unsettled_since, time.monotonic())
        if rebalance.settled:
            self._unsettled_since, self._join_patience = math.inf, JOIN_SECONDS
        lost_earlier = self._rebalance is not None and self._rebalance.lost
        self._rebalance = dataclasses.replace(rebalance, lost=rebalance.lost or lost_earlier)
