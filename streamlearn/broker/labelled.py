"""A topic of records and a topic of their late labels, as one source."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from streamlearn.broker.client import Fetched
from streamlearn.broker.cluster import Interrupted
from streamlearn.broker.positions import TopicPosition
from streamlearn.broker.source import TopicSource
from streamlearn.errors import StreamlearnError
from streamlearn.records.batch import FIRST_LABELS_PARTITION
from streamlearn.stream import Json, Messages, Progress

_QUIET_SECONDS = 0.05


class LabelledSource:
    """Reads both topics in the order of their timestamps, and closes both.

    The labels' partitions are numbered from `FIRST_LABELS_PARTITION`. In a group, a worker reads
    the labels' partitions that have the numbers of its own, so the topics must be keyed alike.
    """

    def __init__(self, records: TopicSource, labels: TopicSource, in_group: bool) -> None:
        self.records, self.labels, self._in_group = records, labels, in_group
        if in_group and records.partitions != labels.partitions:
            raise self._unlike(f"has {labels.partitions} partitions, not {records.partitions}")

    def read(self, step: int | None = None) -> Sequence[Messages] | None:
        records, labels = sources = self.records, self.labels
        if records.finished and labels.finished and not self._in_group:
            return None
        first = not labels.topic_position().last
        if records.fetch_due or not any(chunks := self._take(step)):
            # Only one can be waited for: the records, unless they are held up by the labels.
            awaited = labels if labels.moment(step) < records.moment(step) else records
            with suppress(Interrupted):
                for source in sources:
                    source.fetch(_QUIET_SECONDS if source is awaited else 0)
            chunks = self._take(step)
        keyless = chunks[1] and not any(any(chunk.keys or ()) for chunk in chunks[1])
        if first and keyless and self._in_group and labels.partitions > 1:
            raise self._unlike("begins with messages that have no key")
        renumbered = (
            dataclasses.replace(chunk, partition=FIRST_LABELS_PARTITION + chunk.partition)
            for chunk in chunks[1]
        )
        return [*chunks[0], *renumbered]

    def topic_position(self) -> TopicPosition:
        return replace(self.records.topic_position(), labels=self.labels.topic_position())

    def position(self) -> Json:
        return self.topic_position().to_json()

    def saved(self, position: Json) -> None:
        self.records.saved(position)
        self.labels.saved(position["labels"])

    def progress(self) -> Progress:
        both = self.records.progress(), self.labels.progress()
        return Progress(
            lag=sum(it.lag or 0 for it in both),
            reachable=all(it.reachable for it in both),
            stalled=any(it.stalled for it in both),
            shut_out=any(it.shut_out for it in both),
        )

    def close(self) -> None:
        self.records.close()
        self.labels.close()

    def _take(self, step: int | None) -> tuple[list[Fetched], list[Fetched]]:
        records, labels = self.records.moment(step), self.labels.moment(step)
        taken = self.records.take(step, until=labels)
        # Records that wait for their schema must not be overtaken.
        return taken, [] if self.records.held_up else self.labels.take(step, until=records)

    def _unlike(self, how: str) -> StreamlearnError:
        return StreamlearnError(
            f"Topic {self.labels.topic_position().topic} {how}, so a record and its label may "
            "reach different workers. Key and partition both topics alike, or leave out --group."
        )
