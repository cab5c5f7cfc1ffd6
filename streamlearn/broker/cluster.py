"""A Kafka cluster: the way to its clients and its topics, through outages."""

import difflib
import importlib
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar, cast

from streamlearn.broker.client import (
    REQUEST_SECONDS,
    Admin,
    BrokerError,
    Client,
    Edge,
    Offsets,
    Retriable,
    TopicInfo,
)
from streamlearn.broker.probe import answering_server
from streamlearn.broker.settings import Connection, check_topic_name
from streamlearn.errors import StreamlearnError, quoted

log = logging.getLogger(__name__)

T = TypeVar("T")

START_SECONDS = 6.0
ADVERTISED_SECONDS = 30.0
"""Longer than a cluster goes on advertising a dead broker."""
METADATA_LAG_SECONDS = 3.0
"""For this long, a broker that is behind may deny a topic, or take itself for a leader."""


class Interrupted(Exception):
    """The process was asked to stop while it waited for Kafka."""


class Cluster:
    """For any thread. It raises at once if no server answers; after that, outages are waited out.

    Every wait ends in `Interrupted` once `stopping()` is true.
    """

    def __init__(self, connection: Connection, stopping: Callable[[], bool]) -> None:
        self.connection, self.stopping = connection, stopping
        self.client = _load_client(connection.client)
        self.name = f"Kafka at {connection.bootstrap_server}"
        self.outages = 0
        """How often it has come back after no broker answered. Older clients may never find it."""
        self._down = False
        self._servers = frozenset(connection.servers)
        self._admin: Admin | None = None
        self._lock = threading.Lock()
        self._seen_at: dict[str, float] = {}
        if connection.mechanism == "PLAIN" and not connection.uses_tls:
            log.warning("SASL_PLAINTEXT with PLAIN sends the password unencrypted.")
        if connection.tokens and not connection.uses_tls:
            log.warning("SASL_PLAINTEXT with OAUTHBEARER sends the token unencrypted.")
        self._retry(self._connected_admin, START_SECONDS)
        try:
            self._retry(self._reach_advertised_broker, ADVERTISED_SECONDS)
        except Retriable as error:
            self.close()
            raise Retriable(
                f"{self.name} answered, but no broker has at the address that it advertises. "
                f"Check advertised.listeners. {error}"
            ) from error

    def servers(self) -> list[str]:
        """For a new client: a server that has just answered, then all others that are known."""
        try:
            server = answering_server(self.connection, self._servers)
        except Retriable:
            self._down = True
            raise
        self.outages += self._down
        self._down = False
        return list(dict.fromkeys([server, *self._servers]))

    def request(self, call: Callable[[Admin], T]) -> T:
        """One try. A failed admin client is replaced, since it may know too few brokers."""
        admin = self._connected_admin()
        try:
            return call(admin)
        except Retriable:
            if self._admin is admin:
                self._admin = None
                closing = threading.Timer(2 * REQUEST_SECONDS, admin.close)  # others may use it
                closing.daemon = True
                closing.start()
            raise
        except RuntimeError as error:
            if self._admin is admin:
                raise
            raise Retriable("the admin client was replaced") from error

    def patiently(self, purpose: str, action: Callable[[], T]) -> T:
        """Repeat `action` until it raises no `Retriable`. `purpose` completes "Cannot ..."."""
        failed = f"Cannot {purpose} on {self.name}"
        try:
            return self._retry(action, math.inf, failed)
        except BrokerError as error:
            raise BrokerError(
                f"{failed} ({error}). Check the broker's settings and this user's rights."
            ) from error

    def ask(self, purpose: str, call: Callable[[Admin], T]) -> T:
        """`request`, `patiently`."""
        return self.patiently(purpose, lambda: self.request(call))

    def describe(self, topic: str) -> TopicInfo | None:
        """One try; None if there is no such topic."""
        if found := self.request(lambda admin: admin.describe(topic)):
            self._seen_at[topic] = time.monotonic()
        elif time.monotonic() - self._seen_at.get(topic, -math.inf) < METADATA_LAG_SECONDS:
            raise Retriable(f"a broker does not know topic {topic}")
        return found

    def edges(self, topic: str, edge: Edge) -> tuple[TopicInfo | None, Offsets]:
        """One try: the topic, and the offsets of those partitions that are online."""
        found = self.describe(topic)
        if found is None or not found.online:
            return found, {}
        offsets = self.request(lambda admin: admin.offsets(topic, found.online, edge))
        # confluent-kafka gives -1001 when a leader has just gone.
        if min(offsets.values()) < (-1 if isinstance(edge, int) else 0):
            raise Retriable("a partition's leader gave no offset")
        return found, offsets

    def offsets(self, topic: str, edge: Edge, *, online_only: bool = False) -> Offsets:
        """Waits until every partition is online, unless `online_only`."""

        def of_all() -> Offsets:
            found, offsets = self.edges(topic, edge)
            if found is None:
                raise BrokerError("it was deleted")
            if len(offsets) < found.partitions and not online_only:
                raise Retriable("a partition has no leader")
            return offsets

        return self.patiently(f"read the offsets of topic {topic}", of_all)

    def committed(self, group: str, topic: str) -> Offsets:
        return self.ask(f"read the offsets of group {group}", lambda a: a.committed(group, topic))

    def topic_config(self, topic: str) -> dict[str, str]:
        return self.ask(f"read the settings of topic {topic}", lambda admin: admin.config(topic))

    def find_topic(self, topic: str) -> TopicInfo | None:
        check_topic_name(topic)
        return self.patiently(f"look up topic {topic}", lambda: self.describe(topic))

    def require_topic(self, topic: str) -> TopicInfo:
        if found := self.find_topic(topic):
            return found
        names = self.ask("list the topics", lambda admin: admin.topic_names())
        names = sorted(name for name in names if not name.startswith("__"))
        if similar := difflib.get_close_matches(topic, names, n=5):
            hint = f"Similar topics: {', '.join(similar)}."
        elif names:
            hint = f"It has {', '.join(names[:5])}{' and more' if len(names) > 5 else ''}."
        else:
            hint = "It has no topics."
        raise StreamlearnError(
            f"{self.name} has no topic {quoted(topic)}. {hint} "
            "Correct --topic, or create it, for example with `streamlearn publish`."
        )

    def ensure_topic(
        self, topic: str, partitions: int = -1, replicas: int = 1, config: Mapping[str, str] = {}
    ) -> TopicInfo:
        """Create the topic if it is missing. One that exists is taken as it is.

        In place of a single replica it gets the broker's default, which may be more.
        """
        counts = partitions, replicas if replicas > 1 else -1
        purpose = f"create the missing topic {topic}"
        while not (found := self.find_topic(topic)):
            self.ask(purpose, lambda admin: admin.create(topic, *counts, config))
            self._seen_at[topic] = time.monotonic()
            log.info("Created topic %s.", topic)
        return found

    def close(self) -> None:
        if admin := self._admin:
            admin.close()

    def _connected_admin(self) -> Admin:
        with self._lock:
            admin = self._admin
            if admin is None:
                admin = self._admin = self._log_in(self.servers())
                with suppress(BrokerError):  # the only bootstrap server may be the next to stop
                    self._servers = self._servers.union(admin.brokers())
            return admin

    def _log_in(self, servers: list[str]) -> Admin:
        connection = self.connection
        try:
            return self.client.Admin(connection, servers)
        except Retriable as error:
            try:
                answering_server(connection, servers[:1])
            except Retriable:  # it has just died or frozen
                if not (others := servers[1:]):
                    raise
                first = answering_server(connection, others)
                return self._log_in(list(dict.fromkeys([first, *others])))
            remedy = "no more than its version. Check --security-protocol: it may want a login"
            if connection.tokens:
                remedy = (
                    "it refused the token. Check that it has not expired, any --sasl-extension, "
                    f"and that this port speaks {connection.security_protocol} with OAUTHBEARER"
                )
            elif connection.uses_sasl:
                remedy = (
                    f"it refused the login of {quoted(connection.sasl_username)} by "
                    f"{connection.mechanism}. Check the user name, the password and "
                    f"--sasl-mechanism, and that this port speaks {connection.security_protocol}"
                )
            raise Retriable(f"Kafka at {servers[0]} answers, but {remedy}.") from error

    def _reach_advertised_broker(self) -> None:
        answering_server(self.connection, self.request(lambda admin: admin.brokers()))

    def _retry(self, action: Callable[[], T], seconds: float, warning: str = "") -> T:
        began, pause = time.monotonic(), 0.0
        while True:
            try:
                return self._interruptibly(action, pause)
            except Retriable as error:
                waited = time.monotonic() - began
                if waited > seconds:
                    raise
                if warning and waited > REQUEST_SECONDS:
                    log.warning("%s yet (%s). Waiting.", warning, error)
                    warning = ""
                pause = min(2 * pause + 0.05, 1)

    def _interruptibly(self, action: Callable[[], T], pause: float) -> T:
        """In another thread, since neither library's calls can be cut short."""
        outcome: Future[T] = Future()

        def run() -> None:
            time.sleep(pause)
            try:
                outcome.set_result(action())
            except Exception as error:
                outcome.set_exception(error)

        if not self.stopping():
            threading.Thread(target=run, name="streamlearn-request", daemon=True).start()
        while not wait([outcome], 0.05).done:
            if self.stopping():
                raise Interrupted
        return outcome.result()


def _load_client(name: str) -> Client:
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
