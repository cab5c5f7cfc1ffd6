"""The seam between streamlearn and a Kafka client library. It moves bytes and holds no rules.

No call creates a topic unasked, commits an offset unasked, or moves a position by itself.
"""

import logging
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from streamlearn.broker.settings import Connection
from streamlearn.errors import StreamlearnError
from streamlearn.stream import Messages

Offsets = dict[int, int]
"""By partition, the offset of the next message to read."""
Headers = Sequence[tuple[str, bytes]]
Edge = Literal["first", "stable", "end"]
"""The oldest offset kept; the end as far as transactions are settled; the very end."""

REQUEST_SECONDS = 5.0
CLOSE_SECONDS = 0.25
SESSION_MS = 10_000
HEARTBEAT_MS = 1000
RECONNECT_MS = 1000
GROUP_METADATA_MS = 10_000
LINGER_MS = 2
BATCH_BYTES = 256 * 1024
MAX_MESSAGE_BYTES = 1024 * 1024
PARTITION_FETCH_BYTES = 4 * 1024 * 1024
FETCH_BYTES = 16 * 1024 * 1024


class BrokerError(StreamlearnError):
    """The broker or the client said no."""


class Unreachable(BrokerError):
    """No answer came, or one that asks for another try."""


class OffsetOutOfRange(BrokerError):
    """A partition does not hold the position being read."""


@dataclass(frozen=True)
class TopicInfo:
    id: str | None
    """A UUID that changes when the topic is recreated; None before Kafka 2.8."""
    partitions: int


class Admin(Protocol):
    """Each call gives up after about `REQUEST_SECONDS`."""

    def topic_names(self) -> list[str]: ...

    def describe(self, topic: str) -> TopicInfo | None:
        """None if there is no such topic."""

    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        """What is left out is the broker's default. A topic that exists stays as it is."""

    def config(self, topic: str) -> dict[str, str]:
        """Every setting of the topic, defaults included."""

    def offsets(self, topic: str, partitions: Collection[int], edge: Edge) -> Offsets: ...

    def committed(self, group: str, topic: str) -> Offsets: ...

    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        """For a group that has no members."""

    def close(self) -> None: ...


class Consumer(Protocol):
    """Reads committed messages of one topic. For use by one thread."""

    def assign(self, offsets: Offsets) -> None:
        """From now on read just these partitions, from these offsets."""

    def pause(self, partition: int) -> None:
        """Stop reading it until the next `assign`."""

    def poll(
        self, seconds: float, limit: int, *, keys: bool = False, timestamps: bool = False
    ) -> list[Messages]:
        """Up to `limit` messages, as soon as there is one. An outage looks like a quiet topic."""

    def positions(self) -> Offsets:
        """Just after what was polled. Passes markers and gaps, at the latest once reading idles."""

    def close(self) -> None:
        """Takes `CLOSE_SECONDS` at most."""


@dataclass(frozen=True)
class Rebalance:
    owned: frozenset[int]
    """All that the member owns now: nothing, while the group is still deciding."""
    lost: bool
    """The member had been expelled, so others may long have owned its partitions."""


class Member(Consumer, Protocol):
    """A consumer in a group with eager rebalancing.

    Every rebalance stops all partitions, even those that the member keeps. Ask `take_rebalance`
    after each `poll`; restore what is owned; then `assign` those partitions to read them again.
    A `poll` that meets a rebalance returns no messages, and may last until the group has settled
    or the member's `stopping()` is true. Closing leaves the group.
    """

    def take_rebalance(self) -> Rebalance | None:
        """The outcome of the rebalances since the last call, if there were any."""

    def commit(self, offsets: Offsets) -> None:
        """For lag tools only: it does not wait, and a failure is ignored."""


class Producer(Protocol):
    """Keeps each partition's order, writes nothing twice, and retries without end."""

    def send(
        self,
        topic: str,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        partition: int | None = None,
        headers: Headers = (),
    ) -> int:
        """Queue the first messages, as a rule all, and say how many. Keys hash as in Java."""

    def flush(self, seconds: float) -> bool:
        """Whether all is acknowledged. Once a message has failed, every call raises."""

    def close(self) -> None:
        """Abandons what is unacknowledged."""


class Client(Protocol):
    """What the module of each client library offers."""

    def Admin(self, connection: Connection, seconds: float) -> Admin:
        """Raises `Unreachable` unless a bootstrap server has answered within `seconds`."""

    def Consumer(self, connection: Connection, topic: str) -> Consumer: ...

    def Member(
        self, connection: Connection, topic: str, group: str, stopping: Callable[[], bool]
    ) -> Member: ...

    def Producer(self, connection: Connection, max_bytes: int, compress: bool) -> Producer:
        """`max_bytes` bounds a message, before compression, and a batch."""


class RebalanceNotes:
    """What a member's callbacks leave for its main thread, which waits while they run."""

    def __init__(self) -> None:
        self.count = 0
        self._untaken: Rebalance | None = None

    def note(self, owned: Collection[int] = (), *, lost: bool = False) -> None:
        self.count += 1
        lost_earlier = self._untaken is not None and self._untaken.lost
        self._untaken = Rebalance(frozenset(owned), lost or lost_earlier)

    def take(self) -> Rebalance | None:
        taken, self._untaken = self._untaken, None
        return taken


def close_promptly(close: Callable[[], object]) -> None:
    """Both libraries can wait long for a dead broker, and a process that must exit cannot."""
    closing = threading.Thread(target=close, name="streamlearn-close", daemon=True)
    closing.start()
    closing.join(CLOSE_SECONDS)


class _AsDebug(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger(__name__).debug("%s: %s", record.name, record.getMessage())


def tame_logger(name: str) -> logging.Logger:
    """Pass a library's log on as our DEBUG lines, without its own, which hold passwords."""
    logger = logging.getLogger(name)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [_AsDebug()]
    return logger
