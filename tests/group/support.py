"""A topic with a group of the same name."""

import re
from contextlib import closing
from dataclasses import dataclass

from streamlearn.group.state_topic import StateReader
from tests import kafka_support as kafka
from tests.broker.support import connected
from tests.cli_support import encoded, noisy_records, on, refused, run


@dataclass
class Group:
    broker: object
    client: str = "kafka-python"
    partitions: int = 2

    def __post_init__(self):
        self.name = kafka.create_topic(self.broker, self.partitions)
        self.state_topic = f"streamlearn-{self.name}-state"
        self.consume = f"consume {on(self.broker, self.name, self.client)} --group {self.name}"
        self.inspect = (
            f"inspect --group {self.name} --bootstrap-server {self.broker.address} "
            f"--client {self.client}"
        )
        self.count = 0

    def fill(self, each=200, records=None, partitions=None):
        for partition in partitions or range(self.partitions):
            values = encoded(records or noisy_records(each, seed=self.count))
            kafka.produce(self.broker, self.name, values, partition=partition)
            self.count += len(values)
        return self

    def to_the_end(self, *options):
        return run(self.consume, "--until-end", *options).summary

    def refuses(self, *options, status=1):
        return refused(self.consume, "--until-end", *options, status=status)

    def report(self, *options):
        return run(self.inspect, *options).lines[0]

    def committed(self):
        return sum(kafka.committed(self.broker, self.name).values())

    def snapshots(self, key):
        return [r.value for r in kafka.read_all(self.broker, self.state_topic) if r.key == key]

    def overwrite(self, key, value):
        kafka.produce(self.broker, self.state_topic, [value], keys=[key])


def state_reader(stack, group):
    """A restore that has begun, and goes on with `catch_up`."""
    cluster = stack.enter_context(connected(group.broker, group.client))
    return stack.enter_context(closing(StateReader(cluster, group.name)))


def assignments(worker):
    """The partitions that a worker's process has been given, each time."""
    assert worker.poll() is None, worker.so_far().err
    lines = re.findall(r"Now learning from partitions (.*)\.", worker.so_far().err)
    return [set(map(int, line.split(", "))) for line in lines]


def share_all(workers, partitions):
    owned = [(assignments(worker) or [set()])[-1] for worker in workers]
    return all(owned) and sorted(p for some in owned for p in some) == list(range(partitions))
