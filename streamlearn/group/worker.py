"""One daemon of a group: it learns its partitions, publishes them, and mixes in the others."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import convert
from msgspec.structs import astuple, replace

from streamlearn.broker.client import Offsets, Rebalance
from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.broker.labelled import LabelledSource
from streamlearn.broker.positions import LastMessage, TopicPosition
from streamlearn.broker.source import SMALL_CHUNK, TopicSource
from streamlearn.checkpoint.run import SavedLastMessage, SavedTopicPosition
from streamlearn.errors import StreamlearnError
from streamlearn.group.founding import origin_position
from streamlearn.group.mix import ORIGIN
from streamlearn.group.partition import Partition
from streamlearn.group.report import group_learner, group_report
from streamlearn.group.state_topic import StateTopic
from streamlearn.group.team import Team
from streamlearn.run import models
from streamlearn.run.loop import Loop
from streamlearn.run.options import RunOptions, one_by_one
from streamlearn.run.session import next_report, report_event
from streamlearn.stream import Json, Progress, Sink

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 0.1
"""A moment for the previous owner's last snapshot to arrive, which saves repeating its work."""
LISTEN_SECONDS = 0.1
YOUNG_STRIDE = 2000
PARTNER_SECONDS = 0.1
"""While the model is young, how long a worker with a backlog waits for others that have one."""


