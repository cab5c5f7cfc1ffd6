"""One daemon of a group: it learns its partitions, publishes them, and mixes in the others."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from streamlearn.broker.client import Offsets, Rebalance, Unreachable
from streamlearn.broker.source import SMALL_CHUNK
from streamlearn.errors import StreamlearnError
from streamlearn.group.blend import ORIGIN
from streamlearn.group.capacity import Capacity
from streamlearn.group.charter import Charter
from streamlearn.group.membership import Membership
from streamlearn.group.partition import Partition
from streamlearn.group.report import group_learner, group_report
from streamlearn.group.state_topic import Interrupted
from streamlearn.group.team import Team
from streamlearn.run import models
from streamlearn.run.options import Conduct, one_by_one
from streamlearn.run.runner import SAVING_SHARE
from streamlearn.stream import Json, Progress, Sink

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 0.1
"""A moment for the previous owner's last snapshot to arrive, which saves repeating its work."""
LISTEN_SECONDS = 0.1
YOUNG_STRIDE = 2000
PARTNER_SECONDS = 0.1
"""While the model is young, how long a worker with a backlog waits for others that have one."""


class Worker:
    def __init__(
        self,
        charter: Charter,
        membership: Membership,
        conduct: Conduct,
        sinks: Sequence[Sink],
        save_seconds: float,
    ) -> None:
        self._charter, self._state, self._membership = charter, charter.state, membership
        self._conduct, self._sinks, self._save_seconds = conduct, sinks, save_seconds
        self._team = Team([], self._state.snapshots, self._membership.lag)
        self._save_due = self._listen_due = time.monotonic()
        slow = one_by_one(charter.recipe, conduct)
        self._most_at_once = min(conduct.every or 2**62, SMALL_CHUNK if slow else 2**62)
        self.rows = 0
        """Messages that this process has taken."""
        self.saved_at: float | None = None
        membership.check(self._saved_offsets(range(membership.partitions)))

    @property
    def owned(self) -> list[int]:
        return sorted(self._team.partitions)

    def finished(self) -> bool:
        """Whether the whole group has saved its way to the ends, if there are ends."""
        if not self._saved_to_the_ends():
            return False
        self._patiently(self._state.catch_up)  # a late snapshot may have set a partition back
        return self._saved_to_the_ends()

    @property
    def records(self) -> int:
        """Of the whole group."""
        own = self._team.partitions
        others = (
            s.standing.tally.records for p, s in self._state.snapshots.items() if p not in own
        )
        return sum(others) + sum(partition.session.records for partition in own.values())

    def step(self) -> None:
        team, membership = self._team, self._membership
        stride = min(team.stride, self._most_at_once)
        if rebalance := membership.fetch(stride):
            self._rebalance(rebalance)
            return
        strode = self._learn(stride)
        sharing = len(team.partitions) < membership.partitions
        now = time.monotonic()
        if strode or now >= self._save_due or membership.finished:
            self._listen(0)
            team.mix()
            if sharing or now >= self._save_due or membership.finished:
                self.save()
            if sharing and membership.busy and team.stride < YOUNG_STRIDE:
                self._await_partners()
        elif now >= self._listen_due and self._listen(0):
            team.mix()
        if membership.finished and not self._saved_to_the_ends():
            self._listen(LISTEN_SECONDS)

    def save(self, commit: bool = True) -> None:
        """Outputs first, then snapshots, then offsets, so that a crash only repeats work.

        What counts as saved is what the topic holds. So a snapshot that a former owner has
        overwritten with an older one is published again.
        """
        began, own = time.monotonic(), self._team.partitions
        self._listen(0)
        saved = self._saved_offsets(own)
        if unsaved := [own[p] for p in own if own[p].offset > saved[p]]:
            for sink in self._sinks:
                sink.flush()
            self._state.publish({partition.number: partition.pack() for partition in unsaved})
        # Also those that have not moved: a commit can fail, and none is made in a rebalance.
        covered = own.keys() & {*self._state.snapshots, *(p.number for p in unsaved)}
        if commit and covered:
            self._membership.commit({p: own[p].offset for p in covered})
        self.saved_at = time.time()
        self._save_due = began + max(self._save_seconds, (time.monotonic() - began) / SAVING_SHARE)

    def report(self) -> Json:
        return group_report(self._team.standings()) | {"owned": self.owned}

    def weights(self) -> Json:
        model = models.build(self._charter.recipe, None)
        model.learner = group_learner(self._team.standings())
        return models.weights(model)

    def progress(self) -> Progress:
        offsets = {number: p.offset for number, p in self._team.partitions.items()}
        lag = sum(self._membership.lag(offsets).values())
        return Progress(lag=lag, reachable=self._membership.reachable)

    def check_learned(self) -> None:
        sessions = [partition.session for partition in self._team.partitions.values()]
        if not self.records:
            fullest = max(sessions, key=lambda s: s.rows + s.rejects.count, default=None)
            why = fullest.why_nothing() if fullest else "the group has met no labelled record"
            raise StreamlearnError(f"Nothing was learned: {why}.")
        for session in sessions:
            for notice in session.decoder.finish():
                log.info("%s", notice)

    def _learn(self, stride: int) -> bool:
        """Whether it is time to mix.

        The messages must not be a local of `step`: when a poll times out, kafka-python keeps its
        callers' frames in a cycle, until the next garbage collection.
        """
        chunks = self._membership.deal(stride)
        strode = self._team.take(chunks)
        self.rows += sum(len(chunk.values) for chunk in chunks)
        for number, offset in self._membership.drained().items():
            self._team.partitions[number].offset = offset
        return strode

    def _saved_to_the_ends(self) -> bool:
        ends = self._membership.ends
        return bool(ends and not any(self._membership.lag(self._saved_offsets(ends)).values()))

    def _saved_offsets(self, partitions: Collection[int]) -> Offsets:
        snapshots, starts = self._state.snapshots, self._membership.origin.offsets
        # Partitions added since the group was founded begin at 0.
        return {
            p: snapshots[p].place["offset"] if p in snapshots else starts.get(p, 0)
            for p in partitions
        }

    def _rebalance(self, rebalance: Rebalance) -> None:
        """Every partition goes through its snapshot, even one that stays with this worker."""
        if rebalance.lost:
            log.warning("This worker was silent for too long, so its partitions went to others.")
        else:
            self.save(commit=False)
        inherited = (rebalance.owned - self._team.partitions.keys()) & self._state.snapshots.keys()
        self._team = Team([], self._state.snapshots, self._membership.lag)
        if not rebalance.owned:
            return
        if inherited:
            time.sleep(HANDOVER_SECONDS)
        self._patiently(self._charter.read_state)
        offsets = self._saved_offsets(rebalance.owned)
        self._patiently(lambda: self._membership.check(offsets))
        snapshots, capacity = self._state.snapshots, Capacity(self._state.room)
        restore = partial(Partition, conduct=self._conduct, sinks=self._sinks, capacity=capacity)
        partitions = [
            restore(p, offsets[p], snapshots.get(p, snapshots[ORIGIN])) for p in sorted(offsets)
        ]
        self._team = Team(partitions, snapshots, self._membership.lag)
        self._membership.read_from(offsets)
        log.info("Now learning from partitions %s.", ", ".join(map(str, self.owned)))

    def _patiently(self, action: Callable[[], None]) -> None:
        """However long the broker is away."""
        while not self._charter.stopping():
            with suppress(Unreachable):
                return action()
        raise Interrupted

    def _listen(self, seconds: float) -> set[int]:
        """Read the state topic. Returns the partitions of other workers that have news."""
        news = self._state.poll(seconds) - self._team.partitions.keys()
        self._listen_due = time.monotonic() + LISTEN_SECONDS
        return news

    def _await_partners(self) -> None:
        """A short backlog would otherwise be gone before anything was exchanged."""
        others = set(range(self._membership.partitions)) - self._team.partitions.keys()
        lags = self._membership.lag(self._saved_offsets(others))
        awaited = {partition for partition, lag in lags.items() if lag >= self._team.stride}
        deadline = time.monotonic() + PARTNER_SECONDS
        while awaited and (left := deadline - time.monotonic()) > 0:
            awaited -= self._listen(left)
        self._team.mix()
