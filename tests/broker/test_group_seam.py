"""What sharing a topic in a consumer group needs from a client."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.outbox import Outbox
from streamlearn.broker.reader import Reader
from streamlearn.broker.settings import Connection
from tests import kafka_support as kafka
from tests.broker.support import never, numbered, values_of

RESTORED = 3
BOTH = {0, 1}


@pytest.fixture
def cluster(connection):
    with Cluster(connection) as opened:
        yield opened


class Worker:
    """Does slow work between polls, and "restores" every partition it gets to `RESTORED`."""

    def __init__(self):
        self.stop = threading.Event()
        self.rebalances = []
        self.owned = frozenset()
        self.read = {}

    def run(self, cluster, topic):
        with closing(cluster.member(topic, topic, self.stop.is_set)) as member:
            while not self.stop.is_set():
                for chunk in member.poll(0.01, 1):
                    self.read[chunk.partition] += chunk.offsets
                    member.commit(member.positions())
                if rebalance := member.take_rebalance():
                    self.read = {partition: [] for partition in rebalance.owned}
                    self.owned = rebalance.owned
                    self.rebalances.append(rebalance)
                    assert member.poll(0, 1) == [], "nothing may be read before it is restored"
                    member.assign(dict.fromkeys(rebalance.owned, RESTORED))
                time.sleep(0.05)

    def has_read(self, partitions, end):
        wanted = list(range(RESTORED, end))
        return len(self.read) == partitions and all(got == wanted for got in self.read.values())


@contextmanager
def working(cluster, topic):
    worker = Worker()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(worker.run, cluster, topic)
        try:
            yield worker
        finally:
            worker.stop.set()
            running.result()


def fill(broker, topic, count):
    for partition in BOTH:
        kafka.produce(broker, topic, numbered(count), partition=partition)


def test_partitions_follow_members_that_join_and_leave(broker, cluster, new_topic):
    topic = new_topic(2)
    fill(broker, topic, 6)
    with working(cluster, topic) as first:
        kafka.wait_until(lambda: first.has_read(2, end=6))
        with working(cluster, topic) as second:
            kafka.wait_until(lambda: first.has_read(1, end=6) and second.has_read(1, end=6))
            assert first.owned | second.owned == BOTH
            settled = len(first.rebalances), len(second.rebalances)
            fill(broker, topic, 30)
            kafka.wait_until(lambda: kafka.committed(broker, topic) == {0: 36, 1: 36}, pause=0.2)
            assert first.has_read(1, end=36) and second.has_read(1, end=36)
            assert (len(first.rebalances), len(second.rebalances)) == settled
        kafka.wait_until(lambda: first.owned == BOTH and all(first.read.values()))
        assert [offsets[0] for offsets in first.read.values()] == [RESTORED, RESTORED]
    assert not any(rebalance.lost for rebalance in first.rebalances)


MEMBER = """
import sys
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.settings import Connection

address, client, topic = sys.argv[1:]
member = Cluster(Connection(address, client)).member(topic, topic, lambda: False)
while True:
    member.poll(0.1, 1)
    if rebalance := member.take_rebalance():
        print("lost" if rebalance.lost else len(rebalance.owned), flush=True)
"""


def test_a_frozen_members_partitions_move_and_it_learns_of_the_loss(broker, clients, new_topic):
    """To the broker a frozen member is a killed one. Both clients wait out one session together."""
    with ExitStack() as stack:
        groups = []
        for client in clients:
            topic = new_topic(2)
            fill(broker, topic, RESTORED)
            cluster = stack.enter_context(Cluster(Connection(broker.address, client)))
            command = [sys.executable, "-c", MEMBER, broker.address, client, topic]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            groups.append((stack.enter_context(working(cluster, topic)), process))
        for survivor, process in groups:
            os.set_blocking(process.stdout.fileno(), False)
            says(process, b"1\n")
            kafka.wait_until(lambda survivor=survivor: len(survivor.owned) == 1)
            process.send_signal(signal.SIGSTOP)
        for survivor, process in groups:
            kafka.wait_until(lambda survivor=survivor: survivor.owned == BOTH)
            process.send_signal(signal.SIGCONT)
        for survivor, process in groups:
            says(process, b"lost\n")
            kafka.wait_until(lambda survivor=survivor: len(survivor.owned) == 1)


def says(process, line):
    kafka.wait_until(lambda: process.stdout.readline() == line)


def test_snapshots_go_compressed_into_a_compacted_topic_and_come_back(broker, cluster):
    topic = kafka.unique("state")
    assert cluster.ensure_topic(topic, 2, {"cleanup.policy": "compact"}).partitions == 2
    cluster.admin.create(topic, 5, {})
    assert cluster.ensure_topic(topic, 5).partitions == 2
    config = cluster.topic_config(topic)
    assert (config["cleanup.policy"], config["max.message.bytes"]) == ("compact", "1048588")

    with closing(Outbox(cluster, [topic], never, compress=True)) as outbox:
        snapshots = [os.urandom(outbox.room - 1), bytes(outbox.room - 1)]
        outbox.send(topic, snapshots, [b"0", b"1"], partition=1)
        outbox.flush()
    with closing(cluster.consumer(topic)) as consumer:
        firsts, ends = (cluster.offsets(topic, 2, edge) for edge in ("first", "end"))
        reader, chunks = Reader(consumer, firsts, ends, keys=True), []
        kafka.wait_until(lambda: chunks.extend(reader.read(10)) or reader.finished, pause=0)
    assert values_of(chunks) == snapshots
    assert [key for chunk in chunks for key in chunk.keys] == [b"0", b"1"]
    with kafka.admin(broker) as admin:
        (found,) = admin.describe_log_dirs({topic: [1]})
    (stored,) = found["log_dirs"][0]["topics"][0]["partitions"]
    assert stored["partition_size"] < 1.1 * len(snapshots[0])
