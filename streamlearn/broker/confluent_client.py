"""The interface of `client`, on confluent-kafka."""

import threading
import time
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition, admin

from streamlearn.broker import client
from streamlearn.broker.client import BrokerError, Fetched, Offsets, Rebalance, Retriable
from streamlearn.broker.settings import Connection, server_at
from streamlearn.stream import Headers

_LOGGER = client.redirect_log("confluent_kafka")
_TIMEOUT = {"request_timeout": client.REQUEST_SECONDS}
_TOKEN_SECONDS = 1.0
_RETRIABLE_LOCAL_ERRORS = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._AUTHENTICATION,  # the next token may be accepted
    KafkaError._DESTROY,
    KafkaError._DESTROY_BROKER,
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._NOENT,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_BROKER,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._WAIT_COORD,
}


def _config(connection: Connection, servers: Sequence[str]) -> dict[str, Any]:
    config = {
        "allow.auto.create.topics": False,
        "bootstrap.servers": servers[0],  # a frozen one among them would cost seconds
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
        "topic.metadata.refresh.interval.ms": client.METADATA_MS,
    }
    if tokens := connection.tokens:
        # Told that each token is about to expire, the library keeps asking for the newest.
        rest = "streamlearn", connection.extensions
        config["oauth_cb"] = lambda _: (tokens.current, time.time() + _TOKEN_SECONDS, *rest)
    return {name: value for name, value in config.items() if value is not None}


def _keep_polling(connection: Connection, poll: Callable[[], object]) -> None:
    """The library takes a token only while it is polled. This lasts as long as `poll`'s object."""
    reference = weakref.WeakMethod(poll)

    def run() -> None:
        while alive := reference():
            alive()
            del alive
            time.sleep(_TOKEN_SECONDS / 4)

    if connection.tokens:
        threading.Thread(target=run, name="streamlearn-tokens", daemon=True).start()


def _ours(error: Any) -> BrokerError:
    # This library marks errors as retriable only in transactions; the other has Kafka's list.
    from kafka.errors import for_code

    code, text = error.code(), f"{error.name().lstrip('_')}: {error.str()}"
    if code in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
        return client.OffsetOutOfRange(text)
    retriable = code in _RETRIABLE_LOCAL_ERRORS or (code > 0 and for_code(code).retriable)
    return Retriable(text) if retriable else BrokerError(text)


@contextmanager
def _translated(unless: int | None = None) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if error.args[0].code() != unless:
            raise _ours(error.args[0]) from error


def _places(topic: str, offsets: Offsets) -> list[Any]:
    return [TopicPartition(topic, partition, int(at)) for partition, at in offsets.items()]


def _only(futures: Mapping[Any, Any]) -> Any:
    (future,) = futures.values()
    return future.result()


