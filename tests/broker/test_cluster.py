"""Daemons on three brokers with three replicas, under least rights, while brokers come and go.

One cluster and one test serve both clients and every case, since a broker is slow to start.
STREAMLEARN_TESTS_ROUNDS=3 adds that many rounds of a full rolling restart, a kill and a freeze, at
Kafka's default time-outs, and requires /health to be well within 30 s of the cluster.
"""

import json
import os
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from kafka.errors import KafkaError

from scripts.kafka_broker import KafkaCluster, free_ports
from streamlearn.broker.positions import CannotResume
from streamlearn.broker.publisher import publish
from tests import kafka_support as kafka
from tests.broker.support import connected, drain, numbered, reading, take, values_of
from tests.cli_support import encoded, noisy_records, own_folder, start
from tests.group.support import share_all

__all__ = ["own_folder", "start"]

ROUNDS = int(os.environ.get("STREAMLEARN_TESTS_ROUNDS", "0"))
SPREAD = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
QUICK_MS = 2000
"""The tests' own client may be asking the frozen broker, and then tries again."""
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(condition):
    """The tests' own client fails too, while the cluster changes."""

    def attempt():
        with suppress(KafkaError, OSError):
            return condition()

    return kafka.wait_until(attempt, 0.3, seconds=3 * kafka.PATIENCE_SECONDS)


def partitions_of(brokers, *topics):
    with kafka.admin(brokers, QUICK_MS) as admin:
        found = admin.describe_topics(list(topics) or None)
    return [partition for topic in found for partition in topic["partitions"]]


def until_in_sync(brokers):
    """Until each replica on a serving broker is in sync, and none on the others is."""
    serving = {number for number, broker in brokers.brokers.items() if broker.serving}

    def in_sync(partition):
        wanted = serving & set(partition["replica_nodes"])
        return set(partition["isr_nodes"]) == wanted if wanted else partition["leader_id"] < 0

    eventually(lambda: all(map(in_sync, partitions_of(brokers))))


def elect(brokers, kind, partitions=None):
    with kafka.admin(brokers) as admin:
        return admin.elect_leaders({"preferred": 0, "unclean": 1}[kind], partitions, None, False)


