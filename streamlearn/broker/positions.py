"""A saved position in a topic, and the reasons why reading cannot go on from it."""

import logging
import time
import zlib
from typing import Self

import msgspec

from streamlearn.broker.client import BrokerError, Fetched, Offsets, TopicInfo
from streamlearn.broker.cluster import METADATA_LAG_SECONDS, Cluster
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Json

log = logging.getLogger(__name__)

Start = str | int
"""`earliest`, `latest`, or a time in milliseconds."""


class CannotResume(StreamlearnError):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"{cause} To carry the model on, use --init-from CHECKPOINT with a new --checkpoint; "
            "to start over, use --fresh."
        )


class LastMessage(msgspec.Struct, frozen=True):
    """The last message read from a partition. If its offset holds another, the log has changed."""

    offset: int
    epoch: int
    """The leader epoch under which it was written, or -1."""
    checksum: int
    """The CRC-32 of its value, which tells a recreated topic where Kafka has no topic ids."""

    @classmethod
    def of(cls, chunk: Fetched) -> Self:
        return cls(chunk.offsets[-1], chunk.epoch, zlib.crc32(chunk.values[-1] or b""))


class TopicPosition(msgspec.Struct, frozen=True, omit_defaults=True):
    topic: str
    topic_id: str | None
    offsets: Offsets
    last: dict[int, LastMessage] = {}
    labels: "TopicPosition | None" = None
    """In the topic of late labels, if there is one."""

    @classmethod
    def from_json(cls, saved: Json, topic: str) -> Self:
        if saved.get("topic") != topic:
            other = f"topic {saved['topic']}" if "topic" in saved else "a file"
            raise CannotResume(f"The checkpoint was learned from {other}, not from topic {topic}.")
        return msgspec.convert(saved, cls, str_keys=True)

    @classmethod
    def at_start(
        cls, cluster: Cluster, topic: str, start: Start, labels: str | None = None
    ) -> Self:
        found = cluster.require_topic(topic)
        offsets = cluster.offsets(topic, "first" if start == "earliest" else "stable")
        if isinstance(start, int):
            timed = cluster.offsets(topic, start)
            offsets |= {partition: offset for partition, offset in timed.items() if offset >= 0}
        in_labels = cls.at_start(cluster, labels, start) if labels else None
        return cls(topic, found.id, offsets, labels=in_labels)

    def to_json(self) -> Json:
        saved: Json = msgspec.to_builtins(self, str_keys=True, order="deterministic")
        return saved

    def only(self, partition: int) -> Self:
        last = {partition: self.last[partition]} if partition in self.last else {}
        return msgspec.structs.replace(
            self, offsets={partition: self.offsets[partition]}, last=last
        )

    def check_labels_topic(self, wanted: str | None) -> None:
        if (made := self.labels.topic if self.labels else None) != wanted:
            how = f"with --labels-topic {made}" if made else "without --labels-topic"
            raise CannotResume(f"The model was learned {how}, so that option must stay the same.")

    def check_same_topic(self, found: TopicInfo | None) -> TopicInfo:
        if found is None:
            raise CannotResume(f"Topic {self.topic} was deleted.")
        shrunk = max(self.offsets, default=0) >= found.partitions
        if found.id != self.topic_id if self.topic_id and found.id else shrunk:
            raise CannotResume(
                f"Topic {self.topic} was deleted and recreated, or this is another cluster, "
                "so the offsets read so far mean nothing in it."
            )
        return found

    def check(self, cluster: Cluster) -> Offsets:
        """Raise unless the next message of each online partition is still there, or yet to come.

        Returns the first offsets that those partitions hold.
        """
        self.check_same_topic(cluster.find_topic(self.topic))
        firsts = cluster.offsets(self.topic, "first", online_only=True)
        ends = cluster.offsets(self.topic, "end", online_only=True)
        if any(offset > ends.get(p, offset) for p, offset in self.offsets.items()):
            time.sleep(METADATA_LAG_SECONDS)  # a former leader may have answered
            ends = cluster.offsets(self.topic, "end", online_only=True)
        for partition, offset in sorted(self.offsets.items()):
            where = f"partition {partition} of topic {self.topic}"
            if offset < firsts.get(partition, offset):
                raise CannotResume(
                    f"Retention or a deletion has removed offsets {offset} to "
                    f"{firsts[partition] - 1} from {where} before they were learned."
                )
            if offset > ends.get(partition, offset):
                raise CannotResume(
                    f"The position, offset {offset}, is past the end of {where}, offset "
                    f"{ends[partition]}: the broker has lost messages that were already learned."
                )
        return firsts


def refuse_lost_checkpoint(cluster: Cluster, topic: str, group: str, fresh: bool) -> None:
    """For a run with no checkpoint: raise if an earlier one committed offsets, unless `fresh`."""
    try:
        # Asked even if `fresh`: a new cluster takes a moment to set up for its first group.
        committed = cluster.committed(group, topic)
    except BrokerError as error:
        log.warning("%s Without a --commit-group, a lost checkpoint goes unnoticed.", error)
        return
    if committed and not fresh:
        raise CannotResume(
            f"The checkpoint is missing, yet an earlier run saved one: Kafka holds its offsets "
            f"in topic {topic} under group {group}. Put the file back if you can."
        )
