"""Looking at a real broker, and writing to it, without going through streamlearn."""

import os
import time
import uuid

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    OffsetSpec,
    ResourcePattern,
    ResourceType,
)

from scripts.kafka_broker import LIMITED_USERNAME, PASSWORD

PATIENCE_SECONDS = 60


def unavailable(reason):
    """Skip the test, unless this run must have every part."""
    if os.environ.get("STREAMLEARN_TESTS_NEED_ALL") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def unique(prefix="topic"):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def wait_until(condition, pause=0.02, seconds=PATIENCE_SECONDS):
    """The first true result of `condition`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


def admin(broker, request_ms=30_000):
    return KafkaAdminClient(bootstrap_servers=broker.address, request_timeout_ms=request_ms)


def topic_names(broker):
    with admin(broker) as client:
        return client.list_topics()


def create_topic(broker, partitions=1, config=None, name=None, replicas=None):
    """`replicas` lists the brokers of each partition, its leader first."""
    name = name or unique()
    wanted = {name: {"num_partitions": partitions, "configs": config or {}}}
    if replicas:
        wanted[name] |= {"num_partitions": -1, "assignments": dict(enumerate(replicas))}
        partitions = len(replicas)
    with admin(broker) as client:
        client.create_topics(wanted)
        wait_until(lambda: _partition_count(client, name) == partitions)
    return name


def allow(broker, kind, name, *operations):
    """Give the limited user rights to a "topic" or a "group", such as "read"."""
    resource, user = ResourcePattern(ResourceType[kind.upper()], name), f"User:{LIMITED_USERNAME}"
    acls = [
        ACL(user, "*", ACLOperation[operation.upper()], ACLPermissionType.ALLOW, resource)
        for operation in operations
    ]
    with admin(broker) as client:
        assert not client.create_acls(acls)["failed"]
        wait_until(lambda: all(client.describe_acls(acl)[0] for acl in acls))


def as_limited(broker, client, folder, address=None):
    """The options with which a command logs in as the limited user."""
    (folder / "password").write_text(PASSWORD)
    return (
        f"--bootstrap-server {address or broker.limited_address} --client {client} "
        f"--security-protocol SASL_PLAINTEXT --sasl-mechanism SCRAM-SHA-256 "
        f"--sasl-username {LIMITED_USERNAME} --sasl-password-file {folder / 'password'}"
    )


def delete_topic(broker, topic):
    with admin(broker) as client:
        client.delete_topics([topic])
        wait_until(lambda: topic not in client.list_topics())


def grow_topic(broker, topic, partitions):
    with admin(broker) as client:
        client.create_partitions({topic: partitions})
        wait_until(lambda: _partition_count(client, topic) == partitions)


def delete_records(broker, topic, before, partition=0):
    """What retention does."""
    with admin(broker) as client:
        client.delete_records({TopicPartition(topic, partition): before})


def committed(broker, group, **options):
    with admin(broker, **options) as client:
        found = client.list_group_offsets(group)[group]
    return {place.partition: at.offset for place, at in found.items()}


def members(broker, group):
    with admin(broker) as client:
        return client.describe_groups([group])[group]["members"]


def producer(broker, **config):
    return KafkaProducer(bootstrap_servers=broker.address, retry_backoff_ms=10, **config)


def produce(broker, topic, values, *, keys=None, partition=0, timestamps=None, **config):
    """Write bytes to one partition, or by key with `partition=None`. A tombstone needs a key."""
    values = list(values)
    nothing = [None] * len(values)
    writer = producer(broker, batch_size=256 * 1024, linger_ms=5, **config)
    sent = [
        writer.send(topic, value, key, partition=partition, timestamp_ms=timestamp)
        for value, key, timestamp in zip(
            values, keys or nothing, timestamps or nothing, strict=True
        )
    ]
    for receipt in sent:
        receipt.get(PATIENCE_SECONDS)
    writer.close()


def read_all(broker, topic):
    """Every committed record (`key`, `value`, `headers`, ...), by partition and then offset."""
    with admin(broker) as client:
        places = [TopicPartition(topic, p) for p in range(_partition_count(client, topic))]
        latest = dict.fromkeys(places, OffsetSpec.LATEST)
        ends = client.list_partition_offsets(latest, isolation_level="read_committed")
    records = []
    with KafkaConsumer(
        bootstrap_servers=broker.address,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=100_000,
    ) as consumer:
        consumer.assign(places)

        def read_more():
            for polled in consumer.poll(50).values():
                records.extend(polled)
            return all(consumer.position(place) >= ends[place].offset for place in places)

        wait_until(read_more, pause=0)
    return sorted(records, key=lambda record: (record.partition, record.offset))


def _partition_count(client, topic):
    return len(client.describe_topics([topic])[0]["partitions"])
