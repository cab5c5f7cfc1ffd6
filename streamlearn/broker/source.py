"""A topic as a source, for a lone daemon or a group's worker."""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from msgspec.structs import replace

from streamlearn.broker.backlog import Backlog
from streamlearn.broker.client import Fetched, Offsets
from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.broker.positions import TopicPosition
from streamlearn.broker.reader import Reader
from streamlearn.broker.watcher import Committer, Watcher
from streamlearn.stream import Json, Messages, Progress

log = logging.getLogger(__name__)

BIG_CHUNK = 10_000
SMALL_CHUNK = 500
QUIET_SECONDS = 0.2
MEMBER_POLL_SECONDS = 0.5
HELD_BYTES = 64 * 1024 * 1024
"""For all partitions together. One that runs ahead by more than its share is paused."""
FRESH_SECONDS = 2.5
STALL_SECONDS = 15.0
_BURST = 200
"""So many messages past a partition's known end suggest that the others have grown too."""

AsJson = Callable[[list[Fetched], bool], list[Fetched] | None]
"""Takes chunks, and whether they are the first ever read. Gives them with JSON for values, or
None after a short wait if it cannot yet: they then stay unread, and are offered again."""


class TopicSource:
    """A `Source` of `Messages` from `start` on, across partitions in the order of their timestamps.

    A lone daemon reads every partition, and commits saved positions under `group`. A `member` of
    `group` reads only what it is told to `seek`, and unless it `joins`, another source has
    joined for it. Other partitions go on without one that is
    offline, unless `strict_order`, which also gives the timestamps of a single partition.
    Messages whose timestamps lie in a range of `skip` are passed over.
    """

    def __init__(
        self,
        cluster: Cluster,
        start: TopicPosition,
        group: str,
        *,
        member: bool = False,
        joins: bool = True,
        until_end: bool = False,
        keys: bool = False,
        strict_order: bool = False,
        small_chunks: bool = False,
        skip: Sequence[range] = (),
        as_json: AsJson = lambda chunks, _: chunks,
    ) -> None:
        self._as_json, self._skip, self._skipping = as_json, skip, False
        self._skipped_in: set[int] = set()
        self._held_up_since = math.inf
        self._member, self._strict = member, strict_order
        self._limit = SMALL_CHUNK if small_chunks else BIG_CHUNK
        self._burst_at = self._fetched_at = -math.inf
        topic = start.topic
        found = start.check_same_topic(cluster.find_topic(topic))
        self.partitions = found.partitions
        self.stop_at = cluster.offsets(topic, "stable") if until_end else None
        self._ends = dict(self.stop_at or {})
        self._offline: set[int] = set()
        self._awaited_since: dict[tuple[int, int], float] = {}
        self._stalled = False
        with ExitStack() as opened:
            self._watcher = opened.enter_context(closing(Watcher(cluster, topic)))
            self.reader = Reader(cluster, topic, group, member=member and joins, keys=keys)
            opened.callback(self.reader.close)
            if not member:
                self._committer = opened.enter_context(closing(Committer(cluster, topic, group)))
                # Partitions added since the position was saved began at 0.
                offsets = dict.fromkeys(range(found.partitions), 0) | start.offsets
                start = replace(start, topic_id=found.id, offsets=offsets)
                start.check(cluster)
            self.seek(replace(start, offsets={}) if member else start)
            self._follow_topic()
            self._opened = opened.pop_all()

    def seek(self, position: TopicPosition) -> None:
        """Drop what is held, and read just these partitions."""
        self._backlog = Backlog(position.last)
        self._offsets = dict(position.offsets)
        self.reader.seek(replace(position, labels=None), self._ended(position.offsets))

    @property
    def finished(self) -> bool:
        return self.reached_by(self._offsets)

    def read(self, step: int | None = None) -> Sequence[Messages] | None:
        """`step` bounds the messages of each partition."""
        if self.finished and not self._member:
            return None
        if self.fetch_due or not ((chunks := self.take(step)) or self._skipping):
            with suppress(Interrupted):
                self.fetch(0 if self.fetch_due and self._backlog.held() else QUIET_SECONDS)
            chunks = self.take(step)
        return chunks

    @property
    def fetch_due(self) -> bool:
        """A member that does not poll holds up its group's rebalance."""
        return self._member and time.monotonic() - self._fetched_at > MEMBER_POLL_SECONDS

    @property
    def held_up(self) -> bool:
        """Whether the next messages cannot be made JSON yet."""
        return self._held_up_since < math.inf

    def moment(self, step: int | None) -> float:
        """The timestamp before which no message is still to come, beyond those of a `take`."""
        self._follow_topic()
        if self.stop_at is None and time.monotonic() - self._state.at > FRESH_SECONDS:
            return -math.inf
        return self._backlog.moment(*self._bounds(step))

    def take(self, step: int | None, until: float = math.inf) -> list[Fetched]:
        """What is held and next in time, up to the timestamp `until`. It fetches nothing."""
        if until == math.inf:  # or else `moment` has just done so, and the two must agree
            self._follow_topic()
        last = dict(self._backlog.last)
        taken = self._backlog.take(*self._bounds(step), until)
        wanted = [c for c in map(self._unskipped, taken) if c.offsets] if self._skip else taken
        if (chunks := wanted and self._as_json(wanted, not last)) is None:
            self._backlog.put_back(taken, last)
            self._held_up_since = min(self._held_up_since, time.monotonic())
        else:
            self._held_up_since = math.inf
        self._skipping = bool(taken) and not wanted
        self._offsets = self._fetched() | self._backlog.held()
        self._note_progress()
        return chunks or []

    def topic_position(self) -> TopicPosition:
        """Just after the messages returned so far."""
        return replace(self.reader.position, offsets=self._offsets, last=dict(self._backlog.last))

    def position(self) -> Json:
        return self.topic_position().to_json()

    def saved(self, position: Json) -> None:
        self._committer.commit(TopicPosition.from_json(position, position["topic"]).offsets)

    def lag(self, offsets: Offsets) -> Offsets:
        """How many offsets each partition is known to have beyond these."""
        ends = self.stop_at or self._ends | self._watcher.state.ends
        return {p: max(ends.get(p, 0) - offset, 0) for p, offset in offsets.items()}

    def reached_by(self, offsets: Offsets) -> bool:
        """Whether all these offsets are at `stop_at`."""
        return self.stop_at is not None and not any(self.lag(offsets).values())

    def progress(self) -> Progress:
        lag = sum(self.lag(self._offsets).values())
        return Progress(None, lag, self._watcher.reachable, self._stalled, self.reader.shut_out)

    def close(self) -> None:
        self._opened.close()

    def _follow_topic(self) -> None:
        """Act on the watcher's latest look, which may show another topic or more partitions."""
        state, position = self._watcher.state, self.reader.position
        found = position.check_same_topic(state.topic)
        self._state = state
        for partition in sorted((offline := self._offsets.keys() - found.online) - self._offline):
            log.warning("Partition %d of topic %s has no leader.", partition, position.topic)
        self._offline = offline
        if self.stop_at is not None:
            return
        self._ends = self._ends | state.ends
        if found.partitions > self.partitions:
            log.info("Topic %s now has %d partitions.", position.topic, found.partitions)
            self.partitions = found.partitions
            if not self._member:
                offsets = dict.fromkeys(range(found.partitions), 0) | position.offsets
                self.reader.seek(replace(position, offsets=offsets), self.reader.paused)

    def _note_progress(self) -> None:
        """Stalled is a partition whose next message is known to exist, and does not come."""
        now, held, lags = time.monotonic(), self._backlog.held(), self.lag(self._offsets)
        awaited = (at for at in self._offsets.items() if lags[at[0]] and at[0] not in held)
        self._awaited_since = {at: self._awaited_since.get(at, now) for at in awaited}
        since = min([self._held_up_since, *self._awaited_since.values()])
        self._stalled = now - since > STALL_SECONDS

    def _ended(self, offsets: Offsets) -> set[int]:
        if self.stop_at is None:
            return set()
        return {partition for partition, lag in self.lag(offsets).items() if not lag}

    def _fetched(self) -> Offsets:
        """What a client fetches beyond `stop_at` is dropped, and does not count."""
        offsets = self.reader.position.offsets
        ended = {
            p: max(self._ends.get(p, 0), self._offsets.get(p, 0)) for p in self._ended(offsets)
        }
        return offsets | ended

    def fetch(self, seconds: float) -> None:
        """Hold what comes within `seconds`."""
        reader, backlog, held = self.reader, self._backlog, self._backlog.held()
        share = HELD_BYTES / max(len(self._offsets), 1)
        ended = self._ended(reader.position.offsets)
        if reader.paused - ended - held.keys():
            ahead = {p for p in reader.paused if backlog.size(p) > share / 2}
            reader.seek(reader.position, ahead | ended)
        if held and self._burst_at > self._state.at:
            seconds = min(seconds, 0.01)
        ends = self._state.ends if self._watcher.reachable else {}
        timestamps = self._strict or self.partitions > 1 or bool(self._skip)
        for chunk in reader.fetch(seconds, self._limit, ends, timestamps):
            partition = chunk.partition
            known = bisect_left(chunk.offsets, self._ends.get(partition, 0))
            if self.stop_at is not None and known < len(chunk.offsets):
                chunk = chunk.part(slice(known))
            elif len(chunk.offsets) - known >= _BURST and len(self._offsets) > 1:
                self._burst_at = time.monotonic()
                self._watcher.look_soon()
            if chunk.offsets:
                backlog.add(chunk)
            if backlog.size(partition) > share:
                reader.pause(partition)
        for partition in self._ended(reader.position.offsets):
            reader.pause(partition)
        self._fetched_at = time.monotonic()

    def _bounds(self, step: int | None) -> tuple[int, Offsets, Offsets]:
        """After a burst or a gap, what lies past the known ends waits for the next look."""
        fetched, ends, state = self._fetched(), self._ends, self._state
        current = state.at > self._burst_at
        if self._strict:
            current &= time.monotonic() - state.at < FRESH_SECONDS
        elif unreadable := self._offline if self._watcher.reachable else fetched.keys():
            ends = ends | {partition: fetched.get(partition, 0) for partition in unreadable}
        if current:
            ends = {p: max(offset, ends.get(p, 0)) for p, offset in fetched.items()}
        step = step or max(self._limit // max(len(self._offsets), 1), self._limit // 10, 100)
        return step, fetched, ends

    def _unskipped(self, chunk: Fetched) -> Fetched:
        stamps = enumerate(chunk.timestamps or ())
        kept = [row for row, at in stamps if not any(at in it for it in self._skip)]
        if len(kept) < len(chunk.offsets) and chunk.partition not in self._skipped_in:
            self._skipped_in.add(chunk.partition)
            first = min(set(range(len(kept) + 1)).difference(kept))
            where = f"partition {chunk.partition} of topic {self.reader.position.topic}"
            log.info(
                "--skip passes over messages in %s, from offset %d.", where, chunk.offsets[first]
            )
        return chunk.part(kept)