class Worker:
    """The `Work` of one member. Its events, metrics and summary are of the whole group."""

    def __init__(
        self,
        cluster: Cluster,
        state: StateTopic,
        source: TopicSource | LabelledSource,
        run_options: RunOptions,
        sinks: Sequence[Sink],
        save_seconds: float,
    ) -> None:
        self._cluster, self._state, self._input = cluster, state, source
        self._source = source.records if isinstance(source, LabelledSource) else source
        self._labels = source.labels if isinstance(source, LabelledSource) else None
        self._origin, self._start = state.snapshots[ORIGIN], origin_position(state)
        self._run_options, self._sinks = run_options, sinks
        self._loop = Loop(sinks, cluster.stopping, save_seconds, run_options.live)
        self._team = Team([], self._state.snapshots, self._source.lag)
        self._listen_due = time.monotonic()
        slow = one_by_one(self._origin.model_options, run_options)
        self._most_at_once = min(run_options.every or 2**62, SMALL_CHUNK if slow else 2**62)
        self.rows = 0
        """Messages that this process has taken."""
        self._reported = self.records, 0
        self._checked_position(range(self._source.partitions))
        joining = "Joining group %s after %s records. Its model is in topic %s."
        log.info(joining, state.group, f"{self.records:,}", state.name)

    def run(self) -> None:
        """Until stopped, or until the whole group has saved its way to the source's ends."""
        ended = False
        with _saying_things_once():
            with suppress(Interrupted):
                ended = self._loop.run(self)
            self._save()
            sessions = [partition.session for partition in self._team.partitions.values()]
            if ended:
                for session in sessions:
                    session.mention_fields()
                if self.records or not self.report().get("late_labels", {}).get("waiting"):
                    self._loop.check_learned(sessions, self.records)
        self._loop.emit_summary(self.report(), sessions)

    @property
    def records(self) -> int:
        """Of the whole group."""
        own = self._team.partitions
        others = (s.state.tally.records for p, s in self._state.snapshots.items() if p not in own)
        return sum(others) + sum(partition.session.records for partition in own.values())

    def step(self) -> bool:
        if self._saved_to_the_ends():
            self._state.catch_up()  # a late snapshot may have set a partition back
            if self._saved_to_the_ends():
                return False
        team, source = self._team, self._source
        mix_due = self._learn(min(team.stride, self._most_at_once))
        sharing = len(team.partitions) < source.partitions
        if rebalance := source.reader.take_rebalance():
            self._rebalance(rebalance)
        elif (source.finished and (not self._labels or self._labels.finished)) or (
            mix_due and sharing
        ):
            self.save_changes()
            if team.stride < YOUNG_STRIDE and self._input.progress().lag:
                self._await_partners()
        elif (time.monotonic() >= self._listen_due and self._listen(0)) or mix_due:
            team.mix()
        if self.records >= next_report(self._reported[0], self._run_options.every):
            self.emit_news()
        return True

    def save_changes(self) -> bool:
        self._listen(0)
        self._team.mix()
        self._save()
        return True

    def emit_news(self) -> None:
        reported, self._reported = self._reported, (self.records, self.rows)
        if reported != self._reported:
            self._loop.emit(report_event(self.report()))

    def report(self) -> Json:
        return group_report(self._team.states()) | {"owned": sorted(self._team.partitions)}

    def weights(self) -> Json:
        model = models.build(self._origin.model_options)
        model.learner.load(group_learner(self._team.states()))
        return models.weights(model)

    def progress(self) -> Progress:
        return self._input.progress()

    def _save(self, commit: bool = True) -> None:
        """Outputs first, then snapshots, then offsets, so that a crash only repeats work.

        What counts as saved is what the topic holds. So a snapshot that a former owner has
        overwritten with an older one is published again.
        """
        own = self._team.partitions
        self._listen(0)
        saved = self._saved_position(own)
        if unsaved := [own[p] for p in own if _is_ahead(own[p], saved)]:
            self._loop.flush()
            self._state.publish({partition.number: partition.pack() for partition in unsaved})
        # Also those that have not moved: a commit can fail, and none is made in a rebalance.
        covered = own.keys() & {*self._state.snapshots, *(p.number for p in unsaved)}
        if commit and covered:
            self._source.reader.commit({p: own[p].offset for p in covered})

    def _learn(self, stride: int) -> bool:
        """Whether it is time to mix.

        The messages must not be a local of `step`: when a poll times out, kafka-python keeps its
        callers' frames in a cycle, until the next garbage collection.
        """
        chunks = self._input.read(stride) or ()
        mix_due = self._team.take(chunks)
        self.rows += sum(len(chunk.values) for chunk in chunks)
        position = self._input.topic_position()
        for number, partition in self._team.partitions.items():
            partition.offset = position.offsets[number]
            last = position.last.get(number)
            partition.last = SavedLastMessage(*astuple(last)) if last else None
            if position.labels:
                own = position.labels.only(number).to_json()
                partition.in_labels = convert(own, SavedTopicPosition, str_keys=True)
        return mix_due

    def _saved_to_the_ends(self) -> bool:
        if self._source.stop_at is None:
            return False
        saved = self._saved_position(self._source.stop_at)
        if self._labels and saved.labels and not self._labels.reached_by(saved.labels.offsets):
            return False
        return self._source.reached_by(saved.offsets)

    def _saved_offsets(self, partitions: Collection[int]) -> Offsets:
        snapshots, starts = self._state.snapshots, self._start.offsets
        # Partitions added since the group was founded begin at 0.
        return {
            p: snapshots[p].place.offset if p in snapshots else starts.get(p, 0) for p in partitions
        }

    def _saved_position(self, partitions: Collection[int]) -> TopicPosition:
        places = {p: s.place for p, s in self._state.snapshots.items() if p in partitions}
        last = {p: LastMessage(*astuple(at.last)) for p, at in places.items() if at.last}
        offsets = self._saved_offsets(partitions)
        labels = self._start.labels
        if labels:
            labels = replace(
                labels, offsets={p: labels.offsets.get(p, 0) for p in partitions}, last={}
            )
            for own in filter(None, (place.labels for place in places.values())):
                labels.offsets.update(own.offsets)
                labels.last.update({p: LastMessage(*astuple(it)) for p, it in own.last.items()})
        return replace(self._start, offsets=offsets, last=last, labels=labels)

    def _checked_position(self, partitions: Collection[int]) -> TopicPosition:
        position = self._saved_position(partitions)
        for in_topic in filter(None, (position, position.labels)):
            in_topic.check(self._cluster)
        return position

    def _seek(self, position: TopicPosition) -> None:
        self._source.seek(position)
        if self._labels and position.labels:
            self._labels.seek(position.labels)

    def _rebalance(self, rebalance: Rebalance) -> None:
        """Every partition goes through its snapshot, even one that stays with this worker."""
        if rebalance.lost:
            log.warning("This worker was silent for too long, so its partitions went to others.")
        else:
            self._save(commit=False)
        inherited = (rebalance.owned - self._team.partitions.keys()) & self._state.snapshots.keys()
        self._team = Team([], self._state.snapshots, self._source.lag)
        self._seek(self._saved_position(()))
        if not rebalance.owned:
            return
        if inherited:
            time.sleep(HANDOVER_SECONDS)
        self._state.restore()
        self._listen(0)
        position = self._checked_position(rebalance.owned)
        snapshots = self._state.snapshots
        partitions = [
            Partition(p, offset, snapshots.get(p, self._origin), self._run_options, self._sinks)
            for p, offset in sorted(position.offsets.items())
        ]
        self._team = Team(partitions, snapshots, self._source.lag)
        self._seek(position)
        log.info(
            "Now learning from partitions %s.", ", ".join(map(str, sorted(self._team.partitions)))
        )

    def _listen(self, seconds: float) -> set[int]:
        """Read the state topic. Returns the partitions of other workers that have news."""
        news = self._state.poll(seconds) - self._team.partitions.keys()
        if self._state.snapshots.get(ORIGIN) is not self._origin:
            raise StreamlearnError(
                f"Another worker has started group {self._state.group} over with other options, "
                "as it had learned nothing. Give the same options, or another --group."
            )
        self._listen_due = time.monotonic() + LISTEN_SECONDS
        return news

    def _await_partners(self) -> None:
        """A short backlog would otherwise be gone before anything was exchanged."""
        others = set(range(self._source.partitions)) - self._team.partitions.keys()
        lags = self._source.lag(self._saved_offsets(others))
        awaited = {partition for partition, lag in lags.items() if lag >= self._team.stride}
        deadline = time.monotonic() + PARTNER_SECONDS
        while awaited and (left := deadline - time.monotonic()) > 0:
            awaited -= self._listen(left)
        self._team.mix()


def _is_ahead(partition: Partition, saved: TopicPosition) -> bool:
    number, labels = partition.number, partition.in_labels
    if labels and saved.labels and labels.offsets[number] > saved.labels.offsets[number]:
        return True
    return partition.offset > saved.offsets[number]


@contextmanager
def _saying_things_once() -> Iterator[None]:
    """Each partition would repeat the same notices about the fields."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    loggers = [logging.getLogger(f"streamlearn.run.{name}") for name in ("session", "rejects")]
    for logger in loggers:
        logger.addFilter(is_new)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_new)
