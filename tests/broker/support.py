"""Small steps that the broker tests share."""

import logging
from contextlib import closing, contextmanager

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.positions import TopicPosition
from streamlearn.broker.settings import Connection
from streamlearn.broker.source import TopicSource
from tests.kafka_support import wait_until


def never():
    return False


def connected(broker, client="kafka-python", stopping=never):
    return closing(Cluster(Connection(broker.address, client), stopping))


@contextmanager
def reading(cluster, topic, resume=None, start="earliest", group="unused", **options):
    """A lone daemon's source, from a saved position if there is one."""
    if resume:
        position = TopicPosition.from_json(resume, topic)
    else:
        position = TopicPosition.at_start(cluster, topic, start)
    with closing(TopicSource(cluster, position, group, **options)) as source:
        yield source


def numbered(count):
    return [b"%d" % number for number in range(count)]


def values_of(chunks, partition=None):
    return [v for chunk in chunks if partition in (None, chunk.partition) for v in chunk.values]


def drain(source):
    """All chunks up to the source's end."""
    chunks = []

    def ended():
        more = source.read()
        chunks.extend(more or ())
        return more is None

    wait_until(ended, pause=0)
    return chunks


def take(source, count):
    """Chunks until they hold at least `count` messages."""
    chunks = []

    def enough():
        chunks.extend(source.read())
        return sum(len(chunk.values) for chunk in chunks) >= count

    wait_until(enough, pause=0)
    return chunks


def warnings_in(caplog):
    ours = [record for record in caplog.records if record.name.startswith("streamlearn")]
    return [record.getMessage() for record in ours if record.levelno >= logging.WARNING]
