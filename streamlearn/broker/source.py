"""All partitions of a topic as a source. The checkpoint's position is the truth, not Kafka's."""

import logging
from contextlib import ExitStack
from typing import Literal

from streamlearn.broker.client import BrokerError, OffsetOutOfRange, Unreachable
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.level import LevelReader
from streamlearn.broker.positions import CannotResume, TopicPosition
from streamlearn.broker.reader import Reader
from streamlearn.broker.settings import Connection
from streamlearn.broker.watcher import Sighting, Watcher
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Json, Messages, Progress

log = logging.getLogger(__name__)

BIG_CHUNK = 10_000
SMALL_CHUNK = 500


class TopicSource:
    """A `Source` of `Messages`.

    `start` applies only when there is no `resume`. `commit_as` names the consumer group under
    which saved positions are committed; `fresh` disregards what was committed there before.
    `with_timestamps` also keeps the partitions level in time.
    """

    def __init__(
        self,
        connection: Connection,
        topic: str,
        *,
        commit_as: str | None = None,
        resume: Json | None = None,
        start: Literal["earliest", "latest"] = "earliest",
        until_end: bool = False,
        fresh: bool = False,
        with_keys: bool = False,
        with_timestamps: bool = False,
        small_chunks: bool = False,
    ) -> None:
        self._topic = topic
        self._until_end = until_end
        self._limit = SMALL_CHUNK if small_chunks else BIG_CHUNK
        saved = None if resume is None else TopicPosition.from_json(resume, topic)
        with ExitStack() as on_failure:
            self._cluster = cluster = on_failure.enter_context(Cluster(connection))
            found = cluster.require_topic(topic)
            self._topic_id = found.id
            if saved is not None:
                saved.check_same_topic(found)
                # Partitions added since the checkpoint began at 0.
                offsets = dict.fromkeys(range(found.partitions), 0) | saved.offsets
                TopicPosition(topic, found.id, offsets).check(cluster)
            else:
                if commit_as is not None:
                    self._refuse_lost_checkpoint(commit_as, fresh)
                edge: Literal["first", "stable"] = "first" if start == "earliest" else "stable"
                offsets = cluster.offsets(topic, found.partitions, edge)
            self._checked = Sighting(found, cluster.offsets(topic, found.partitions, "stable"))
            self._consumer = cluster.consumer(topic)
            on_failure.callback(self._consumer.close)
            self._at_start = self._checked
            ends = self._checked.ends if until_end else None
            reader = Reader(
                self._consumer, offsets, ends, keys=with_keys, timestamps=with_timestamps
            )
            self._reader = LevelReader(reader, self._ends) if with_timestamps else reader
            self._watcher = Watcher(cluster, topic, self._checked, commit_as)
            on_failure.pop_all()

    def read(self) -> list[Messages] | None:
        if self._reader.finished:
            return None
        self._follow_topic()
        try:
            return self._reader.read(self._limit)
        except OffsetOutOfRange as error:
            self._position().check(self._cluster)
            raise CannotResume(
                f"Topic {self._topic} no longer holds the position being read ({error})."
            ) from error
        except BrokerError as error:
            raise StreamlearnError(f"Cannot read topic {self._topic}: {error}") from error

    def position(self) -> Json:
        return self._position().to_json()

    def saved(self) -> None:
        self._watcher.commit(dict(self._reader.offsets))

    def progress(self) -> Progress:
        offsets, ends = self._reader.offsets, self._watcher.sighting.ends
        lag = sum(max(0, end - offsets.get(partition, 0)) for partition, end in ends.items())
        return Progress(lag=lag, reachable=self._watcher.reachable)

    def close(self) -> None:
        self._watcher.close()
        self._consumer.close()

    def _ends(self) -> Sighting:
        return self._at_start if self._until_end else self._checked

    def _position(self) -> TopicPosition:
        return TopicPosition(self._topic, self._topic_id, self._reader.offsets)

    def _follow_topic(self) -> None:
        """Act on the watcher's latest sighting, which may show another topic or more partitions."""
        sighting = self._watcher.sighting
        if sighting is self._checked:
            return
        same_id = TopicPosition(self._topic, self._topic_id, {})
        partitions = same_id.check_same_topic(sighting.topic).partitions
        self._checked = sighting
        if partitions > len(self._reader.offsets) and not self._until_end:
            log.info("Topic %s now has %d partitions.", self._topic, partitions)
            self._reader.add(dict.fromkeys(range(len(self._reader.offsets), partitions), 0))

    def _refuse_lost_checkpoint(self, group: str, fresh: bool) -> None:
        """Asks even if `fresh`: a new cluster takes a moment to set up for its first group."""
        try:
            committed = self._cluster.ask(
                f"read the offsets of group {group}",
                lambda: self._cluster.admin.committed(group, self._topic),
            )
        except Unreachable:
            raise
        except BrokerError as error:
            log.warning("%s Until then a lost checkpoint goes unnoticed.", error)
            return
        if committed and not fresh:
            raise CannotResume(
                f"The checkpoint is missing, yet an earlier run saved one: Kafka holds its offsets "
                f"in topic {self._topic} under group {group}. Put the file back if you can."
            )
