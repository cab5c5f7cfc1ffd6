"""The client seam on kafka-python."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

import kafka
from kafka import errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.structs import OffsetAndMetadata, TopicPartition

from streamlearn.broker import client
from streamlearn.broker.client import BrokerError, OffsetOutOfRange, Offsets, Unreachable
from streamlearn.broker.settings import Connection
from streamlearn.stream import Messages

client.tame_logger("kafka")

_FOREVER_MS = 2**31 - 1
_STUCK_JOIN_SECONDS = client.SESSION_MS / 1000 + 3
"""A sound join waits out a dead member's session at most. On a busy machine one can get lost."""


class _Network(KafkaNetClient):  # type: ignore[misc]
    """Mends two faults of the library, through its `kafka_client` setting."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # The clients accept this setting, but do not hand it on to where it acts.
        self.cluster.config["allow_auto_create_topics"] = False

    def poll(self, timeout_ms: float | None = None, future: Any = None) -> Any:
        # A producer with messages to send would keep a core busy for a whole outage.
        if not any(self.is_ready(broker.node_id) for broker in self.cluster.brokers()):
            time.sleep(0.005)
        return super().poll(timeout_ms, future)


def _config(connection: Connection, seconds: float = client.REQUEST_SECONDS) -> dict[str, Any]:
    return {
        "bootstrap_servers": connection.servers,
        "bootstrap_timeout_ms": seconds * 1000,
        "client_id": "streamlearn",
        "kafka_client": _Network,
        "reconnect_backoff_max_ms": client.RECONNECT_MS,
        "security_protocol": connection.security_protocol,
        "sasl_mechanism": connection.mechanism,
        "sasl_plain_username": connection.sasl_username,
        "sasl_plain_password": connection.sasl_password,
        "ssl_context": connection.tls_context() if connection.uses_tls else None,
    }


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OffsetOutOfRange(str(error)) from error
    except errors.KafkaError as error:
        # The library would retry a damaged batch, but its consumer never gets past one.
        passing = error.retriable and not isinstance(error, errors.CorruptRecordError)
        raise (Unreachable if passing else BrokerError)(str(error)) from error


class Admin:
    def __init__(self, connection: Connection, seconds: float) -> None:
        self._config = _config(connection, seconds)
        self._config["request_timeout_ms"] = int(client.REQUEST_SECONDS * 1000)
        self._coordinator_failed = False
        with _translated():
            self._admin = kafka.KafkaAdminClient(**self._config)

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
        return client.TopicInfo(found.get("topic_id"), len(found["partitions"]))

    @_translated()
    def create(self, topic: str, partitions: int | None, config: Mapping[str, str]) -> None:
        wanted = {topic: {"num_partitions": partitions or -1, "configs": config}}
        (result,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
        if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
            raise errors.for_code(result["error_code"])(result["error_message"])

    @_translated()
    def config(self, topic: str) -> dict[str, str]:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        if not (settings := found["topic"][topic]):
            # The library drops the error code of this answer.
            raise BrokerError(f"The broker does not show the settings of topic {topic}.")
        return {name: setting["value"] for name, setting in settings.items()}

    @_translated()
    def offsets(self, topic: str, partitions: Collection[int], edge: client.Edge) -> Offsets:
        spec = OffsetSpec.EARLIEST if edge == "first" else OffsetSpec.LATEST
        found = self._admin.list_partition_offsets(
            {TopicPartition(topic, partition): spec for partition in partitions},
            isolation_level="read_committed" if edge == "stable" else "read_uncommitted",
        )
        return {place.partition: at.offset for place, at in found.items()}

    def committed(self, group: str, topic: str) -> Offsets:
        with self._asking_coordinator():
            found = self._admin.list_group_offsets(group)[group]
        return {place.partition: at.offset for place, at in found.items() if place.topic == topic}

    def commit(self, group: str, topic: str, offsets: Offsets) -> None:
        with self._asking_coordinator():
            for outcome in self._admin.alter_group_offsets(
                group, _commits(topic, offsets)
            ).values():
                if outcome is not errors.NoError:
                    raise outcome()

    def close(self) -> None:
        client.close_promptly(self._admin.close)

    @contextmanager
    def _asking_coordinator(self) -> Iterator[None]:
        """The library remembers a group's coordinator for good, so start anew after a failure."""
        with _translated():
            if self._coordinator_failed:
                stale, self._admin = self._admin, kafka.KafkaAdminClient(**self._config)
                self._coordinator_failed = False
                stale.close()
            try:
                yield
            except errors.RetriableError:
                self._coordinator_failed = True
                raise


def _commits(topic: str, offsets: Offsets) -> dict[Any, Any]:
    return {TopicPartition(topic, p): OffsetAndMetadata(at) for p, at in offsets.items()}


