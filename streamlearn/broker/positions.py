"""A saved place in a topic, and the reasons why reading cannot go on from it."""

from dataclasses import dataclass
from typing import Self

from streamlearn.broker.client import Offsets, TopicInfo
from streamlearn.broker.cluster import Cluster
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Json


class CannotResume(StreamlearnError):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"{cause} To carry the model on, use --init-from CHECKPOINT with a new --checkpoint; "
            "to start over, use --fresh."
        )


@dataclass(frozen=True)
class TopicPosition:
    topic: str
    topic_id: str | None
    offsets: Offsets

    @classmethod
    def from_json(cls, saved: Json, topic: str) -> Self:
        if saved.get("topic") != topic:
            other = f"topic {saved['topic']}" if "topic" in saved else "a file"
            raise CannotResume(f"The checkpoint was learned from {other}, not from topic {topic}.")
        offsets = {int(partition): offset for partition, offset in saved["offsets"].items()}
        return cls(topic, saved["topic_id"], offsets)

    def to_json(self) -> Json:
        offsets = {str(partition): offset for partition, offset in sorted(self.offsets.items())}
        return {"topic": self.topic, "topic_id": self.topic_id, "offsets": offsets}

    def check_same_topic(self, found: TopicInfo | None) -> TopicInfo:
        if found is None:
            raise CannotResume(f"Topic {self.topic} was deleted.")
        other_id = self.topic_id and found.id and found.id != self.topic_id
        if other_id or any(partition >= found.partitions for partition in self.offsets):
            raise CannotResume(
                f"Topic {self.topic} was deleted and recreated, or this is another cluster, "
                "so the offsets read so far mean nothing in it."
            )
        return found

    def check(self, cluster: Cluster) -> None:
        """Raise unless the next message of every partition is still there, or yet to come."""
        partitions = self.check_same_topic(cluster.find_topic(self.topic)).partitions
        firsts = cluster.offsets(self.topic, partitions, "first")
        ends = cluster.offsets(self.topic, partitions, "end")
        for partition, offset in sorted(self.offsets.items()):
            where = f"partition {partition} of topic {self.topic}"
            if offset < firsts[partition]:
                raise CannotResume(
                    f"Retention or a deletion has removed offsets {offset} to "
                    f"{firsts[partition] - 1} from {where} before they were learned."
                )
            if offset > ends[partition]:
                raise CannotResume(
                    f"The position, offset {offset}, is past the end of {where}, offset "
                    f"{ends[partition]}: the broker has lost messages that were already learned."
                )