class Admin:
    @_translated()
    def __init__(self, connection: Connection, servers: Sequence[str]) -> None:
        self._config = _config(connection, servers)
        self._committers: dict[str, Any] = {}
        self._committing = threading.Lock()
        self._admin = admin.AdminClient(self._config)
        _keep_polling(connection, self._poll)
        try:
            self._first_metadata = self._admin.list_topics(timeout=client.REQUEST_SECONDS)
        finally:
            self._admin.poll(0)  # Log lines queue up until they are polled.

    def _poll(self) -> None:
        self._admin.poll(0)
        if self._committing.acquire(blocking=False):  # a commit needs to see its own errors
            for committer in list(self._committers.values()):
                with suppress(KafkaException):
                    committer.poll(0)
            self._committing.release()

    def brokers(self) -> list[str]:
        return [server_at(it.host, it.port) for it in self._first_metadata.brokers.values()]

    @_translated()
    def topic_names(self) -> list[str]:
        return list(self._admin.list_topics(timeout=client.REQUEST_SECONDS).topics)

    @_translated(unless=KafkaError.UNKNOWN_TOPIC_OR_PART)
    def describe(self, topic: str) -> client.TopicInfo | None:
        self._admin.poll(0)
        # While the brokers are down, this call waits quietly where the next would keep a core busy.
        listed = self._admin.list_topics(topic, client.REQUEST_SECONDS).topics[topic]
        if listed.error:
            raise KafkaException(listed.error)
        found = _only(self._admin.describe_topics(confluent.TopicCollection([topic]), **_TIMEOUT))
        high = found.topic_id.get_most_significant_bits() % 2**64
        bits = high << 64 | found.topic_id.get_least_significant_bits() % 2**64
        parts = listed.partitions.values()
        return client.TopicInfo(
            str(uuid.UUID(int=bits)) if bits else None,
            len(parts),
            min(len(part.replicas) for part in parts),
            frozenset(part.id for part in parts if part.leader >= 0),
        )

    @_translated(unless=KafkaError.TOPIC_ALREADY_EXISTS)
    def create(self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]) -> None:
        wanted = admin.NewTopic(topic, partitions, replicas, config=dict(config))
        _only(self._admin.create_topics([wanted], **_TIMEOUT))

    @_translated()
    def config(self, topic: str) -> dict[str, str]:
        asked = self._admin.describe_configs([admin.ConfigResource("topic", topic)], **_TIMEOUT)
        return {name: setting.value for name, setting in _only(asked).items()}

    @_translated()
    def offsets(self, topic: str, partitions: Collection[int], edge: client.Edge) -> Offsets:
        spec = admin.OffsetSpec.earliest() if edge == "first" else admin.OffsetSpec.latest()
        spec = admin.OffsetSpec.for_timestamp(edge) if isinstance(edge, int) else spec
        levels = confluent.IsolationLevel
        asked = self._admin.list_offsets(
            {TopicPartition(topic, partition): spec for partition in partitions},
            isolation_level=levels.READ_COMMITTED if edge == "stable" else levels.READ_UNCOMMITTED,
            **_TIMEOUT,
        )
        return {place.partition: future.result().offset for place, future in asked.items()}

    @_translated(unless=KafkaError.GROUP_ID_NOT_FOUND)
    def has_members(self, group: str) -> bool:
        return bool(_only(self._admin.describe_consumer_groups([group], **_TIMEOUT)).members)

    def committed(self, group: str, topic: str) -> Offsets:
        found = self.describe(topic)
        places = [TopicPartition(topic, p) for p in range(found.partitions if found else 1)]
        answers = self._as_group(group, lambda it: it.committed(places, client.REQUEST_SECONDS))
        return {at.partition: at.offset for at in answers if at.offset >= 0}

    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        places = _places(topic, offsets)
        self._as_group(group, lambda it: it.commit(offsets=places, asynchronous=False))

    @_translated()
    def _as_group(self, group: str, call: Callable[[Any], list[Any]]) -> list[Any]:
        """Through a consumer: the admin client's calls can abort the process in a restart."""
        with self._committing:
            if (committer := self._committers.get(group)) is None:
                milliseconds = int(client.REQUEST_SECONDS * 1000)
                config = {
                    "enable.auto.commit": False,
                    "group.id": group,
                    "session.timeout.ms": milliseconds,  # how long a commit waits for a coordinator
                    "socket.timeout.ms": milliseconds,
                }
                committer = self._committers[group] = confluent.Consumer(self._config | config)
                committer.poll(0)  # for a token
            try:
                places = call(committer)
            finally:
                # A missing right shows only here, while the call just times out.
                if (event := committer.poll(0)) is not None:
                    raise _ours(event.error())
        for place in places:
            if place.error:
                raise _ours(place.error)
        return places

    def close(self) -> None:
        """The library closes an admin client when it is collected, and has no other way."""
        committers, self._committers = self._committers, {}

        def close(committer: Any) -> None:
            with self._committing:
                committer.close()

        for committer in committers.values():
            client.close_promptly(partial(close, committer))


