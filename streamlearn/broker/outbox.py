"""Writing to topics without loss: bounded memory, patience in an outage, and a way to stop."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from streamlearn.broker.client import MAX_MESSAGE_BYTES, BrokerError, Headers
from streamlearn.broker.cluster import Cluster
from streamlearn.errors import StreamlearnError

log = logging.getLogger(__name__)

MAX_WAITING_MESSAGES = 20_000
MAX_WAITING_BYTES = 16 * 1024 * 1024
FRAMING_BYTES = 200
"""More than a batch and a record add to a message's key, value and a few headers."""
OUTAGE_SECONDS = 5.0
GRACE_SECONDS = 1.0
_STEP_SECONDS = 0.05


class Outbox:
    """Writes to existing topics of a cluster that stays open. After a failure all calls raise."""

    def __init__(
        self,
        cluster: Cluster,
        topics: Collection[str],
        stopping: Callable[[], bool],
        *,
        compress: bool = False,
        most_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        limit = min(cluster.message_limit(topic, most_bytes) for topic in topics)
        self.room = limit - FRAMING_BYTES
        """How many bytes a message's key, value and headers may take together."""
        self._producer = cluster.producer(limit, compress=compress)
        self._where = f"{', '.join(topics)} on Kafka at {cluster.connection.bootstrap_server}"
        self._admin = cluster.admin
        self._topics = topics
        self._deleted_topic: str | None = None
        self._stopping = stopping
        self._waiting_messages = self._waiting_bytes = 0
        self._failure: StreamlearnError | None = None

    def send(
        self,
        topic: str,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        partition: int | None = None,
        headers: Headers = (),
    ) -> None:
        """Queue the messages, waiting for the broker only when too many are unacknowledged."""
        done = 0

        def queue_more() -> bool:
            nonlocal done
            part = slice(done, done + MAX_WAITING_MESSAGES - self._waiting_messages)
            some_values, some_keys = values[part], keys and keys[part]
            queued = self._producer.send(topic, some_values, some_keys, partition, headers)
            done += queued
            self._waiting_messages += queued
            self._waiting_bytes += sum(map(len, some_values[:queued]))
            self._waiting_bytes += sum(map(len, filter(None, (some_keys or ())[:queued])))
            if not queued:
                self._producer.flush(_STEP_SECONDS)
            return queued > 0

        while done < len(values):
            self._until(queue_more)
            too_many = self._waiting_messages >= MAX_WAITING_MESSAGES
            if too_many or self._waiting_bytes >= MAX_WAITING_BYTES:
                self.flush()

    def flush(self) -> None:
        """Return once everything is acknowledged, however long that takes, unless stopping."""
        self._until(lambda: self._producer.flush(_STEP_SECONDS))
        self._waiting_messages = self._waiting_bytes = 0

    def close(self) -> None:
        self._producer.close()

    def _until(self, succeeds: Callable[[], bool]) -> None:
        if self._failure is not None:
            raise self._failure
        try:
            self._wait(succeeds)
        except BrokerError as error:
            self._failure = StreamlearnError(f"Cannot write to {self._where}: {error}")
            raise self._failure from error

    def _wait(self, succeeds: Callable[[], bool]) -> None:
        began = last_wanted = last_looked = time.monotonic()
        in_outage = False
        while not succeeds():
            now = time.monotonic()
            if self._deleted_topic is not None:
                raise BrokerError(
                    f"topic {self._deleted_topic} was deleted. Run the command again."
                )
            if not self._stopping():
                last_wanted = now
            elif now - last_wanted > GRACE_SECONDS:
                raise BrokerError("stopped before the last messages were acknowledged.")
            if now - last_looked > OUTAGE_SECONDS:
                if not in_outage:
                    log.warning("Messages to %s are not being acknowledged. Waiting.", self._where)
                in_outage, last_looked = True, now
                threading.Thread(target=self._look_for_topics, daemon=True).start()
        if in_outage:
            log.warning("Writing to %s again after %.0f s.", self._where, time.monotonic() - began)

    def _look_for_topics(self) -> None:
        """To a producer, a deleted topic looks like an outage that never ends."""
        with suppress(BrokerError):
            for topic in self._topics:
                if self._admin.describe(topic) is None:
                    self._deleted_topic = topic
