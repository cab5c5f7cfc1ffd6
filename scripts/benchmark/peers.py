"""The peers that are Python programs. Each runs as its own process and loads only what it uses.

python peers.py river FILE
python peers.py confluent|quix SERVER TOPIC COUNT [PREDICTIONS_TOPIC]
python peers.py avro SERVER TOPIC COUNT REGISTRY
"""

import csv
import gc
import json
import sys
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

    def step(self, x: dict, y: bool) -> float:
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


def river(learner: Learner, path: str) -> None:
    """Python's own reader, which does less for each row than `river.stream.iter_csv`."""
    with Path(path).open(newline="") as file:
        rows = csv.reader(file)
        names = next(rows)[:-1]
        for row in rows:
            label = row.pop() == "1"
            learner.step(dict(zip(names, map(float, row), strict=False)), label)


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


def quix(learner: Learner, server: str, topic: str, count: str, output: str = "") -> None:
    """The model stays in memory: Quix's durable state would cost it far more."""
    from quixstreams import Application, message_context

    def learn(x: dict) -> None:
        learner.step(x, x.pop("_label") == 1)

    def predict_and_learn(x: dict) -> dict:
        context = message_context()
        return prediction(learner.step(x, x.pop("_label") == 1), context.partition, context.offset)

    app = Application(
        server,
        consumer_group=uuid4().hex,
        auto_offset_reset="earliest",
        consumer_extra_config=CONSUMER,
        producer_extra_config=PRODUCER,
        loglevel="WARNING",
    )
    frame = app.dataframe(app.topic(topic))
    if output:
        frame.apply(predict_and_learn).to_topic(app.topic(output))
    else:
        frame.update(learn)
    app.run(count=int(count), collect=False)


if __name__ == "__main__":
    gc.disable()
    learner = Learner()
    peers = {"river": river, "confluent": confluent, "avro": avro, "quix": quix}
    peers[sys.argv[1]](learner, *sys.argv[2:])
    print(json.dumps({"records": learner.records, "accuracy": learner.right / learner.records}))