class Daemons:
    """For each client a lone daemon and a group, all on one topic that is fed all the time."""

    def __init__(self, brokers, clients, start, folder):
        self.brokers, self.clients, self._start, self._folder = brokers, clients, start, folder
        self.topic = kafka.create_topic(brokers, replicas=SPREAD)
        self.fed, self.delivered, self.enough = 0, 0, threading.Event()
        self.running, self.ports, self.recoveries = {}, {}, []
        kafka.allow(brokers, "topic", self.topic, "read")
        for client in clients:
            for name in (f"alone-{client}", f"group-{client}"):
                kafka.allow(brokers, "group", name, "read")
                kafka.allow(brokers, "topic", name, "create", "write")
            rights = "create", "read", "write", "describe_configs"
            kafka.allow(brokers, "topic", f"streamlearn-group-{client}-state", *rights)

    def start(self, kind):
        for client in self.clients:
            name, (port,) = f"{kind}-{client}", free_ports(1)
            role = "--group" if kind == "group" else f"--checkpoint {name} --commit-group"
            process = self._start(
                f"consume --topic {self.topic} --predictions-topic {name} {role} {name}",
                f"--metrics-port {port} --checkpoint-seconds 1",
                kafka.as_limited(self.brokers, client, self._folder),
            )
            self.running.setdefault(name, []).append(process)
            self.ports[process] = port
        for process in self.ports:  # before a broker may take its port
            eventually(lambda process=process: self.page(process, "metrics"))

    def feed(self):
        from confluent_kafka import Producer

        settings = {
            "bootstrap.servers": self.brokers.address,
            "enable.idempotence": True,
            "log_level": 0,
            "message.timeout.ms": 0,
            "reconnect.backoff.max.ms": 500,
            "socket.connection.setup.timeout.ms": 3000,
            "socket.timeout.ms": 3000,
            "topic.metadata.refresh.interval.ms": 1000,
        }
        writer = Producer(settings)
        values = encoded(noisy_records(1000))
        while not self.enough.wait(0.2):
            for n in range(self.fed, self.fed + 12):
                writer.produce(self.topic, values[n % len(values)], partition=n % len(SPREAD))
            self.fed += 12
            if not writer.flush(0.2):
                self.delivered = self.fed
        assert writer.flush(kafka.PATIENCE_SECONDS) == 0
        self.delivered = self.fed

    def page(self, process, path):
        assert process.poll() is None, process.so_far().err
        with NO_PROXY.open(f"http://127.0.0.1:{self.ports[process]}/{path}", timeout=10) as page:
            return page.read().decode()

    def settle(self, after):
        """Until each daemon is well, and has learned and committed all that was fed by now."""
        until_in_sync(self.brokers)
        began, fed, took = time.monotonic(), self.fed, {"/health": 0}

        def well():
            with suppress(OSError):
                return all(self.page(process, "health") for process in self.ports)
            took["/health"] = round(time.monotonic() - began, 1)  # the last time that it was not

        def note(what, condition):
            try:
                eventually(lambda: well() and condition())
            except AssertionError:
                pytest.fail(f"After {after}, {what} never caught up: {took}")
            took[what] = round(time.monotonic() - began, 1)

        def caught_up(name):
            committed = sum(kafka.committed(self.brokers, name, request_ms=QUICK_MS).values())
            shared = "alone" in name or share_all(self.running[name], len(SPREAD))
            return committed >= fed and shared

        note("the tests' own producer", lambda: self.delivered >= fed)
        for name in self.running:
            note(name, lambda name=name: caught_up(name))
        self.recoveries.append(took["/health"])
        print(f"{after}; seconds from the cluster until", took)

    def check_exact(self):
        self.settle("the end")
        places = {(n % len(SPREAD), n // len(SPREAD)) for n in range(self.fed)}
        for name, processes in self.running.items():
            for process in processes:
                wanted = f"streamlearn_lifetime_records {self.fed:.1f}"
                eventually(lambda p=process, wanted=wanted: wanted in self.page(p, "metrics"))
            assert {process.stop().summary["records"] for process in processes} == {self.fed}
            served = [json.loads(m.value)["position"] for m in kafka.read_all(self.brokers, name)]
            assert {(at["partition"], at["offset"]) for at in served} == places
            print(f"{name}: {self.fed} records, {len(served) - self.fed} predictions sent twice")
        assert {
            len(it["replica_nodes"]) for it in partitions_of(self.brokers, *self.created())
        } == {3}

    def created(self):
        return [*self.running, *(f"streamlearn-group-{client}-state" for client in self.clients)]


def start_just_after_a_kill(brokers, daemons, stack):
    """Meanwhile, readers go on without a partition that had its only replica there."""
    topic = kafka.create_topic(brokers, replicas=[[1], [2]])
    clusters = [stack.enter_context(connected(brokers, client)) for client in daemons.clients]
    sources = [stack.enter_context(reading(cluster, topic)) for cluster in clusters]
    beginning = sources[0].position()
    for partition in (0, 1):
        kafka.produce(brokers, topic, numbered(3), partition=partition)
    for source in sources:
        kafka.wait_until(lambda source=source: source.progress().lag == 6)
    brokers.brokers[1].kill()
    daemons.start("alone")
    daemons.start("group")
    until_in_sync(brokers)
    sources += [stack.enter_context(reading(cluster, topic, beginning)) for cluster in clusters]
    read = {source: [] for source in sources}

    def all_have(partition):
        for source, chunks in read.items():
            chunks += source.read()
        return all(values_of(chunks, partition) == numbered(3) for chunks in read.values())

    kafka.wait_until(lambda: all_have(partition=1))
    daemons.settle("a start after a kill")
    brokers.start(1)
    kafka.wait_until(lambda: all_have(partition=0))


def restart(brokers, daemons, *numbers):
    for number in numbers:
        brokers.brokers[number].restart()
        until_in_sync(brokers)
        eventually(lambda: elect(brokers, "preferred"))
    daemons.settle(f"a rolling restart of {numbers}")


def kill_a_leader(brokers, daemons):
    leader = eventually(lambda: partitions_of(brokers, daemons.topic))[0]["leader_id"]
    brokers.brokers[leader].kill()
    daemons.settle(f"leader {leader} killed")
    brokers.start(leader)
    daemons.settle("its return")


def freeze(brokers, daemons, number):
    """Meanwhile a command starts, with the frozen broker among its bootstrap servers."""
    topic, addresses = (
        kafka.create_topic(brokers, replicas=SPREAD),
        SimpleNamespace(address=brokers.address),
    )
    brokers.brokers[number].freeze()

    def publish_six(client):
        with connected(addresses, client) as cluster:
            return publish(cluster, topic, [numbered(6)])

    with ThreadPoolExecutor() as pool:
        counts = pool.map(publish_six, daemons.clients)
        daemons.settle(f"broker {number} frozen")
        assert set(counts) == {6}
    brokers.brokers[number].thaw()
    daemons.settle("its thaw")


def stop_all_and_start_others(brokers, daemons, stack):
    """The last broker known to the clients stays down, and takes the end of a log with it."""
    topic = kafka.create_topic(brokers, config={"min.insync.replicas": "1"}, replicas=[[1, 2]])
    clusters = [stack.enter_context(connected(brokers, client)) for client in daemons.clients]
    kafka.produce(brokers, topic, [b"same"] * 10)
    for number in (3, 2):
        brokers.brokers[number].stop()
    kafka.produce(brokers, topic, [b"same"] * 5)
    sources = [stack.enter_context(reading(cluster, topic)) for cluster in clusters]
    for source in sources:
        take(source, 15)
    positions = [source.position() for source in sources]
    time.sleep(5)  # for every client to learn that only broker 1 is left
    brokers.brokers[1].stop()
    brokers.start(2, 3)
    eventually(
        lambda: (
            elect(brokers, "unclean", {topic: [0]})
            and partitions_of(brokers, topic)[0]["leader_id"] == 2
        )
    )
    daemons.settle("all stopped, and two started")
    kafka.produce(brokers, topic, [b"same"] * 10)
    for cluster, source, position in zip(clusters, sources, positions, strict=True):
        with pytest.raises(CannotResume, match="no longer holds"):
            drain(source)
        with pytest.raises(CannotResume, match="unclean leader election"):
            drain(stack.enter_context(reading(cluster, topic, position, until_end=True)))


def test_nothing_exits_and_nothing_is_lost(private_broker, clients, start, tmp_path):
    quick = {} if ROUNDS else {"broker.session.timeout.ms": 6000}
    brokers = private_broker(KafkaCluster, settings=quick)
    eventually(lambda: kafka.committed(brokers, "first") == {})  # creates the offsets' topic
    daemons = Daemons(brokers, clients, start, tmp_path)
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(daemons.feed)
        try:
            with ExitStack() as stack:
                start_just_after_a_kill(brokers, daemons, stack)
            restart(brokers, daemons, 2)
            daemons.start("group")
            daemons.settle("a second worker")
            for turn in range(ROUNDS):
                restart(brokers, daemons, 1, 2, 3)
                kill_a_leader(brokers, daemons)
                freeze(brokers, daemons, 1 + turn % 3)
            freeze(brokers, daemons, 3)
            with ExitStack() as stack:
                stop_all_and_start_others(brokers, daemons, stack)
        finally:
            daemons.enough.set()
        feeding.result()
    daemons.check_exact()
    assert not ROUNDS or max(daemons.recoveries) < 30