class Consumer:
    @_translated()
    def __init__(
        self, connection: Connection, servers: Sequence[str], role: client.Role, timeout: float
    ) -> None:
        self._topic, self._member, self._keys = role.topic, role.member, role.keys
        self._ends: Offsets = {}
        config = {
            "auto.offset.reset": "error",
            "check.crcs": True,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "fetch.max.bytes": client.FETCH_BYTES,
            "fetch.queue.backoff.ms": 10,
            "group.id": role.group,  # the library insists on one, even if it only assigns
            "heartbeat.interval.ms": client.HEARTBEAT_MS,
            "isolation.level": "read_committed",
            "max.partition.fetch.bytes": client.PARTITION_FETCH_BYTES,
            "partition.assignment.strategy": "range",
            "queued.max.messages.kbytes": client.FETCH_BYTES // 1024,
            "session.timeout.ms": client.SESSION_MS,
            "socket.timeout.ms": int(timeout * 1000),
        }
        self._consumer = confluent.Consumer(_config(connection, servers) | config)

    def join(self, on_rebalance: Callable[[Rebalance], None], stopping: Callable[[], bool]) -> None:
        def on_assign(consumer: Any, assigned: Sequence[Any]) -> None:
            # The library cannot seek in a partition that was paused before its first fetch.
            consumer.assign([])
            self._on_rebalance(Rebalance(frozenset(at.partition for at in assigned), settled=True))

        self._on_rebalance = on_rebalance
        self._consumer.subscribe(
            [self._topic],
            on_assign=on_assign,
            on_revoke=lambda *_: self._on_rebalance(Rebalance()),
            on_lost=lambda *_: self._on_rebalance(Rebalance(lost=True)),
        )

    @_translated()
    def assign(self, offsets: Offsets) -> None:
        self._ends = {}
        self._consumer.resume(self._consumer.assignment())
        self._consumer.assign(_places(self._topic, offsets))

    @_translated()
    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self._topic, partition)])

    @_translated()
    def poll(self, seconds: float, limit: int, timestamps: bool) -> list[Fetched]:
        # Asked for many, the library waits to fill the batch; so wait for the first one only.
        polled: list[Any] = self._consumer.consume(1, seconds)
        if polled and limit > 1:
            polled += self._consumer.consume(limit - 1, 0)
        if events := list(filter(Message.error, polled)):
            self._handle(events)
            polled = [message for message in polled if message.error() is None]
        by_partition: dict[int, list[Any]] = {}
        for partition, run in groupby(polled, Message.partition):
            by_partition.setdefault(partition, []).extend(run)
        return [
            Fetched(
                partition,
                client.offsets_of(run, Message.offset),
                list(map(Message.value, run)),
                list(map(Message.key, run)) if self._keys else None,
                [message.timestamp()[1] for message in run] if timestamps else None,
                headers=list(map(Message.headers, run)) if self._keys else None,
                epoch=-1 if run[0].leader_epoch() is None else run[0].leader_epoch(),
            )
            for partition, messages in by_partition.items()
            for run in client.by_epoch(messages, Message.leader_epoch)
        ]

    def _handle(self, events: Sequence[Any]) -> None:
        """Errors and ends of partitions come among the messages."""
        for event in events:
            code = event.error().code()
            if code == KafkaError._PARTITION_EOF:
                self._ends[event.partition()] = event.offset()
            elif code != KafkaError.GROUP_AUTHORIZATION_FAILED or self._member:
                with suppress(Retriable):
                    raise _ours(event.error())

    def position(self, partition: int) -> int:
        return self._ends.get(partition, 0)

    def commit(self, offsets: Offsets) -> None:
        with suppress(KafkaException):
            self._consumer.commit(offsets=_places(self._topic, offsets), asynchronous=True)

    def close(self) -> None:
        self._on_rebalance = lambda _: None
        client.close_promptly(self._consumer.close)


class Producer:
    @_translated()
    def __init__(
        self, connection: Connection, servers: Sequence[str], max_bytes: int, batch_bytes: int
    ) -> None:
        failures: list[Any] = []
        self._failures = failures
        config = {
            "batch.size": batch_bytes,
            "bootstrap.servers": ",".join(servers),  # it returns to them when it has lost all
            "delivery.report.only.error": True,
            "enable.idempotence": True,
            "linger.ms": client.LINGER_MS,
            "message.max.bytes": max(max_bytes, 1000),
            "message.timeout.ms": 0,
            "on_delivery": lambda error, _: failures.append(error),
            "partitioner": "murmur2_random",
            "queue.buffering.max.kbytes": 2**31 - 1,
            "request.timeout.ms": client.WRITE_MS,
            "socket.timeout.ms": client.WRITE_MS,
        }
        self._producer = confluent.Producer(_config(connection, servers) | config)
        _keep_polling(connection, self._poll)

    def _poll(self) -> None:
        self._producer.poll(0)

    @_translated()
    def send(
        self,
        topic: str,
        values: Iterable[bytes | None],
        keys: Iterable[bytes | None],
        partition: int | None,
        headers: Iterable[Headers | None],
    ) -> None:
        produce, target = self._producer.produce, -1 if partition is None else partition
        for value, key, own in zip(values, keys, headers, strict=False):
            if own:
                produce(topic, value, key, target, headers=list(own))
            else:  # Keywords slow the call down.
                produce(topic, value, key, target)

    @_translated()
    def flush(self, seconds: float) -> int:
        waiting: int = self._producer.flush(seconds)
        if self._failures:
            raise BrokerError(str(_ours(self._failures[0])))
        return waiting

    def reconnect(self, servers: Sequence[str]) -> None:
        """The library does so by itself."""

    def close(self) -> None:
        self._producer.purge()
        self._producer.poll(0)