class Consumer:
    def __init__(self, connection: Connection, topic: str, **group_config: Any) -> None:
        self._topic = topic
        self._reading: list[Any] = []
        with _translated():
            self._consumer = kafka.KafkaConsumer(
                **_config(connection),
                **group_config,
                auto_offset_reset="none",
                enable_auto_commit=False,
                fetch_max_bytes=client.FETCH_BYTES,
                isolation_level="read_committed",
                max_partition_fetch_bytes=client.PARTITION_FETCH_BYTES,
                metrics_enabled=False,
            )

    def assign(self, offsets: Offsets) -> None:
        self._reading = [TopicPartition(self._topic, partition) for partition in offsets]
        self._select()
        for place in self._reading:
            self._consumer.seek(place, int(offsets[place.partition]))
        self._consumer.resume(*self._reading)

    def _select(self) -> None:
        self._consumer.assign(self._reading)

    def pause(self, partition: int) -> None:
        self._consumer.pause(TopicPartition(self._topic, partition))

    def poll(
        self, seconds: float, limit: int, *, keys: bool = False, timestamps: bool = False
    ) -> list[Messages]:
        polled = {}
        with suppress(Unreachable), _translated():
            polled = self._consumer.poll(seconds * 1000, limit)
        return [
            Messages(
                place.partition,
                [record.offset for record in records],
                [record.value for record in records],
                [record.key for record in records] if keys else None,
                [record.timestamp for record in records] if timestamps else None,
            )
            for place, records in polled.items()
        ]

    @_translated()
    def positions(self) -> Offsets:
        return {place.partition: self._consumer.position(place, 0) for place in self._reading}

    def close(self) -> None:
        client.close_promptly(lambda: self._consumer.close(autocommit=False, timeout_ms=1000))


class Member(Consumer, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, connection: Connection, topic: str, group: str, stopping: Callable[[], bool]
    ) -> None:
        super().__init__(
            connection,
            topic,
            group_id=group,
            heartbeat_interval_ms=client.HEARTBEAT_MS,
            metadata_max_age_ms=client.GROUP_METADATA_MS,
            partition_assignment_strategy=[RangePartitionAssignor],
            session_timeout_ms=client.SESSION_MS,
        )
        self._stopping = stopping
        self._notes = client.RebalanceNotes()
        self._joining = True
        with _translated():
            # A leader that does not know the topic yet hands out nothing, and must join again.
            self._consumer.partitions_for_topic(topic)
        self._consumer.subscribe([topic], listener=self)

    def _select(self) -> None:
        self._consumer.pause(*self._consumer.assignment())

    def poll(
        self, seconds: float, limit: int, *, keys: bool = False, timestamps: bool = False
    ) -> list[Messages]:
        polled = super().poll(seconds, limit, keys=keys, timestamps=timestamps)
        # The library throws away a join that ends between polls, and the group starts over.
        since = time.monotonic()
        while self._joining and not self._stopping():
            super().poll(0.2, 1)
            if self._joining and time.monotonic() - since > _STUCK_JOIN_SECONDS:
                self._consumer.unsubscribe()
                self._consumer.subscribe([self._topic], listener=self)
                since = time.monotonic()
        return polled

    def take_rebalance(self) -> client.Rebalance | None:
        return self._notes.take()

    def commit(self, offsets: Offsets) -> None:
        with suppress(errors.KafkaError):
            self._consumer.commit_async(_commits(self._topic, offsets))

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        for place in assigned:
            # Even a paused partition must have some position, or polling raises.
            self._consumer.seek(place, 0)
        self._joining = False
        self._notes.note([place.partition for place in assigned])

    def on_partitions_revoked(self, revoked: Collection[Any], lost: bool = False) -> None:
        self._reading = []
        self._joining = True
        self._notes.note(lost=lost)

    def on_partitions_lost(self, lost: Collection[Any]) -> None:
        self.on_partitions_revoked(lost, lost=True)


class _ClosableProducer(kafka.KafkaProducer):  # type: ignore[misc]
    """The library's `close` stops halfway if its flush times out, and tries again at exit."""

    def flush(self, timeout: float) -> None:
        with suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class Producer:
    def __init__(self, connection: Connection, max_bytes: int, compress: bool) -> None:
        self._receipts: list[Any] = []
        with _translated():
            self._producer = _ClosableProducer(
                **_config(connection),
                batch_size=min(client.BATCH_BYTES, max_bytes),
                compression_type="zstd" if compress else None,
                delivery_timeout_ms=_FOREVER_MS,
                enable_idempotence=True,
                linger_ms=client.LINGER_MS,
                max_block_ms=250,
                max_request_size=max_bytes,
                metrics_enabled=False,
            )

    def send(
        self,
        topic: str,
        values: Sequence[bytes],
        keys: Sequence[bytes | None] | None = None,
        partition: int | None = None,
        headers: client.Headers = (),
    ) -> int:
        send, keep, listed = self._producer.send, self._receipts.append, list(headers)
        before = len(self._receipts)
        with suppress(Unreachable), _translated():
            for value, key in zip(values, keys or repeat(None), strict=False):
                keep(send(topic, value, key, listed, partition))
        return len(self._receipts) - before

    def flush(self, seconds: float) -> bool:
        self._producer.flush(seconds)
        # The library's flush only logs a failure, so each receipt is read.
        self._receipts = [sent for sent in self._receipts if not sent.is_done or sent.exception]
        for sent in self._receipts:
            if sent.exception:
                raise BrokerError(str(sent.exception))
        return not self._receipts

    def close(self) -> None:
        self._producer.close(0)
