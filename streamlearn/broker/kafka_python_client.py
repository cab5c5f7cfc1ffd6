"""The interface of `client`, on kafka-python."""

import selectors
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import kafka
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.cluster import ClusterMetadata
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamlearn.broker import client
from streamlearn.broker.client import BrokerError, Fetched, Offsets, Rebalance, Retriable
from streamlearn.broker.settings import Connection, server_at
from streamlearn.broker.tokens import Tokens
from streamlearn.stream import Headers

client.redirect_log("kafka")
# The clients accept this setting but do not hand it on, and would bring a deleted topic back.
ClusterMetadata.DEFAULT_CONFIG["allow_auto_create_topics"] = False

_FOREVER_MS = 2**31 - 1


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self._tokens.current

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _config(connection: Connection, servers: Sequence[str]) -> dict[str, Any]:
    tokens = connection.tokens
    return {
        "bootstrap_servers": servers[0],  # a frozen one among them would use up the time-out
        "bootstrap_timeout_ms": client.REQUEST_SECONDS * 1000,
        "client_id": "streamlearn",
        "metadata_max_age_ms": client.METADATA_MS,
        "reconnect_backoff_ms": client.RECONNECT_MS // 4,  # or it asks a frozen broker again
        "reconnect_backoff_max_ms": client.RECONNECT_MS,
        "security_protocol": connection.security_protocol,
        "sasl_mechanism": connection.mechanism,
        "sasl_oauth_token_provider": tokens and _TokenProvider(tokens, connection.extensions),
        "sasl_plain_username": connection.sasl_username,
        "sasl_plain_password": connection.sasl_password,
        "ssl_context": connection.tls_context() if connection.uses_tls else None,
    }


def _retriable(error: Any) -> bool:
    return isinstance(error, errors.RetriableError | errors.UnknownBrokerIdError)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise client.OffsetOutOfRange(str(error)) from error
    except errors.KafkaError as error:
        raise (Retriable if _retriable(error) else BrokerError)(str(error)) from error


def _commits(topic: str, offsets: Offsets) -> dict[Any, Any]:
    return {TopicPartition(topic, p): OffsetAndMetadata(at) for p, at in offsets.items()}


class Admin:
    @_translated()
    def __init__(self, connection: Connection, servers: Sequence[str]) -> None:
        self._admin = kafka.KafkaAdminClient(
            **_config(connection, servers), request_timeout_ms=int(client.REQUEST_SECONDS * 1000)
        )

    @_translated()
    def brokers(self) -> list[str]:
        found = self._admin.describe_cluster()["brokers"]
        return [server_at(broker["host"], broker["port"]) for broker in found]

    @_translated()
    def topic_names(self) -> list[str]:
        return list(self._admin.list_topics())

    @_translated()
    def describe(self, topic: str) -> client.TopicInfo | None:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        if found["error_code"]:
            raise errors.for_code(found["error_code"])()
        parts = found["partitions"]
        replicas = min(len(part["replica_nodes"]) for part in parts)
        online = frozenset(part["partition_index"] for part in parts if part["leader_id"] >= 0)
        return client.TopicInfo(found.get("topic_id"), len(parts), replicas, online)

    @_translated()
    def create(self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]) -> None:
        wanted = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        (result,) = self._admin.create_topics({topic: wanted}, raise_errors=False)["topics"]
        if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
            raise errors.for_code(result["error_code"])(result["error_message"])

    @_translated()
    def config(self, topic: str) -> dict[str, str]:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        if settings := found.get("topic", {}).get(topic):
            return {name: setting["value"] for name, setting in settings.items()}
        # The library drops this answer's error code. The broker may not know a new topic yet.
        (about,) = self._admin.describe_topics([topic])
        unknown = about["error_code"] == errors.UnknownTopicOrPartitionError.errno
        if unknown or "DESCRIBE_CONFIGS" in (about.get("authorized_operations") or ()):
            raise Retriable("the broker does not show them")
        raise BrokerError("the right DescribeConfigs is missing")

    @_translated()
    def offsets(self, topic: str, partitions: Collection[int], edge: client.Edge) -> Offsets:
        spec = OffsetSpec.EARLIEST if edge == "first" else OffsetSpec.LATEST
        spec = edge if isinstance(edge, int) else spec
        found = self._admin.list_partition_offsets(
            {TopicPartition(topic, partition): spec for partition in partitions},
            isolation_level="read_committed" if edge == "stable" else "read_uncommitted",
        )
        return {place.partition: at.offset for place, at in found.items()}

    @_translated()
    def has_members(self, group: str) -> bool:
        return bool(self._admin.describe_groups([group])[group]["members"])

    @_translated()
    def committed(self, group: str, topic: str) -> Offsets:
        found = self._admin.list_group_offsets(group)[group]
        return {place.partition: at.offset for place, at in found.items() if place.topic == topic}

    @_translated()
    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        for outcome in self._admin.alter_group_offsets(group, _commits(topic, offsets)).values():
            if outcome is not errors.NoError:
                raise outcome()

    def close(self) -> None:
        client.close_promptly(self._admin.close)


