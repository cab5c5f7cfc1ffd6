"""A thread for all that could block a reader: probing the topic, and committing offsets."""

import logging
import threading
import time
from dataclasses import dataclass, field

from streamlearn.broker.client import CLOSE_SECONDS, BrokerError, Offsets, TopicInfo, Unreachable
from streamlearn.broker.cluster import Cluster

log = logging.getLogger(__name__)

PROBE_SECONDS = 1.0
PATIENCE_SECONDS = 3.0
"""A change of leader fails a probe or two, and a broker that is behind may not know the topic."""


@dataclass(frozen=True)
class Sighting:
    topic: TopicInfo | None
    """None once the topic is gone."""
    ends: Offsets
    at: float = field(default_factory=time.monotonic)


class Watcher:
    """Keeps `sighting` and `reachable` fresh. It closes the cluster when it is closed itself."""

    def __init__(
        self, cluster: Cluster, topic: str, sighting: Sighting, commit_as: str | None = None
    ) -> None:
        self.sighting = sighting
        self.reachable = True
        self._cluster = cluster
        self._topic = topic
        self._group = commit_as
        self._seen_at = time.monotonic()
        self._to_commit: Offsets | None = None
        self._committed: Offsets | None = None
        self._commit_refused = False
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamlearn-watcher", daemon=True)
        self._thread.start()

    def commit(self, offsets: Offsets) -> None:
        """Soon, or after the outage; later offsets replace these."""
        self._to_commit = offsets
        self._wake.set()

    def close(self) -> None:
        """Gives the last commit a moment to arrive."""
        self._closing = True
        self._wake.set()
        self._thread.join(CLOSE_SECONDS if self.reachable else 0)

    def _run(self) -> None:
        with self._cluster:
            closing, next_probe = False, time.monotonic() + PROBE_SECONDS
            while not closing:
                self._wake.wait(next_probe - time.monotonic())
                self._wake.clear()
                closing = self._closing
                if self.reachable:
                    self._commit()
                if not self._closing and time.monotonic() >= next_probe:
                    self._probe()
                    next_probe = time.monotonic() + PROBE_SECONDS

    def _probe(self) -> None:
        admin, server = self._cluster.admin, self._cluster.connection.bootstrap_server
        try:
            found = admin.describe(self._topic)
            ends = admin.offsets(self._topic, range(found.partitions), "stable") if found else {}
        except BrokerError as error:
            if self.reachable and self._out_of_patience() and not self._closing:
                self.reachable = False
                log.warning("Kafka at %s is unreachable (%s). Waiting for it.", server, error)
            return
        if not self.reachable:
            away = time.monotonic() - self._seen_at
            log.warning("Kafka at %s is back after %.0f s.", server, away)
            self._seen_at, self.reachable = time.monotonic(), True
        if found or self._out_of_patience():
            self._seen_at, self.sighting = time.monotonic(), Sighting(found, ends)

    def _out_of_patience(self) -> bool:
        return time.monotonic() - self._seen_at > PATIENCE_SECONDS

    def _commit(self) -> None:
        offsets = self._to_commit
        if self._group is None or offsets is None or offsets is self._committed:
            return
        try:
            self._cluster.admin.commit(self._group, self._topic, offsets)
        except Unreachable:
            return
        except BrokerError as error:
            if not self._commit_refused:
                log.warning(
                    "Cannot commit offsets as group %s (%s). The checkpoint is safe, "
                    "but lag tools will not see this consumer.",
                    self._group,
                    error,
                )
            self._commit_refused = True
        self._committed = offsets
