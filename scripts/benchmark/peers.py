"""The peers that are Python programs. Each runs as its own process and loads only what it uses.

python peers.py forest FILE
python peers.py confluent SERVER TOPIC COUNT [PREDICTIONS_TOPIC]
python peers.py avro SERVER TOPIC COUNT REGISTRY
"""

import csv
import gc
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from river import linear_model, preprocessing

# By default librdkafka sleeps a second whenever its queue is full, and offers the broker metrics.
CONSUMER = {"fetch.queue.backoff.ms": 10, "enable.metrics.push": False}
PRODUCER = {"linger.ms": 5, "queue.buffering.max.messages": 0, "enable.metrics.push": False}


class Learner:
    """Scales each record once, where river's pipeline would do it to predict and again to learn."""

    def __init__(self) -> None:
        self.scaler = preprocessing.StandardScaler()
        self.model = linear_model.Perceptron()
        self.records = self.right = 0
        self.began = 0.0

    def step(self, x: dict, y: bool) -> float:
        if not self.records:
            self.began = time.perf_counter()
        self.scaler.learn_one(x)
        scaled = self.scaler.transform_one(x)
        probability = self.model.predict_proba_one(scaled)[True]
        self.model.learn_one(scaled, y)
        self.records += 1
        self.right += (probability > 0.5) == y
        return probability


def prediction(probability: float, partition: int, offset: int) -> dict:
    return {
        "position": {"partition": partition, "offset": offset},
        "prediction": 1 if probability > 0.5 else -1,
        "probability": probability,
    }


def forest(learner: Learner, path: str) -> None:
    """Python's own reader, which does less for each row than `river.stream.iter_csv`."""
    from river.forest import ARFClassifier

    model, learner.began = ARFClassifier(seed=1), time.perf_counter()
    with Path(path).open(newline="") as file:
        rows = csv.reader(file)
        names = next(rows)[:-1]
        for row in rows:
            label = row.pop() == "1"
            x = dict(zip(names, map(float, row), strict=True))
            learner.right += model.predict_one(x) == label
            learner.records += 1
            model.learn_one(x, label)


def confluent(
    learner: Learner,
    server: str,
    topic: str,
    count: str,
    output: str = "",
    decode: Callable[[bytes], dict] | None = None,
) -> None:
    import orjson
    from confluent_kafka import Consumer, Producer, TopicPartition

    decode = decode or orjson.loads
    consumer = Consumer({"bootstrap.servers": server, "group.id": uuid4().hex, **CONSUMER})
    consumer.assign([TopicPartition(topic, 0, 0)])
    producer = Producer({"bootstrap.servers": server, **PRODUCER})
    while left := int(count) - learner.records:
        for message in consumer.consume(min(left, 2000), 1):
            x = decode(message.value())
            probability = learner.step(x, x.pop("_label") == 1)
            if output:
                line = prediction(probability, message.partition(), message.offset())
                producer.produce(output, orjson.dumps(line), message.key())
        producer.poll(0)
    producer.flush()
    consumer.close()


def avro(learner: Learner, server: str, topic: str, count: str, registry: str) -> None:
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer
    from confluent_kafka.serialization import MessageField, SerializationContext

    deserializer = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    context = SerializationContext(topic, MessageField.VALUE)
    confluent(learner, server, topic, count, decode=lambda value: deserializer(value, context))


if __name__ == "__main__":
    gc.disable()
    learner = Learner()
    peers = {"forest": forest, "confluent": confluent, "avro": avro}
    peers[sys.argv[1]](learner, *sys.argv[2:])
    summary = {"records": learner.records, "accuracy": learner.right / learner.records}
    print(json.dumps(summary | {"loop_seconds": time.perf_counter() - learner.began}))
