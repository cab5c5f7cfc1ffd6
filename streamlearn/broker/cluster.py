"""A cluster that has answered: the way to its clients, and to the topics that a job needs."""

import difflib
import importlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Self, TypeVar, cast

from streamlearn.broker.client import (
    MAX_MESSAGE_BYTES,
    BrokerError,
    Client,
    Consumer,
    Edge,
    Member,
    Offsets,
    Producer,
    TopicInfo,
    Unreachable,
)
from streamlearn.broker.diagnosis import why_not_connected
from streamlearn.broker.settings import Connection, check_topic_name
from streamlearn.errors import StreamlearnError, quoted

log = logging.getLogger(__name__)

T = TypeVar("T")

START_SECONDS = 6.0


def load_client(name: str) -> Client:
    module = f"streamlearn.broker.{name.replace('-', '_')}_client"
    try:
        return cast(Client, importlib.import_module(module))
    except ModuleNotFoundError as error:
        if error.name != "confluent_kafka":
            raise
        raise StreamlearnError(
            "--client confluent needs the confluent-kafka package. "
            "Install streamlearn with its extra, streamlearn[confluent], or leave the option out."
        ) from None


class Cluster:
    """For starting a job: its calls retry for a few seconds, then fail in words for the user."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._client = load_client(connection.client)
        if connection.mechanism == "PLAIN" and not connection.uses_tls:
            log.warning("SASL_PLAINTEXT with PLAIN sends the password unencrypted.")
        try:
            self.admin = self._client.Admin(connection, START_SECONDS)
        except Unreachable as error:
            raise StreamlearnError(why_not_connected(connection)) from error

    def consumer(self, topic: str) -> Consumer:
        return self.ask(
            f"read topic {topic}", lambda: self._client.Consumer(self.connection, topic)
        )

    def member(self, topic: str, group: str, stopping: Callable[[], bool]) -> Member:
        return self.ask(
            f"join group {group}",
            lambda: self._client.Member(self.connection, topic, group, stopping),
        )

    def producer(self, max_bytes: int = MAX_MESSAGE_BYTES, *, compress: bool = False) -> Producer:
        return self.ask(
            "write", lambda: self._client.Producer(self.connection, max_bytes, compress)
        )

    def ask(self, purpose: str, request: Callable[[], T]) -> T:
        """Make a request; `purpose` completes "Cannot ..." if it fails."""
        failed = f"Cannot {purpose} on Kafka at {self.connection.bootstrap_server}"
        deadline = time.monotonic() + START_SECONDS - 2
        while True:
            try:
                return request()
            except Unreachable as error:
                if time.monotonic() > deadline:
                    raise Unreachable(
                        f"{failed} ({error}). It answered at first: check that it is healthy, "
                        "and that its advertised.listeners can be reached from here."
                    ) from error
                time.sleep(0.1)
            except BrokerError as error:
                raise BrokerError(
                    f"{failed} ({error}). Check the broker's settings and this user's rights."
                ) from error

    def find_topic(self, topic: str) -> TopicInfo | None:
        check_topic_name(topic)
        return self.ask(f"look up topic {topic}", lambda: self.admin.describe(topic))

    def require_topic(self, topic: str) -> TopicInfo:
        if found := self.find_topic(topic):
            return found
        names = self.ask("list the topics", self.admin.topic_names)
        names = sorted(name for name in names if not name.startswith("__"))
        if similar := difflib.get_close_matches(topic, names, n=5):
            hint = f"Similar topics: {', '.join(similar)}."
        elif names:
            hint = f"It has {', '.join(names[:5])}{' and more' if len(names) > 5 else ''}."
        else:
            hint = "It has no topics."
        raise StreamlearnError(
            f"Kafka at {self.connection.bootstrap_server} has no topic {quoted(topic)}. {hint} "
            "Correct --topic, or create it, for example with `streamlearn publish`."
        )

    def ensure_topic(
        self, topic: str, partitions: int | None = None, config: Mapping[str, str] | None = None
    ) -> TopicInfo:
        """Create the topic if it is missing. One that exists is taken as it is."""
        if found := self.find_topic(topic):
            return found

        def describe_created() -> TopicInfo:
            if created := self.admin.describe(topic):
                return created
            raise Unreachable("it has not appeared")

        purpose = f"create the missing topic {topic}"
        self.ask(purpose, lambda: self.admin.create(topic, partitions, config or {}))
        log.info("Created topic %s.", topic)
        return self.ask(purpose, describe_created)

    def topic_config(self, topic: str) -> dict[str, str]:
        return self.ask(f"read the settings of topic {topic}", lambda: self.admin.config(topic))

    def message_limit(self, topic: str, most: int = MAX_MESSAGE_BYTES) -> int:
        """The size of the largest message, with its framing, that we can write to the topic."""
        try:
            return min(most, int(self.topic_config(topic)["max.message.bytes"]))
        except Unreachable:
            raise
        except BrokerError:
            # The right to write to a topic does not include the right to see its settings.
            return MAX_MESSAGE_BYTES

    def offsets(self, topic: str, partitions: int, edge: Edge) -> Offsets:
        return self.ask(
            f"read the offsets of topic {topic}",
            lambda: self.admin.offsets(topic, range(partitions), edge),
        )

    def close(self) -> None:
        self.admin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
