"""Real workers that come, go, die and freeze while records keep arriving."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from streamlearn.group.mix import ORIGIN
from tests import kafka_support as kafka
from tests.cli_support import encoded, noisy_records
from tests.group.support import Group, assignments, share_all, state_reader

PARTITIONS = 4
SETTLE_SECONDS = 180
"""Six workers start slowly on a busy machine."""


class Scene:
    """A group whose topic is fed all the time."""

    def __init__(self, broker, client, start):
        self.group = Group(broker, client, PARTITIONS)
        self.predictions = kafka.create_topic(broker)
        self._start, self.workers, self.enough = start, [], threading.Event()

    def join(self):
        worker = self._start(self.group.consume, "--predictions-topic", self.predictions)
        self.workers.append(worker)

    def feed(self):
        group, values = self.group, encoded(noisy_records(5000))
        writer, receipts = kafka.producer(group.broker, reconnect_backoff_max_ms=200), []
        while not self.enough.wait(0.1):
            for _ in range(2 * PARTITIONS):
                value, partition = values[group.count % len(values)], group.count % PARTITIONS
                receipts.append(writer.send(group.name, value, partition=partition))
                group.count += 1
        for receipt in receipts:
            receipt.get(kafka.PATIENCE_SECONDS)
        writer.close()

    def settle(self):
        """Until the workers share all partitions, and each of those has moved on."""
        kafka.wait_until(lambda: share_all(self.workers, PARTITIONS), 0.1, SETTLE_SECONDS)
        fed = self.group.count // PARTITIONS

        def moved():
            offsets = kafka.committed(self.group.broker, self.group.name)
            return all(offsets.get(p, 0) > fed for p in range(PARTITIONS))

        kafka.wait_until(moved, 0.3, SETTLE_SECONDS)

    def check_exact(self):
        group = self.group
        kafka.wait_until(lambda: group.report()["records"] >= group.count, 0.3)
        for worker in self.workers:
            worker.stop()
        assert group.report()["records"] == group.count
        served = [json.loads(r.value) for r in kafka.read_all(group.broker, self.predictions)]
        places = {(line["position"]["partition"], line["position"]["offset"]) for line in served}
        assert places == {(n % PARTITIONS, n // PARTITIONS) for n in range(group.count)}


def play(broker, clients, start, *acts):
    """Both clients go through each act together, since most of the time is spent waiting."""
    scenes = [Scene(broker, client, start) for client in clients]
    with ThreadPoolExecutor(2 * len(scenes)) as pool:
        feeding = [pool.submit(scene.feed) for scene in scenes]
        try:
            for act in acts:
                act(scenes, pool)
        finally:
            for scene in scenes:
                scene.enough.set()
        for feeder in feeding:
            feeder.result()
    for scene in scenes:
        scene.check_exact()


def each(act):
    return lambda scenes, pool: list(pool.map(act, scenes))


def test_every_record_counts_once_and_is_predicted_whatever_befalls_the_workers(
    private_broker, clients, start
):
    broker = private_broker()

    def join_and_stay_put(scene):
        for _ in range(3):
            scene.join()
        scene.settle()
        before = list(map(assignments, scene.workers))
        time.sleep(2)
        scene.settle()
        assert list(map(assignments, scene.workers)) == before

    def kill_one_and_freeze_another(scene):
        scene.workers.pop().kill()
        frozen = scene.workers.pop()
        frozen.send_signal(signal.SIGSTOP)
        scene.settle()
        frozen.send_signal(signal.SIGCONT)
        frozen.until_it_says("silent for too long")
        scene.workers.append(frozen)
        scene.settle()

    def leave(scene):
        scene.workers.pop(0).stop()

    def restart_broker(scenes, _):
        """Also in the middle of a restore."""
        with ExitStack() as stack:
            readers = [state_reader(stack, scene.group) for scene in scenes]
            broker.restart()
            for reader in readers:
                reader.catch_up()
                assert reader.snapshots.keys() == {ORIGIN, *range(PARTITIONS)}

    acts = each(join_and_stay_put), each(kill_one_and_freeze_another), each(leave)
    play(broker, clients, start, *acts, restart_broker, each(Scene.settle))


def test_an_owner_publishes_again_what_a_zombie_has_overwritten(broker, client, start):
    group = Group(broker, client).fill()
    group.to_the_end()
    stale = group.snapshots(b"0")[-1]
    worker = start(group.fill().consume, "--checkpoint-seconds 0.2")
    kafka.wait_until(lambda: group.committed() == group.count, 0.2)
    for late in (stale, b"rubbish"):
        group.overwrite(b"0", late)
        kafka.wait_until(lambda late=late: group.snapshots(b"0")[-1] != late, 0.2)
    assert worker.stop().summary["records"] == group.report()["records"] == group.count


def test_a_zombies_last_word_costs_repeated_work_and_no_double_count(broker):
    group = Group(broker).fill()
    group.to_the_end()
    stale = group.snapshots(b"1")[-1]
    group.fill().to_the_end()
    group.overwrite(b"1", stale)
    assert group.report()["records"] == group.count - 200
    assert group.to_the_end()["records"] == group.count
