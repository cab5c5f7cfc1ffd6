"""What streamlearn needs from a Kafka client library. It moves bytes and holds no rules.

No call creates a topic unasked, commits an offset unasked, or moves a position by itself.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, Protocol

from streamlearn.broker.settings import Connection
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Headers, Messages

Offsets = dict[int, int]
"""By partition, the offset of the next message to read."""
Edge = Literal["first", "stable", "end"] | int
"""The oldest offset kept; the end as far as transactions are settled; the very end; or the first
offset from a time on, in milliseconds, which is -1 if there is none."""

REQUEST_SECONDS = 5.0
CLOSE_SECONDS = 0.25
SESSION_MS = 10_000
JOIN_SECONDS = SESSION_MS / 1000 + 5
"""A sound join waits out a dead member's session at most."""
HEARTBEAT_MS = 1000
RECONNECT_MS = 1000
METADATA_MS = 5000
WRITE_MS = 10_000
LINGER_MS = 2
PARTITION_FETCH_BYTES = 8 * 1024 * 1024
FETCH_BYTES = 16 * 1024 * 1024


class BrokerError(StreamlearnError):
    """The broker or the client refused."""


class Retriable(BrokerError):
    """No answer came, or an error that Kafka's protocol calls retriable."""


class OffsetOutOfRange(BrokerError):
    """A partition does not hold the position being read."""


@dataclass(frozen=True)
class TopicInfo:
    id: str | None
    """A UUID that changes when the topic is recreated; None before Kafka 2.8."""
    partitions: int
    replicas: int
    online: frozenset[int]
    """The partitions that have a leader."""


@dataclass
class Fetched(Messages):
    """At least one message, all written under one leader epoch."""

    epoch: int = -1

    def part(self, rows: slice | list[int]) -> "Fetched":
        def chosen(column: Any) -> Any:
            if column is None or isinstance(rows, slice):
                return column and column[rows]
            return [column[row] for row in rows]

        columns = ("offsets", "values", "keys", "timestamps", "headers")
        return replace(self, **{name: chosen(getattr(self, name)) for name in columns})


@dataclass(frozen=True)
class Rebalance:
    owned: frozenset[int] = frozenset()
    """All that the member owns now: nothing, while the group is still deciding."""
    lost: bool = False
    """The member had been expelled, so others may long have owned its partitions."""
    settled: bool = False
    """The group has decided, even if it has left this member nothing."""


@dataclass(frozen=True)
class Role:
    topic: str
    group: str
    member: bool
    """Only a member may `join` the group, and only a member needs rights to it."""
    keys: bool
    """Whether messages come with their keys and headers."""


class Admin(Protocol):
    """Each call gives up within twice `REQUEST_SECONDS`. Replace it after a `Retriable`."""

    def brokers(self) -> list[str]:
        """The HOST:PORT that each running broker advertises."""

    def topic_names(self) -> list[str]: ...

    def describe(self, topic: str) -> TopicInfo | None:
        """None if there is no such topic."""

    def create(self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]) -> None:
        """A count of -1 is the broker's default. A topic that exists stays as it is."""

    def config(self, topic: str) -> dict[str, str]:
        """Every setting of the topic, defaults included."""

    def offsets(self, topic: str, partitions: Collection[int], edge: Edge) -> Offsets: ...

    def has_members(self, group: str) -> bool: ...

    def committed(self, group: str, topic: str) -> Offsets: ...

    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        """For a group that has no members."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """Reads the committed messages of one topic, for one thread. An outage looks like silence."""

    def join(self, on_rebalance: Callable[[Rebalance], None], stopping: Callable[[], bool]) -> None:
        """Become a member of the group, until closed.

        Every rebalance stops all partitions until the next `assign`. A `poll` that meets one calls
        `on_rebalance`, and may last until the group has settled, `stopping()` is true, or
        `JOIN_SECONDS` have passed.
        """

    def assign(self, offsets: Offsets) -> None:
        """From now on read just these partitions, from these offsets."""

    def pause(self, partition: int) -> None:
        """Stop reading it until the next `assign`."""

    def poll(self, seconds: float, limit: int, timestamps: bool) -> list[Fetched]:
        """Up to `limit` messages, as soon as there is one. Replace it after a `Retriable`."""

    def position(self, partition: int) -> int:
        """Past any transaction markers and gaps at the partition's end, once those are fetched."""

    def commit(self, offsets: Offsets) -> None:
        """As a member. It does not wait, and a failure is ignored."""

    def close(self) -> None:
        """Takes `CLOSE_SECONDS` at most."""


class Producer(Protocol):
    """Keeps each partition's order, and retries without end. Keys hash as in Java."""

    def send(
        self,
        topic: str,
        values: Iterable[bytes | None],
        keys: Iterable[bytes | None],
        partition: int | None,
        headers: Iterable[Headers | None],
    ) -> None:
        """Queue the messages. The caller bounds how many wait."""

    def flush(self, seconds: float) -> int:
        """How many messages are still unacknowledged. Raises if one was refused."""

    def reconnect(self, servers: Sequence[str]) -> None:
        """Find the cluster anew. Only this can write a message twice."""

    def close(self) -> None:
        """Abandons what is unacknowledged."""


class Client(Protocol):
    """The module of a client library. `servers` are HOST:PORT; the first has just answered."""

    def Admin(self, connection: Connection, servers: Sequence[str]) -> Admin: ...

    def Consumer(
        self, connection: Connection, servers: Sequence[str], role: Role, timeout: float
    ) -> Consumer:
        """After `timeout` seconds without an answer, it takes a broker for dead."""

    def Producer(
        self, connection: Connection, servers: Sequence[str], max_bytes: int, batch_bytes: int
    ) -> Producer:
        """`max_bytes` bounds a message and a request, and `batch_bytes` several messages."""


def by_epoch(records: list[Any], epoch_of: Callable[[Any], Any]) -> list[list[Any]]:
    """Split a partition's records where the leader epoch changes. Epochs never fall."""
    if epoch_of(records[0]) == epoch_of(records[-1]):
        return [records]
    return [list(run) for _, run in groupby(records, epoch_of)]


def offsets_of(records: list[Any], offset_of: Callable[[Any], int]) -> Sequence[int]:
    span = range(offset_of(records[0]), offset_of(records[-1]) + 1)
    return span if len(span) == len(records) else list(map(offset_of, records))


def close_promptly(close: Callable[[], object]) -> None:
    """Both libraries can wait long for a dead broker, and a process that must exit cannot."""
    closing = threading.Thread(target=close, name="streamlearn-close", daemon=True)
    closing.start()
    closing.join(CLOSE_SECONDS)


class _AsDebug(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(__name__).debug("%s: %s", record.name, record.getMessage())


def redirect_log(name: str) -> logging.Logger:
    """Pass a library's log on as our DEBUG lines, without its own, which hold passwords."""
    logger = logging.getLogger(name)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [_AsDebug()]
    return logger
