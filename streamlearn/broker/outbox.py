"""Writing to topics without loss: bounded memory, patience in an outage, and a way to stop."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from itertools import repeat

from streamlearn.broker.client import BrokerError, Producer
from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Headers

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 1_040_000
"""With its header, a request stays under the 1,046,528 bytes at which Event Hubs hangs up."""
BATCH_BYTES = 256 * 1024
SAFE_BYTES = 16 * 1024
"""Kafka's default batch size, which a topic is taken to accept when its settings are hidden."""
FRAMING_BYTES = 200
"""More than a batch and a record add to a message's key, value and a few headers."""
MAX_WAITING_MESSAGES = 20_000
MAX_WAITING_BYTES = 16 * 1024 * 1024
OUTAGE_SECONDS = 5.0
RECONNECT_SECONDS, RECONNECT_AFTER_OUTAGE_SECONDS = 10.0, 3.0
"""How long a producer may get nowhere while all its partitions have leaders that answer."""
GRACE_SECONDS = 1.0


class Outbox:
    """Writes to existing topics. After a failure all calls raise."""

    def __init__(self, cluster: Cluster, topics: Collection[str]) -> None:
        configs = {topic: _visible_config(cluster, topic) for topic in topics}
        limits = [int(config.get("max.message.bytes", 0)) for config in configs.values()]
        limit = min([MAX_REQUEST_BYTES, *filter(None, limits)])
        safe = limit if all(limits) else min(limit, SAFE_BYTES)
        self.room = limit - FRAMING_BYTES
        """The bytes that a message's key, value and headers may take, as far as is known."""
        self.safe_room = safe - FRAMING_BYTES
        """The same, counting `SAFE_BYTES` for a topic that hides its settings."""
        self.need_keys = {
            topic
            for topic in topics
            if "compact" in configs[topic].get("cleanup.policy", "compact")
        }
        """The topics that are compacted, or may be."""
        self._cluster, self._topics = cluster, topics
        self._where = f"{', '.join(topics)} on {cluster.name}"
        sizes = limit, min(safe, BATCH_BYTES)
        self._producer: Producer = cluster.patiently(
            "write", lambda: cluster.client.Producer(cluster.connection, cluster.servers(), *sizes)
        )
        self._waiting_messages = self._waiting_bytes = 0
        self._outages = cluster.outages
        self._deleted_topic: str | None = None
        self._served_since = math.inf
        self._failure: StreamlearnError | None = None

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        partition: int | None = None,
        headers: Sequence[Headers | None] | None = None,
    ) -> None:
        """Queue the messages, waiting for the broker only when too many are unacknowledged."""

        def queue(part: slice) -> None:
            some_values, some_keys = values[part], keys[part] if keys else ()
            some_headers = headers[part] if headers else ()
            columns = some_keys or repeat(None), partition, some_headers or repeat(None)
            self._producer.send(topic, some_values, *columns)
            self._waiting_bytes += sum(map(header_bytes, filter(None, some_headers)))
            self._waiting_messages += len(some_values)
            self._waiting_bytes += sum(map(len, filter(None, [*some_values, *some_keys])))
            too_many = self._waiting_messages >= MAX_WAITING_MESSAGES
            if too_many or self._waiting_bytes >= MAX_WAITING_BYTES:
                self._wait()

        for start in range(0, len(values), 1000):
            self._guarded(queue, slice(start, start + 1000))

    def flush(self) -> None:
        """Return once everything is acknowledged, however long that takes, unless stopping."""
        self._guarded(self._wait)

    def close(self) -> None:
        self._producer.close()

    def _guarded(self, action: Callable[..., None], *arguments: object) -> None:
        if self._failure is not None:
            raise self._failure
        try:
            action(*arguments)
        except (BrokerError, Interrupted) as error:
            cause = str(error) or "stopped before the last messages were acknowledged."
            self._failure = StreamlearnError(f"Cannot write to {self._where}: {cause}")
            raise self._failure from error

    def _wait(self) -> None:
        cluster, producer = self._cluster, self._producer
        began = wanted_at = moved_at = looked_at = time.monotonic()
        fewest, warned = math.inf, False
        while waiting := producer.flush(0.05):
            now = time.monotonic()
            if self._deleted_topic is not None:
                raise BrokerError(
                    f"topic {self._deleted_topic} was deleted. Run the command again."
                )
            if not cluster.stopping():
                wanted_at = now
            elif now - wanted_at > GRACE_SECONDS:
                raise Interrupted
            if waiting < fewest:
                fewest, moved_at, looked_at, self._served_since = waiting, now, now, math.inf
            if now - moved_at > OUTAGE_SECONDS and not warned:
                log.warning("Messages to %s are not being acknowledged. Waiting.", self._where)
                warned = True
            if now - looked_at > 1:
                looked_at = now
                threading.Thread(target=self._look_at_topics, daemon=True).start()
            outage = self._outages != cluster.outages
            patience = RECONNECT_AFTER_OUTAGE_SECONDS if outage else RECONNECT_SECONDS
            if now - max(self._served_since, moved_at) > patience:
                cluster.patiently("write", lambda: producer.reconnect(cluster.servers()))
                moved_at, self._outages = time.monotonic(), cluster.outages
        if warned:
            log.warning("Writing to %s again after %.0f s.", self._where, time.monotonic() - began)
        self._waiting_messages = self._waiting_bytes = 0

    def _look_at_topics(self) -> None:
        """To a producer, a deleted topic or a cluster that it has lost is an endless outage."""
        try:
            for topic in self._topics:
                found, ends = self._cluster.edges(topic, "end")
                if found is None:
                    self._deleted_topic = topic
                elif len(ends) < found.partitions:
                    raise BrokerError("a partition has no leader")
            self._served_since = min(self._served_since, time.monotonic())
        except BrokerError:
            self._served_since = math.inf


def header_bytes(headers: Headers) -> int:
    """At most what they add to a message."""
    return sum(len(name.encode()) + len(value or b"") + 6 for name, value in headers)


def _visible_config(cluster: Cluster, topic: str) -> dict[str, str]:
    """The right to write to a topic does not include the right to see its settings."""
    try:
        return cluster.topic_config(topic)
    except BrokerError:
        return {}
