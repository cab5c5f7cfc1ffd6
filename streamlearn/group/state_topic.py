"""A group's compacted topic: the origin, and the latest snapshot of each partition.

All go to the topic's first partition, so that every reader sees them in the same order.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from streamlearn.broker.client import BrokerError, Offsets
from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.broker.outbox import Outbox
from streamlearn.broker.positions import CannotResume, TopicPosition
from streamlearn.broker.reader import Reader
from streamlearn.broker.settings import check_topic_name
from streamlearn.checkpoint.encoding import Unreadable
from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.group import parts
from streamlearn.group.mix import ORIGIN
from streamlearn.group.snapshot import Snapshot

log = logging.getLogger(__name__)

COMPACTED = {"cleanup.policy": "compact"}
SHORT_SEGMENTS = {"segment.bytes": str(64 * 1024 * 1024)}
"""The open segment is never compacted, and a starting worker reads all of it."""
_KEY = re.compile(rb"(?P<partition>\d{1,9})|origin(-(?P<generation>\d{1,9}))?")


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
    """Keeps `snapshots`: the origin that stands, and each partition's latest made under it.

    A group that is founded again gets an origin of the next generation. Of the highest generation,
    the first origin in the topic stands.
    """

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.group, self.name = group, state_topic_of(group)
        self.snapshots: dict[int, Snapshot] = {}
        self.faults: dict[int, Unreadable] = {}
        """Why a partition's latest message is no snapshot."""
        self.generation = -1
        self._cluster = cluster
        self._origin_message = b""
        self._assembler = parts.Assembler()
        self._latest: dict[int, Snapshot] = {}
        start = TopicPosition.at_start(cluster, self.name, "earliest")
        self._reader = Reader(cluster, self.name, group, keys=True)
        self._reader.seek(TopicPosition(self.name, start.topic_id, {0: start.offsets[0]}))

    @property
    def offset(self) -> int:
        return self._reader.position.offsets[0]

    def catch_up(self) -> None:
        """Read all that was written before now, waiting for any open transaction to end."""
        self._read_to_end()
        if self.faults:  # a newer snapshot may have replaced it while we read
            self._read_to_end()

    def _read_to_end(self) -> None:
        self._check_same_topic()
        end = self._cluster.offsets(self.name, "end")[0]
        log.debug("Reading the state in %s up to offset %d.", self.name, end)
        while (before := self.offset) < end:
            if self._cluster.stopping():
                raise Interrupted
            self.poll(0.1, {0: end})
            if self.offset == before:
                self._check_same_topic()

    def poll(self, seconds: float, ends: Offsets | None = None) -> set[int]:
        """Read what comes within `seconds`. Returns the partitions that have new snapshots."""
        try:
            chunks = self._reader.fetch(seconds, 500, ends or {}, timestamps=True)
        except CannotResume as error:
            raise CannotGoOn(f"Cannot read the group's state. {error.cause}") from error
        latest: dict[int, bytes | None] = {}
        for chunk in chunks:
            messages = zip(chunk.keys or (), chunk.values, chunk.timestamps or (), strict=True)
            for key, message, stamp in messages:
                if not key or self._assembler.take_part(key, message, stamp):
                    continue
                match, value = _KEY.fullmatch(key), self._assembler.whole(key, message)
                if match and match["partition"]:
                    latest[int(match["partition"])] = value
                elif match:
                    generation = int(match["generation"] or 0)
                    if generation > self.generation and self._unpack(ORIGIN, value):
                        self.generation, self._origin_message = generation, message or b""
        for partition, value in latest.items():
            self._unpack(partition, value)
        if chunks:
            self.snapshots.clear()
            for partition, snapshot in self._latest.items():
                wanted = self._latest.get(ORIGIN, snapshot).model_options
                if snapshot.model_options == wanted or not snapshot.model_options.conflicts(wanted):
                    self.snapshots[partition] = snapshot
        return set(latest)

    def close(self) -> None:
        self._reader.close()

    def _check_same_topic(self) -> None:
        found = self._cluster.find_topic(self.name)
        if found is None or found.id != self._reader.position.topic_id:
            raise CannotGoOn(f"Topic {self.name}, which held the group's model, was deleted.")

    def _unpack(self, partition: int, value: bytes | None) -> bool:
        what = "The origin" if partition == ORIGIN else f"The snapshot of partition {partition}"
        try:
            self._latest[partition] = Snapshot.unpack(value, f"{what} in topic {self.name}")
            self.faults.pop(partition, None)
        except Unreadable as fault:
            self.faults[partition] = fault
            self._latest.pop(partition, None)
        return partition in self._latest