class Consumer(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    @_translated()
    def __init__(
        self, connection: Connection, servers: Sequence[str], role: client.Role, timeout: float
    ) -> None:
        self._topic, self._member, self._joining = role.topic, role.member, False
        self._keys = role.keys
        self._consumer = kafka.KafkaConsumer(
            **_config(connection, servers),
            auto_offset_reset="none",
            enable_auto_commit=False,
            fetch_max_bytes=client.FETCH_BYTES,
            group_id=role.group if role.member else None,
            heartbeat_interval_ms=client.HEARTBEAT_MS,
            isolation_level="read_committed",
            max_partition_fetch_bytes=client.PARTITION_FETCH_BYTES,
            metrics_enabled=False,
            partition_assignment_strategy=[RangePartitionAssignor],
            request_timeout_ms=int(timeout * 1000),
            retry_backoff_ms=10,  # it also sleeps this long if a fetch ends just as a poll begins
            session_timeout_ms=client.SESSION_MS,
        )
        if role.member:
            # A leader that does not know the topic yet hands out nothing, and must join again.
            with suppress(errors.KafkaError):
                self._consumer.partitions_for_topic(role.topic)

    def join(self, on_rebalance: Callable[[Rebalance], None], stopping: Callable[[], bool]) -> None:
        self._on_rebalance, self._stopping, self._joining = on_rebalance, stopping, True
        self._consumer.subscribe([self._topic], listener=self)

    def assign(self, offsets: Offsets) -> None:
        places = [TopicPartition(self._topic, partition) for partition in offsets]
        if not self._member:
            self._consumer.assign(places)
        self._consumer.pause(*self._consumer.assignment())
        for place in places:
            self._consumer.seek(place, int(offsets[place.partition]))
        self._consumer.resume(*places)

    def pause(self, partition: int) -> None:
        self._consumer.pause(TopicPartition(self._topic, partition))

    def poll(self, seconds: float, limit: int, timestamps: bool) -> list[Fetched]:
        polled, since = self._poll(seconds, limit), time.monotonic()
        # The library throws away a join that ends between polls, and the group starts over.
        while self._joining and not self._stopping():
            if time.monotonic() - since > client.JOIN_SECONDS:
                break
            self._poll(0.2, 1)
        return [
            Fetched(
                place.partition,
                client.offsets_of(run, attrgetter("offset")),
                [record.value for record in run],
                [record.key for record in run] if self._keys else None,
                [record.timestamp for record in run] if timestamps else None,
                headers=[record.headers for record in run] if self._keys else None,
                epoch=run[0].leader_epoch,
            )
            for place, records in polled.items()
            for run in client.by_epoch(records, attrgetter("leader_epoch"))
        ]

    def _poll(self, seconds: float, limit: int) -> dict[Any, list[Any]]:
        with suppress(Retriable), _translated():
            return dict(self._consumer.poll(seconds * 1000, limit))
        time.sleep(seconds)
        return {}

    @_translated()
    def position(self, partition: int) -> int:
        return int(self._consumer.position(TopicPartition(self._topic, partition), 0))

    def commit(self, offsets: Offsets) -> None:
        with suppress(errors.KafkaError):
            self._consumer.commit_async(_commits(self._topic, offsets))

    def close(self) -> None:
        self._on_rebalance = lambda _: None
        client.close_promptly(lambda: self._consumer.close(autocommit=False, timeout_ms=1000))

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for place in assigned:
            # Even a paused partition must have some position, or polling raises.
            self._consumer.seek(place, 0)
        self._joining = False
        self._on_rebalance(Rebalance(frozenset(at.partition for at in assigned), settled=True))

    def on_partitions_revoked(self, revoked: Collection[Any], lost: bool = False) -> None:
        self._joining = True
        self._on_rebalance(Rebalance(lost=lost))

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        self.on_partitions_revoked(lost, lost=True)


class _PacedSelector(selectors.DefaultSelector):
    """A producer with messages to send would keep a core busy for a whole outage."""

    _in_vain = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self._in_vain > 100 and timeout is not None:
            timeout = max(timeout, 0.01)
        events = super().select(timeout)
        self._in_vain = 0 if events else self._in_vain + 1
        return events


class _ClosableProducer(kafka.KafkaProducer):  # type: ignore[misc]
    """The library's `close` stops halfway if its flush times out, and tries again at exit."""

    def flush(self, timeout: float) -> None:
        with suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class Producer:
    def __init__(
        self, connection: Connection, servers: Sequence[str], max_bytes: int, batch_bytes: int
    ) -> None:
        self._connection, self._sizes = connection, (max_bytes, batch_bytes)
        self._unsent: deque[tuple[Any, ...]] = deque()
        self._sent: list[tuple[Any, tuple[Any, ...]]] = []
        self._producer = self._open(servers)

    @_translated()
    def _open(self, servers: Sequence[str]) -> Any:
        return _ClosableProducer(
            **_config(self._connection, servers),
            batch_size=self._sizes[1],
            delivery_timeout_ms=_FOREVER_MS,
            enable_idempotence=True,
            linger_ms=client.LINGER_MS,
            max_block_ms=250,
            max_request_size=self._sizes[0],
            metrics_enabled=False,
            request_timeout_ms=client.WRITE_MS,
            selector=_PacedSelector,
        )

    def send(
        self,
        topic: str,
        values: Iterable[bytes | None],
        keys: Iterable[bytes | None],
        partition: int | None,
        headers: Iterable[Headers | None],
    ) -> None:
        for value, key, own in zip(values, keys, headers, strict=False):
            # The library cannot send a header without a value.
            listed = [(name, text or b"") for name, text in own] if own else None
            self._unsent.append((topic, value, key, listed, partition))
        self._hand_over()

    def _hand_over(self) -> None:
        """The library takes no message until it knows the topic's partitions."""
        send, unsent, sent = self._producer.send, self._unsent, self._sent
        with suppress(Retriable), _translated():
            while unsent:
                sent.append((send(*unsent[0]), unsent.popleft()))

    def flush(self, seconds: float) -> int:
        self._hand_over()
        self._producer.flush(seconds)
        # The library's flush only logs a failure, so each receipt is read.
        self._sent = [sent for sent in self._sent if not sent[0].succeeded()]
        for receipt, _ in self._sent:
            if receipt.exception and not _retriable(receipt.exception):
                raise BrokerError(str(receipt.exception))
        if self._sent and self._sent[0][0].failed():
            time.sleep(seconds)  # until `reconnect` sends it again
        return len(self._sent) + len(self._unsent)

    def reconnect(self, servers: Sequence[str]) -> None:
        """The library never returns to its bootstrap servers."""
        old, self._producer = self._producer, self._open(servers)
        self._unsent.extendleft(m for receipt, m in reversed(self._sent) if not receipt.succeeded())
        self._sent = []
        old.close(0)

    def close(self) -> None:
        self._producer.close(0)
