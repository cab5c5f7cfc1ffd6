"""The client seam on confluent-kafka."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby, repeat
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition, admin

from streamlearn.broker import client
from streamlearn.broker.client import BrokerError, OffsetOutOfRange, Offsets, Unreachable
from streamlearn.broker.settings import Connection
from streamlearn.stream import Messages

_LOGGER = client.tame_logger("confluent_kafka")

# The library marks errors as retriable only in transactions.
_PASSING = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._DESTROY,
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._NOENT,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}
_OUT_OF_RANGE = {KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION}
_TIMEOUT = {"request_timeout": client.REQUEST_SECONDS}


def _config(connection: Connection) -> dict[str, Any]:
    config = {
        "allow.auto.create.topics": False,
        "bootstrap.servers": ",".join(connection.servers),
        "client.id": "streamlearn",
        "enable.metrics.push": False,
        "logger": _LOGGER,
        "reconnect.backoff.max.ms": client.RECONNECT_MS,
        "security.protocol": connection.security_protocol,
        "socket.nagle.disable": True,
        "sasl.mechanism": connection.mechanism,
        "sasl.username": connection.sasl_username,
        "sasl.password": connection.sasl_password,
        "ssl.ca.location": connection.ssl_cafile,
        "ssl.certificate.location": connection.ssl_certfile,
        "ssl.key.location": connection.ssl_keyfile or connection.ssl_certfile,
        "ssl.key.password": connection.ssl_password,
    }
    return {name: value for name, value in config.items() if value is not None}


def _ours(error: Any) -> BrokerError:
    kind = Unreachable if error.code() in _PASSING else BrokerError
    if error.code() in _OUT_OF_RANGE:
        kind = OffsetOutOfRange
    return kind(f"{error.name().lstrip('_')}: {error.str()}")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _ours(error.args[0]) from error


def _places(topic: str, offsets: Offsets) -> list[Any]:
    return [TopicPartition(topic, partition, int(at)) for partition, at in offsets.items()]


class Admin:
    def __init__(self, connection: Connection, seconds: float) -> None:
        self._connection = connection
        self._committers: dict[str, Any] = {}
        with _translated():
            self._admin = admin.AdminClient(_config(connection))
            try:
                self._admin.list_topics(timeout=seconds)
            finally:
                self._admin.poll(0)

    def _answer(self, futures: Mapping[Any, Any], *, unless: int | None = None) -> Any:
        """The result of a request about one thing, or None if it ends in the error `unless`."""
        (future,) = futures.values()
        try:
            return future.result()
        except KafkaException as error:
            if error.args[0].code() == unless:
                return None
            raise _ours(error.args[0]) from error

    @_translated()
    def topic_names(self) -> list[str]:
        return list(self._admin.list_topics(timeout=client.REQUEST_SECONDS).topics)

    @_translated()
    def describe(self, topic: str) -> client.TopicInfo | None:
        self._admin.poll(0)  # Log lines queue up until they are polled.
        # While the broker is down, this call waits quietly where the next would keep a core busy.
        self._admin.list_topics(topic, client.REQUEST_SECONDS)
        asked = self._admin.describe_topics(confluent.TopicCollection([topic]), **_TIMEOUT)
        found = self._answer(asked, unless=KafkaError.UNKNOWN_TOPIC_OR_PART)
        if found is None:
            return None
        high = found.topic_id.get_most_significant_bits() % 2**64
        bits = high << 64 | found.topic_id.get_least_significant_bits() % 2**64
        return client.TopicInfo(str(uuid.UUID(int=bits)) if bits else None, len(found.partitions))

    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions or -1, config=dict(config))
        asked = self._admin.create_topics([wanted], **_TIMEOUT)
        self._answer(asked, unless=KafkaError.TOPIC_ALREADY_EXISTS)

    def config(self, topic: str) -> dict[str, str]:
        asked = self._admin.describe_configs([admin.ConfigResource("topic", topic)], **_TIMEOUT)
        return {name: setting.value for name, setting in self._answer(asked).items()}

    @_translated()
    def offsets(self, topic: str, partitions: Collection[int], edge: client.Edge) -> Offsets:
        spec = admin.OffsetSpec.earliest() if edge == "first" else admin.OffsetSpec.latest()
        levels = confluent.IsolationLevel
        asked = self._admin.list_offsets(
            {TopicPartition(topic, partition): spec for partition in partitions},
            isolation_level=levels.READ_COMMITTED if edge == "stable" else levels.READ_UNCOMMITTED,
            **_TIMEOUT,
        )
        return {place.partition: future.result().offset for place, future in asked.items()}

    @_translated()
    def committed(self, group: str, topic: str) -> Offsets:
        found = self.describe(topic)
        places = [TopicPartition(topic, p) for p in range(found.partitions if found else 0)]
        answers = places and self._committer(group).committed(places, client.REQUEST_SECONDS)
        return {at.partition: at.offset for at in _checked(answers) if at.offset >= 0}

    @_translated()
    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        _checked(self._committer(group).commit(offsets=_places(topic, offsets), asynchronous=False))

    def _committer(self, group: str) -> Any:
        """A consumer that reads nothing.

        The admin client's own calls about groups can abort the process when a broker restarts.
        """
        if group not in self._committers:
            milliseconds = int(client.REQUEST_SECONDS * 1000)
            config = {
                "enable.auto.commit": False,
                "group.id": group,
                "session.timeout.ms": milliseconds,  # how long a commit waits for a coordinator
                "socket.timeout.ms": milliseconds,
            }
            self._committers[group] = confluent.Consumer(_config(self._connection) | config)
        self._committers[group].poll(0)
        return self._committers[group]

    def close(self) -> None:
        """The library closes an admin client when it is collected, and has no other way."""
        for committer in self._committers.values():
            client.close_promptly(committer.close)


def _checked(places: list[Any]) -> list[Any]:
    for place in places:
        if place.error:
            raise _ours(place.error)
    return places


class Consumer:
    # The library insists on a group, though a consumer that only assigns never uses it.
    _ignored: Collection[int] = {KafkaError.GROUP_AUTHORIZATION_FAILED}

    def __init__(self, connection: Connection, topic: str, group: str = "streamlearn") -> None:
        self._topic = topic
        self._positions: Offsets = {}
        config = {
            "auto.offset.reset": "error",
            "check.crcs": True,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "fetch.max.bytes": client.FETCH_BYTES,
            "fetch.queue.backoff.ms": 10,
            "group.id": group,
            "heartbeat.interval.ms": client.HEARTBEAT_MS,
            "isolation.level": "read_committed",
            "max.partition.fetch.bytes": client.PARTITION_FETCH_BYTES,
            "partition.assignment.strategy": "range",
            "queued.max.messages.kbytes": client.FETCH_BYTES // 1024,
            "session.timeout.ms": client.SESSION_MS,
            "topic.metadata.refresh.interval.ms": client.GROUP_METADATA_MS,
        }
        with _translated():
            self._consumer = confluent.Consumer(_config(connection) | config)

    @_translated()
    def assign(self, offsets: Offsets) -> None:
        self._positions = dict(offsets)
        self._consumer.resume(self._consumer.assignment())
        self._consumer.assign(_places(self._topic, offsets))

    @_translated()
    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self._topic, partition)])

    def poll(
        self, seconds: float, limit: int, *, keys: bool = False, timestamps: bool = False
    ) -> list[Messages]:
        polled = self._consume(seconds, limit)
        events = list(filter(Message.error, polled))
        ends = self._partition_ends(events)
        if events:
            polled = [message for message in polled if message.error() is None]
        by_partition: dict[int, list[Any]] = {}
        for partition, run in groupby(polled, Message.partition):
            by_partition.setdefault(partition, []).extend(run)
        chunks = [
            Messages(
                partition,
                list(map(Message.offset, messages)),
                list(map(Message.value, messages)),
                list(map(Message.key, messages)) if keys else None,
                [message.timestamp()[1] for message in messages] if timestamps else None,
            )
            for partition, messages in by_partition.items()
        ]
        for chunk in chunks:
            self._positions[chunk.partition] = chunk.offsets[-1] + 1
        for partition, end in ends.items():
            self._positions[partition] = max(self._positions[partition], end)
        return chunks

    @_translated()
    def _consume(self, seconds: float, limit: int) -> list[Any]:
        # Asked for many, the library waits to fill the batch; so wait for the first one only.
        polled: list[Any] = self._consumer.consume(1, seconds)
        if polled and limit > 1:
            polled += self._consumer.consume(limit - 1, 0)
        return polled

    def _partition_ends(self, events: Sequence[Any]) -> Offsets:
        """Errors and ends of partitions come among the messages. Raise those, return these."""
        ends = {}
        for event in events:
            code = event.error().code()
            if code == KafkaError._PARTITION_EOF:
                ends[event.partition()] = event.offset()
            elif code not in _PASSING and code not in self._ignored:
                raise _ours(event.error())
        return ends

    def positions(self) -> Offsets:
        return dict(self._positions)

    def close(self) -> None:
        client.close_promptly(self._consumer.close)


class Member(Consumer):
    _ignored = ()

    def __init__(
        self, connection: Connection, topic: str, group: str, stopping: Callable[[], bool]
    ) -> None:
        super().__init__(connection, topic, group)
        self._notes = client.RebalanceNotes()
        self._consumer.subscribe(
            [topic],
            on_assign=self._on_assign,
            on_revoke=lambda *_: self._on_revoke(lost=False),
            on_lost=lambda *_: self._on_revoke(lost=True),
        )

    def _consume(self, seconds: float, limit: int) -> list[Any]:
        before = self._notes.count
        polled = super()._consume(seconds, limit)
        return polled if self._notes.count == before else []

    def take_rebalance(self) -> client.Rebalance | None:
        return self._notes.take()

    def commit(self, offsets: Offsets) -> None:
        with suppress(KafkaException):
            self._consumer.commit(offsets=_places(self._topic, offsets), asynchronous=True)

    def _on_assign(self, consumer: Any, assigned: Sequence[Any]) -> None:
        # The library cannot seek in a partition that was paused before its first fetch.
        consumer.assign([])
        self._notes.note([place.partition for place in assigned])

    def _on_revoke(self, *, lost: bool) -> None:
        self._positions = {}
        self._notes.note(lost=lost)


class Producer:
    def __init__(self, connection: Connection, max_bytes: int, compress: bool) -> None:
        failures: list[Any] = []
        self._failures = failures
        config = {
            "batch.size": min(client.BATCH_BYTES, max_bytes),
            "compression.type": "zstd" if compress else "none",
            "delivery.report.only.error": True,
            "enable.idempotence": True,
            "linger.ms": client.LINGER_MS,
            "message.max.bytes": max(max_bytes, 1000),
            "message.timeout.ms": 0,
            "on_delivery": lambda error, _: failures.append(error),
            "partitioner": "murmur2_random",
        }
        with _translated():
            self._producer = confluent.Producer(_config(connection) | config)

    def send(
        self,
        topic: str,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        partition: int | None = None,
        headers: client.Headers = (),
    ) -> int:
        produce, queued = self._producer.produce, 0
        target = -1 if partition is None else partition
        with suppress(BufferError), _translated():
            for value, key in zip(values, keys or repeat(None), strict=False):
                if headers:
                    produce(topic, value, key, target, headers=list(headers))
                else:  # Keywords slow the call down.
                    produce(topic, value, key, target)
                queued += 1
        return queued

    @_translated()
    def flush(self, seconds: float) -> bool:
        waiting: int = self._producer.flush(seconds)
        if self._failures:
            raise BrokerError(str(_ours(self._failures[0])))
        return waiting == 0

    def close(self) -> None:
        self._producer.purge()
        self._producer.poll(0)
