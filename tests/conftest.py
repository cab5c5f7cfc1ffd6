"""Fixtures for tests on real Apache Kafka. The helpers that go with them are in kafka_support."""

import contextlib
import functools
import importlib.util
import socket

import hypothesis
import pytest

from scripts.kafka_broker import BrokerUnavailable, KafkaBroker
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.settings import CLIENTS, Connection
from tests import kafka_support

# The same examples on every run, and no deadline, which compiling a kernel would miss.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None)
hypothesis.settings.load_profile("seeded")


def _start(stack, kind=KafkaBroker, **options):
    try:
        return stack.enter_context(kind(**options))
    except BrokerUnavailable as error:
        reason = f"No Kafka broker: {error}"
    kafka_support.unavailable(reason)


@pytest.fixture(scope="session")
def broker():
    """Shared, so never stop it. It creates topics on demand, as many users' brokers do."""
    with contextlib.ExitStack() as stack:
        yield _start(stack, secure=True, settings={"auto.create.topics.enable": "true"})


@pytest.fixture
def private_broker():
    """Starts a broker that the test may stop, or a `KafkaCluster` if given; takes their options."""
    with contextlib.ExitStack() as stack:
        yield functools.partial(_start, stack)


@pytest.fixture
def new_topic(broker):
    """`new_topic(partitions=1, config=None)` creates a topic on `broker` and gives its name."""
    return functools.partial(kafka_support.create_topic, broker)


@pytest.fixture(scope="session")
def clients():
    """The names of both clients, for a costly test that serves them at once."""
    _require_confluent()
    return CLIENTS


@pytest.fixture(params=CLIENTS)
def client(request):
    if request.param == "confluent":
        _require_confluent()
    return request.param


def _require_confluent():
    if importlib.util.find_spec("confluent_kafka") is None:
        kafka_support.unavailable("confluent-kafka is not installed")


@pytest.fixture
def connection(broker, client):
    return Connection(broker.address, client)


@pytest.fixture
def cluster(connection):
    with contextlib.closing(Cluster(connection, lambda: False)) as opened:
        yield opened


@pytest.fixture
def dead_address():
    """A loopback port that is reserved for this test, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
