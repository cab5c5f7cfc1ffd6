"""A group's compacted topic: the origin, and the latest snapshot of each partition.

All go to the topic's first partition, so that every reader sees them in the same order.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack

from streamlearn.broker.client import BrokerError, TopicInfo
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.outbox import Outbox
from streamlearn.broker.settings import check_topic_name
from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.group.blend import ORIGIN
from streamlearn.group.snapshot import Snapshot
from streamlearn.run.checkpoint import Unreadable

log = logging.getLogger(__name__)

CONFIG = {
    "cleanup.policy": "compact",
    # The open segment is never compacted, and a starting worker reads all of it.
    "segment.bytes": str(64 * 1024 * 1024),
}
MOST_MESSAGE_BYTES = 8 * 1024 * 1024
_KEY_BYTES = 32
_POLLED = 500
_WAIT_SECONDS = 0.1


class Interrupted(Exception):
    """The process was asked to stop before the state had been read to its end."""


class CannotGoOn(StreamlearnError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Start again under a new --group; to carry the model on, give it --init-from "
            "a file saved with `streamlearn inspect --group NAME --save PATH`."
        )


def state_topic_of(group: str) -> str:
    name = f"streamlearn-{group}-state"
    try:
        check_topic_name(group)
        check_topic_name(name)
    except WrongCall:
        raise WrongCall(
            f"--group {quoted(group)} cannot be part of a topic's name. "
            "Use up to 231 letters, digits, '.', '_' and '-'."
        ) from None
    return name


class StateReader:
    """Keeps `snapshots` as compaction would leave them, except that the first origin stands."""

    def __init__(self, cluster: Cluster, name: str, stopping: Callable[[], bool]) -> None:
        self.name = name
        self.snapshots: dict[int, Snapshot] = {}
        self.faults: dict[int, Unreadable] = {}
        """Why a partition's latest message is no snapshot."""
        self.packed_origin: bytes | None = None
        self._cluster, self._stopping = cluster, stopping
        self._id = cluster.require_topic(name).id
        self.offset = cluster.offsets(name, 1, "first")[0]
        self._consumer = cluster.consumer(name)
        self._consumer.assign({0: self.offset})

    def catch_up(self) -> None:
        """Read all that was written before now, waiting for any open transaction to end."""
        self.check_same_topic(self._cluster.find_topic(self.name))
        end = self._cluster.offsets(self.name, 1, "end")[0]
        log.debug("Reading the state in %s up to offset %d.", self.name, end)
        while self.offset < end:
            if self._stopping():
                raise Interrupted
            before = self.offset
            self.poll(_WAIT_SECONDS)
            if self.offset == before:
                # The topic may end in a transaction marker or a gap.
                self.offset = self._consumer.positions()[0]
                self.check_same_topic(self._cluster.find_topic(self.name))

    def poll(self, seconds: float) -> set[int]:
        """The partitions whose snapshots have changed."""
        try:
            chunks = self._consumer.poll(seconds, _POLLED, keys=True)
        except BrokerError as error:
            raise CannotGoOn(f"Cannot read the group's state in {self.name} ({error}).") from error
        latest: dict[int, bytes | None] = {}
        for chunk in chunks:
            self.offset = chunk.offsets[-1] + 1
            for key, value in zip(chunk.keys or (), chunk.values, strict=True):
                partition = _partition_of(key)
                if partition == ORIGIN and ORIGIN not in self.snapshots:
                    self.packed_origin = value
                    self._keep(ORIGIN, value)
                elif partition is not None and partition != ORIGIN:
                    latest[partition] = value
        for partition, value in latest.items():
            self._keep(partition, value)
        return set(latest)

    def check_same_topic(self, found: TopicInfo | None) -> None:
        if found is None or found.id != self._id:
            raise CannotGoOn(f"Topic {self.name}, which held the group's model, was deleted.")

    def check_whole(self) -> None:
        for fault in self.faults.values():
            raise CannotGoOn(str(fault))
        if self.offset and ORIGIN not in self.snapshots:
            raise CannotGoOn(f"Topic {self.name} has lost its first messages, or is not a group's.")

    def close(self) -> None:
        self._consumer.close()

    def _keep(self, partition: int, value: bytes | None) -> None:
        what = "The origin" if partition == ORIGIN else f"The snapshot of partition {partition}"
        try:
            self.snapshots[partition] = Snapshot.unpack(value, f"{what} in topic {self.name}")
            self.faults.pop(partition, None)
        except Unreadable as fault:
            self.faults[partition] = fault
            self.snapshots.pop(partition, None)


class StateTopic(StateReader):
    """For workers, which also write. The topic is created if it is missing."""

    def __init__(self, cluster: Cluster, name: str, stopping: Callable[[], bool]) -> None:
        cluster.ensure_topic(name, 1, CONFIG)
        if (policy := cluster.topic_config(name)["cleanup.policy"]) != "compact":
            raise StreamlearnError(
                f"Topic {name} has cleanup.policy={policy}, under which retention would delete "
                "the group's model. Set cleanup.policy=compact."
            )
        with ExitStack() as on_failure:
            self._outbox = Outbox(cluster, [name], stopping, most_bytes=MOST_MESSAGE_BYTES)
            on_failure.callback(self._outbox.close)
            super().__init__(cluster, name, stopping)
            on_failure.pop_all()
        self.room = self._outbox.room - _KEY_BYTES

    def publish(self, packed: Mapping[int, bytes]) -> None:
        """Returns once all are acknowledged."""
        keys = [b"origin" if partition == ORIGIN else b"%d" % partition for partition in packed]
        self._outbox.send(self.name, list(packed.values()), keys, partition=0)
        self._outbox.flush()

    def close(self) -> None:
        self._outbox.close()
        super().close()


def _partition_of(key: bytes | None) -> int | None:
    if key == b"origin":
        return ORIGIN
    return int(key) if key and key.isdigit() and len(key) < 10 else None
