"""Contenders on a real broker, which is started when the first of them runs."""

import json
import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from scripts.benchmark.data import JSON_LABEL, Records
from scripts.benchmark.files import PEERS, run_learner
from scripts.benchmark.measure import (
    STREAMLEARN,
    Contender,
    Measurement,
    environment,
    run_process,
)
from scripts.benchmark.peers import CONSUMER, PRODUCER
from scripts.kafka_broker import KafkaBroker
from scripts.schema_registry import SchemaRegistry

GROUP_PARTITIONS = 4
LIVE_RATE = 1000
IDLE_SECONDS = 5
TIMEOUT = 120
_ERRORS_ONLY = {"log_level": 3}
_STAMPED_ON_ARRIVAL = {"message.timestamp.type": "LogAppendTime"}


class Topics:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._cleanup = cleanup
        self._backlogs: dict[tuple[Records, int], str] = {}
        self._avro_backlogs: dict[Records, str] = {}

    def consume(
        self, records: Records, producing: bool, *options: str, partitions: int = 1
    ) -> Contender:
        def run() -> Measurement:
            command = [
                *self._consuming(self._backlog(records, partitions)),
                "--until-end",
                *options,
            ]
            if not producing:
                return run_learner(command, records.count)
            with self._output(records.count) as output:
                return run_learner([*command, "--predictions-topic", output], records.count)

        name = " ".join(["consume", *options, *["--predictions-topic"] * producing])
        prepare = partial(records.file, self._folder, "jsonl")
        return Contender(name, records.count, run, prepare=prepare)

    def peer(self, records: Records, producing: bool, share: float) -> Contender:
        count = records.times(share).count
        share = count / records.count

        def run() -> Measurement:
            command = [*PEERS, "confluent", self._server, self._backlog(records), count]
            if not producing:
                return run_learner(command, count, share)
            with self._output(count) as output:
                return run_learner([*command, output], count, share)

        return Contender("confluent-kafka loop", records.count, run, share=share)

    def consume_avro(self, records: Records, *options: str) -> Contender:
        def run() -> Measurement:
            command = [*self._consuming(self._avro_backlog(records)), "--until-end", *options]
            return run_learner([*command, "--schema-registry", self._registry], records.count)

        return Contender(" ".join(["consume --schema-registry", *options]), records.count, run)

    def avro_peer(self, records: Records) -> Contender:
        def run() -> Measurement:
            command = [*PEERS, "avro", self._server, self._avro_backlog(records), records.count]
            return run_learner([*command, self._registry], records.count)

        return Contender("confluent-kafka loop with AvroDeserializer", records.count, run)

    def publish(self, records: Records) -> Contender:
        def run() -> Measurement:
            path = records.file(self._folder, "csv")
            with self._output(records.count) as topic:
                return run_process([STREAMLEARN, "publish", path, *self._at(topic)]).cost

        return Contender("publish", records.count, run)

    def group(self, records: Records, workers: int) -> Contender:
        """Until the last worker ends, with the CPU of all and the memory of the largest."""

        def run() -> Measurement:
            group = ["--group", uuid4().hex]
            topic = self._backlog(records, GROUP_PARTITIONS)
            command = [*self._consuming(topic), "--until-end", *group]
            with ThreadPoolExecutor(workers) as pool:
                costs = [done.cost for done in pool.map(run_process, [command] * workers)]
            total = Measurement(
                max(cost.seconds for cost in costs),
                sum(cost.cpu_seconds for cost in costs),
                max(cost.peak_megabytes for cost in costs),
            )
            inspection = [STREAMLEARN, "inspect", *group, "--bootstrap-server", self._server]
            report = json.loads(run_process(inspection).stdout)
            return total.scored(report["accuracy"], report["records"], records.count)

        return Contender(f"consume --group, {workers} at once", records.count, run)

    def latency(self, records: Records) -> Contender:
        """Its time is the 99th percentile from the broker's stamp on a record to its answer's."""

        def run() -> Measurement:
            first, *lines = self._lines(records)
            with self._daemon(first) as (_, topic, output):
                producer = self._producer({"linger.ms": 0})
                producer.list_topics(topic, TIMEOUT)
                began = time.perf_counter()
                for index, line in enumerate(lines):
                    time.sleep(max(0, began + index / LIVE_RATE - time.perf_counter()))
                    producer.produce(topic, line)
                producer.flush()
                self._wait_for(output, records.count)
            waits = self._stamps(output, records.count) - self._stamps(topic, records.count)
            return Measurement(float(np.percentile(waits[1:], 99)))

        return Contender("latency", records.count, run, once=True)

    def idle(self, records: Records) -> Contender:
        def run() -> Measurement:
            with self._daemon(*self._lines(records)) as (pid, _, _):
                time.sleep(1)
                began, used = time.perf_counter(), _cpu_seconds(pid)
                time.sleep(IDLE_SECONDS)
                return Measurement(time.perf_counter() - began, _cpu_seconds(pid) - used)

        return Contender("idle", 0, run, once=True)

    @cached_property
    def _server(self) -> str:
        return self._cleanup.enter_context(KafkaBroker()).address

    @cached_property
    def _registry(self) -> str:
        return self._cleanup.enter_context(SchemaRegistry()).url

    @cached_property
    def _reader(self) -> Consumer:
        reader = Consumer({"bootstrap.servers": self._server, "group.id": uuid4().hex, **CONSUMER})
        self._cleanup.callback(reader.close)
        return reader

    def _producer(self, settings: Mapping[str, object] = {}) -> Producer:
        ordered = {"bootstrap.servers": self._server, "enable.idempotence": True, **_ERRORS_ONLY}
        return Producer({**PRODUCER, **ordered, **settings})

    def _at(self, topic: str) -> list[str]:
        return ["--topic", topic, "--bootstrap-server", self._server]

    def _consuming(self, topic: str) -> list[object]:
        """Checkpoints go to their default path, here in a working folder that starts empty."""
        return [STREAMLEARN, "consume", *self._at(topic), "--label", JSON_LABEL]

    def _new_topic(self, partitions: int = 1, config: Mapping[str, str] = {}) -> str:
        name = uuid4().hex
        admin = AdminClient({"bootstrap.servers": self._server, **_ERRORS_ONLY})
        admin.create_topics([NewTopic(name, partitions, config=dict(config))])[name].result()
        return name

    def _lines(self, records: Records) -> Iterator[bytes]:
        with records.file(self._folder, "jsonl").open("rb") as file:
            yield from (line.rstrip() for line in file)

    def _fill(self, topic: str, lines: Iterable[bytes], partitions: int = 1) -> None:
        producer = self._producer()
        for index, line in enumerate(lines):
            producer.produce(topic, line, partition=index % partitions)
            if index % 100_000 == 0:
                producer.flush()
        producer.flush()

    def _backlog(self, records: Records, partitions: int = 1) -> str:
        if (records, partitions) not in self._backlogs:
            topic = self._backlogs[records, partitions] = self._new_topic(partitions)
            self._fill(topic, self._lines(records), partitions)
            # A new broker sets up its offsets topic when first asked: no contender is to pay that.
            run_process([*PEERS, "confluent", self._server, topic, 1])
        return self._backlogs[records, partitions]

    def _avro_backlog(self, records: Records) -> str:
        if records not in self._avro_backlogs:
            topic = self._avro_backlogs[records] = self._new_topic()
            fields = [
                {"name": name, "type": "int" if name == JSON_LABEL else "double"}
                for name in json.loads(next(self._lines(records)))
            ]
            schema = json.dumps({"type": "record", "name": "Row", "fields": fields})
            serializer = AvroSerializer(SchemaRegistryClient({"url": self._registry}), schema)
            context = SerializationContext(topic, MessageField.VALUE)
            self._fill(topic, (serializer(json.loads(x), context) for x in self._lines(records)))
            run_process([*PEERS, "avro", self._server, topic, 1, self._registry])  # as above
        return self._avro_backlogs[records]

    def _length(self, topic: str) -> int:
        return self._reader.get_watermark_offsets(TopicPartition(topic, 0), TIMEOUT)[1]

    @contextmanager
    def _output(self, expected: int) -> Iterator[str]:
        topic = self._new_topic()
        yield topic
        if (length := self._length(topic)) != expected:
            raise RuntimeError(f"it produced {length:,} messages, not {expected:,}")

    @contextmanager
    def _daemon(self, *first: bytes) -> Iterator[tuple[int, str, str]]:
        """A daemon that has answered its `first` messages: its process id, input and output."""
        topic, output = (self._new_topic(config=_STAMPED_ON_ARRIVAL) for _ in range(2))
        self._fill(topic, first)
        command = [*self._consuming(topic), "--predictions-topic", output, "--log-level", "warning"]
        with (
            TemporaryDirectory() as folder,
            subprocess.Popen(
                command, cwd=folder, env=environment(), stdout=subprocess.DEVNULL
            ) as daemon,
        ):
            try:
                self._wait_for(output, len(first))
                yield daemon.pid, topic, output
            finally:
                daemon.terminate()

    def _wait_for(self, topic: str, length: int) -> None:
        deadline = time.monotonic() + TIMEOUT
        while self._length(topic) < length:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{length:,} predictions did not come in {TIMEOUT} s")
            time.sleep(0.1)

    def _stamps(self, topic: str, count: int) -> np.ndarray:
        self._reader.assign([TopicPartition(topic, 0, 0)])
        messages = self._reader.consume(count, TIMEOUT)
        self._reader.unassign()
        return np.array([message.timestamp()[1] for message in messages]) / 1000


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
