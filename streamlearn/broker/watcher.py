"""Threads for what must not block a reader: looking at the topic, and committing offsets."""

import logging
import threading
import time
from dataclasses import dataclass

from streamlearn.broker.client import (
    CLOSE_SECONDS,
    REQUEST_SECONDS,
    BrokerError,
    Offsets,
    Retriable,
    TopicInfo,
)
from streamlearn.broker.cluster import Cluster

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
PATIENCE_SECONDS = 5.0
"""A change of leader fails a look or two, which is no outage."""


@dataclass(frozen=True)
class TopicState:
    topic: TopicInfo | None
    """None once the topic is gone."""
    ends: Offsets
    """Of the partitions that are online."""
    at: float
    """When the look began, by `time.monotonic`."""


class Watcher:
    """Renews `state` every second. `reachable` is false while that keeps failing."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self.state = cluster.patiently(f"look up topic {topic}", self._look)
        self.reachable, self._closed = True, False
        self._wake = threading.Event()
        threading.Thread(target=self._run, name="streamlearn-watcher", daemon=True).start()

    def look_soon(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _look(self) -> TopicState:
        began = time.monotonic()
        return TopicState(*self._cluster.edges(self._topic, "stable"), began)

    def _run(self) -> None:
        name = self._cluster.name
        while True:
            self._wake.wait(LOOK_SECONDS)
            self._wake.clear()
            if self._closed:
                return
            before = self.state.at
            try:
                self.state = self._look()
            except BrokerError as error:
                overdue = time.monotonic() - before > PATIENCE_SECONDS
                if self.reachable and overdue and not self._closed:
                    self.reachable = False
                    log.warning("%s is unreachable (%s). Waiting for it.", name, error)
                time.sleep(0.2)
                continue
            if not self.reachable:
                self.reachable = True
                log.warning("%s is back after %.0f s.", name, time.monotonic() - before)


class Committer:
    """Commits offsets under a group that has no members, for lag tools."""

    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self._cluster, self._topic, self._group = cluster, topic, group
        self._wanted: Offsets | None = None
        self._done: Offsets | None = None
        self._closed = self._refused = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamlearn-commit", daemon=True)
        self._thread.start()

    def commit(self, offsets: Offsets) -> None:
        """Soon, or after the outage; later offsets replace these."""
        self._wanted = offsets
        self._wake.set()

    def close(self) -> None:
        """Gives the last commit a moment to arrive."""
        self._closed = True
        self._wake.set()
        self._thread.join(CLOSE_SECONDS)

    def _run(self) -> None:
        closed = False
        while not closed:
            self._wake.wait(LOOK_SECONDS)
            self._wake.clear()
            closed, wanted = self._closed, self._wanted
            if wanted is not None and wanted is not self._done:
                # A call that an outage leaves hanging must not hold up all later ones.
                attempt = threading.Thread(target=self._commit, args=(wanted,), daemon=True)
                attempt.start()
                attempt.join(2 * REQUEST_SECONDS)

    def _commit(self, offsets: Offsets) -> None:
        try:
            self._cluster.request(lambda admin: admin.commit(self._group, self._topic, offsets))
        except Retriable:
            return
        except BrokerError as error:
            if not self._refused:
                log.warning(
                    "Cannot commit offsets as group %s (%s). The checkpoint is safe, but lag "
                    "tools will not see this consumer. --commit-group names another.",
                    self._group,
                    error,
                )
            self._refused = True
        self._done = offsets
