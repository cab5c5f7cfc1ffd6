"""confluent-kafka's serializers, a real registry and a real broker."""

import json
import random
import signal
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import ParseDict

from scripts.schema_registry import SchemaRegistry
from tests import kafka_support as kafka
from tests.cli_support import encoded, learned, on, run
from tests.registry.support import decoding, framed, message_classes, record_schema

HALF = 200
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Row"}
AVRO_FIELDS = {
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    "visits": "long",
    "age": ["null", "int"],
    "plan": {"type": "enum", "name": "Plan", "symbols": ["FREE", "PAID"]},
    "home": record_schema("Home", rooms="int"),
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "label": "boolean",
}
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "home.proto";
message Row { enum Plan { FREE = 0; PAID = 1; }
  double price = 1; int64 visits = 2; optional int32 age = 3; Plan plan = 4;
  Home home = 5; google.protobuf.Timestamp at = 6; bool label = 7; %s }"""
HOME = 'syntax = "proto3"; message Home { int32 rooms = 1; }'


def customers(added):
    rng = random.Random(added)
    for number in range(HALF):
        at = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=5 * number)
        price, visits = rng.randrange(1000) / 100, rng.randrange(4)
        yield {
            "price": price,
            "visits": visits,
            "age": rng.choice([None, 0, 30, 60]),
            "plan": rng.choice(["FREE", "PAID"]),
            "home": {"rooms": rng.randrange(3)},
            "at": at.isoformat().replace("+00:00", "Z"),
            "label": price + visits + rng.gauss(0, 1) > 6,
        } | ({"score": rng.choice([0.0, 0.25, 2.5])} if added else {})


def written(registry, added):
    """One half of the records, in each format."""
    client, records = SchemaRegistryClient({"url": registry.url}), list(customers(added))
    schema = record_schema(**AVRO_FIELDS, **({"score": "double"} if added else {}))
    row = message_classes(PROTO % ("double score = 8;" * added), home=HOME)["Row"]
    as_avro = AvroSerializer(client, json.dumps(schema))
    as_protobuf = ProtobufSerializer(row, client)
    as_json = JSONSerializer(json.dumps(JSON_SCHEMA | {"description": str(added)}), client)

    def typed(record):
        at = datetime.fromisoformat(record["at"])
        return record | {"price": Decimal(str(record["price"])), "at": at}

    def to(subject):
        return SerializationContext(subject, MessageField.VALUE)

    return {
        "plain": encoded(records),
        "avro": [as_avro(typed(record), to("avro")) for record in records],
        "protobuf": [as_protobuf(ParseDict(record, row()), to("protobuf")) for record in records],
        "json": [as_json(record, to("json")) for record in records],
    }


def test_every_format_gives_one_model_through_a_new_field_and_a_restart(
    broker, clients, new_topic, private_broker, start
):
    registry = private_broker(SchemaRegistry)
    before, after = written(registry, added=False), written(registry, added=True)
    assert "is not in the schema registry" in decoding(registry.url)(framed(999, b""))[0]
    topics = {kind: new_topic() for kind in before}

    def command(kind, client, checkpoint):
        options = f"--checkpoint {checkpoint} --schema-registry {registry.url}"
        return "consume --until-end", on(broker, topics[kind], client), options

    for kind, topic in topics.items():
        kafka.produce(broker, topic, before[kind])
    runs = [(kind, client, f"{kind}-{client}") for kind in topics for client in clients]
    for one in runs:
        run(*command(*one))
    for kind, topic in topics.items():
        kafka.produce(broker, topic, after[kind])

    registry.kill()
    waiting = start(*command("avro", clients[0], "waiting"))
    waiting.until_it_says("Waiting for it")
    # This registry forgets its schemas, so the daemon sleeps until they are registered again.
    waiting.send_signal(signal.SIGSTOP)
    registry.start()
    assert [written(registry, added) for added in (False, True)] == [before, after]
    waiting.send_signal(signal.SIGCONT)

    summaries = [waiting.finish().summary, *(run(*command(*one)).summary for one in runs)]
    assert {(summary["records"], summary["rejected"]) for summary in summaries} == {(2 * HALF, 0)}
    assert len({learned(name) for name in ("waiting", *(name for _, _, name in runs))}) == 1