class StateTopic(StateReader):
    """For the workers that learn from `topic`, which also write. A new group's is created."""

    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        name, replicas = state_topic_of(group), cluster.require_topic(topic).replicas
        self.topic = topic
        if cluster.committed(group, topic) and cluster.find_topic(name) is None:
            raise _lost(group, f"there is no topic {name}")
        try:
            cluster.ensure_topic(name, 1, replicas, COMPACTED | SHORT_SEGMENTS)
        except BrokerError:  # MSK Serverless lets nobody set the size of segments
            cluster.ensure_topic(name, 1, replicas, COMPACTED)
        if (policy := cluster.topic_config(name)["cleanup.policy"]) != "compact":
            raise StreamlearnError(
                f"Topic {name} has cleanup.policy={policy}, under which retention would delete "
                "the group's model. Set cleanup.policy=compact."
            )
        with ExitStack() as on_failure:
            self._outbox = Outbox(cluster, [name])
            on_failure.callback(self._outbox.close)
            super().__init__(cluster, group)
            on_failure.pop_all()
        self._room = self._outbox.room - parts.KEY_BYTES

    def restore(self) -> None:
        """`catch_up`, and raise unless every snapshot that should exist does."""
        committed = self._cluster.committed(self.group, self.topic)  # a commit follows its snapshot
        self.catch_up()
        for fault in self.faults.values():
            raise CannotGoOn(str(fault))
        if self.offset and ORIGIN not in self.snapshots:
            raise CannotGoOn(f"Topic {self.name} has lost its first messages, or is not a group's.")
        if missing := committed.keys() - self._latest.keys():
            raise _lost(
                self.group, f"topic {self.name} has no snapshot of partition {min(missing)}"
            )

    def publish(self, packed: Mapping[int, bytes]) -> None:
        """Write the snapshots of these partitions, and return once all are acknowledged."""
        messages: dict[bytes, bytes | None] = {}
        for partition, value in packed.items():
            key = b"%d" % partition
            messages |= dict.fromkeys(self._assembler.unused(key))
            messages |= parts.split(key, value, self._room)
        self._write(messages)
        if len(messages) > len(packed):  # or reading might never keep up with writing
            with suppress(Interrupted):
                self.catch_up()

    def publish_origin(self, packed: bytes) -> None:
        """Offer the next generation's origin. Another worker's may come first, and then stands."""
        generation = self.generation + 1
        key = b"origin-%d" % generation if generation else b"origin"
        messages = parts.split(key, packed, self._room)
        self._write(messages)
        self.restore()
        if self.generation == generation and self._origin_message != messages[key]:
            self._write({key: self._origin_message})  # compaction keeps the last

    def close(self) -> None:
        self._outbox.close()
        super().close()

    def _write(self, messages: Mapping[bytes, bytes | None]) -> None:
        self._outbox.send(self.name, list(messages.values()), list(messages), partition=0)
        self._outbox.flush()


def _lost(group: str, what: str) -> CannotGoOn:
    return CannotGoOn(
        f"Group {group} has committed offsets, but {what}: its state was lost, or another "
        "application uses this name."
    )
