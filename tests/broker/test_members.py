"""What sharing a topic in a consumer group needs from a client."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

from scripts.kafka_broker import free_ports
from streamlearn.broker import client as reader_client
from streamlearn.broker import reader
from streamlearn.broker.positions import TopicPosition
from streamlearn.broker.reader import Reader
from tests import kafka_support as kafka
from tests.broker.support import connected, numbered

RESTORED = 3
BOTH = {0, 1}


class Worker:
    """Does slow work between polls, and "restores" every partition it gets to `RESTORED`."""

    def __init__(self):
        self.stop = threading.Event()
        self.rebalances = []
        self.owned = frozenset()
        self.read = {}

    def run(self, broker, client, topic):
        with (
            connected(broker, client) as cluster,
            closing(Reader(cluster, topic, topic, member=True)) as member,
        ):
            self.member = member
            while not self.stop.is_set():
                for chunk in member.fetch(0.01, 1, {}, False):
                    self.read[chunk.partition] += chunk.offsets
                    member.commit(member.position.offsets)
                if rebalance := member.take_rebalance():
                    self.read = {partition: [] for partition in rebalance.owned}
                    self.owned = rebalance.owned
                    self.rebalances.append(rebalance)
                    assert member.fetch(0, 1, {}, False) == [], "nothing is read before a seek"
                    member.seek(TopicPosition(topic, None, dict.fromkeys(self.owned, RESTORED)))
                time.sleep(0.05)

    def has_read(self, partitions, end):
        wanted = list(range(RESTORED, end))
        return len(self.read) == partitions and all(got == wanted for got in self.read.values())


@contextmanager
def working(broker, client, topic):
    worker = Worker()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(worker.run, broker, client, topic)
        try:
            yield worker
        finally:
            worker.stop.set()
            running.result()


def fill(broker, topic, count):
    for partition in BOTH:
        kafka.produce(broker, topic, numbered(count), partition=partition)


def test_partitions_follow_members_that_join_and_leave(broker, client, new_topic):
    topic = new_topic(2)
    fill(broker, topic, 6)
    with working(broker, client, topic) as first:
        kafka.wait_until(lambda: first.has_read(2, end=6))
        with working(broker, client, topic) as second:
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


def test_members_rejoin_when_every_broker_that_they_knew_has_gone(private_broker, clients):
    """librdkafka would try the old address for good. One of the two members owns nothing."""
    broker, (port,) = private_broker(), free_ports(1)
    old, new = broker.address, f"127.0.0.1:{port}"
    both, topic = SimpleNamespace(address=f"{old},{new}"), kafka.create_topic(broker)
    kafka.produce(broker, topic, numbered(6))
    with working(both, "confluent", topic) as first:
        kafka.wait_until(lambda: first.has_read(1, end=6))
        with working(both, "confluent", topic) as second:
            kafka.wait_until(lambda: second.rebalances and len(first.owned | second.owned) == 1)
            broker.kill()
            settings = broker.folder / "server.properties"
            settings.write_text(settings.read_text().replace(old, new))
            broker.address = new
            kafka.wait_until(lambda: first.member.shut_out and second.member.shut_out)
            broker.start()
            kafka.produce(broker, topic, numbered(6))
            kafka.wait_until(lambda: not (first.member.shut_out or second.member.shut_out))
            kafka.wait_until(lambda: first.has_read(1, end=12) or second.has_read(1, end=12))


def test_a_group_that_is_slow_to_form_is_joined_in_the_end(private_broker, clients, monkeypatch):
    for module in (reader, reader_client):
        monkeypatch.setattr(module, "JOIN_SECONDS", 1.0)
    broker = private_broker(settings={"group.initial.rebalance.delay.ms": 2500})
    with ExitStack() as stack:
        workers = []
        for name in clients:
            topic = kafka.create_topic(broker)
            kafka.produce(broker, topic, numbered(6))
            workers.append(stack.enter_context(working(broker, name, topic)))
        kafka.wait_until(lambda: all(worker.has_read(1, end=6) for worker in workers))


MEMBER = """
import sys
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.reader import Reader
from streamlearn.broker.settings import Connection

address, client, topic = sys.argv[1:]
member = Reader(Cluster(Connection(address, client), lambda: False), topic, topic, member=True)
while True:
    member.fetch(0.1, 1, {}, False)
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
            command = [sys.executable, "-c", MEMBER, broker.address, client, topic]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            groups.append((stack.enter_context(working(broker, client, topic)), process))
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
