"""`consume` on framed topics, on a real broker."""

import json
import urllib.request
from pathlib import Path

import pytest

from scripts.kafka_broker import free_ports
from streamlearn.broker import source
from streamlearn.registry.framing import WithRegistry
from streamlearn.registry.settings import Registry
from tests import kafka_support as kafka
from tests.broker.support import reading, take, values_of
from tests.cli_support import encoded, learned, noisy_records, on, refused, run, without
from tests.registry.support import NOISY, avro, framed, record_schema

RECORDS = noisy_records(300)
MESSAGES = [avro(1, NOISY, record) for record in RECORDS]


@pytest.fixture
def topic(broker, new_topic, fake):
    fake.add(1, NOISY)
    name = new_topic()
    kafka.produce(broker, name, MESSAGES)
    return name


@pytest.mark.parametrize("sharing", [False, True], ids=["alone", "group"])
def test_without_the_option_it_stops_names_it_and_loses_nothing(broker, topic, fake, sharing):
    command = "consume --until-end", on(broker, topic), f"--group {topic}" * sharing
    assert "--schema-registry" in refused(*command, "--checkpoint-seconds 0")
    summary = run(*command, "--schema-registry", fake.url).summary
    assert (summary["records"], summary["rejected"]) == (len(RECORDS), 0)


def test_a_stray_framed_message_is_a_reject_but_a_change_of_format_stops(broker, new_topic):
    topic = new_topic()
    command = "consume --until-end", on(broker, topic)
    kafka.produce(broker, topic, [MESSAGES[0], *encoded(RECORDS), bytes(50)])
    first = run(*command)
    assert first.summary["rejected"] == 2
    assert "--schema-registry" in first.err
    kafka.produce(broker, topic, MESSAGES)
    assert "--schema-registry none" in refused(*command)
    assert run(*command, "--schema-registry none").summary["rejected"] == 2 + len(MESSAGES)


def test_rejects_keep_their_bytes_and_plain_json_may_come_between(broker, client, topic, fake):
    infinite = {"a": 1.0, "b": float("inf"), "town": "x", "label": "yes"}
    bad = [framed(99, b"?"), MESSAGES[0][:-2], avro(1, NOISY, infinite), b"junk"]
    dead = kafka.unique()
    command = "consume --until-end", on(broker, topic, client)
    options = f"--schema-registry {fake.url} --dead-letter-topic {dead}"
    run(*command, options)
    kafka.produce(broker, topic, [*bad, *encoded(RECORDS[:1]), MESSAGES[1]])
    assert run(*command, options).summary["records"] == len(RECORDS) + 2
    letters = kafka.read_all(broker, dead)
    assert [letter.value for letter in letters] == bad
    assert b"schema 99 is not in" in dict(letters[0].headers)["streamlearn.cause"]


def test_debeziums_events_in_avro_give_the_model_of_their_rows(broker, topic, new_topic, fake):
    source = record_schema("Source", table="string")
    event = record_schema(
        "Envelope", before=["null", NOISY], after=["null", "Row"], source=source, op="string"
    )
    fake.add(2, event)
    changes = [{"before": row, "after": row, "op": "u"} for row in RECORDS]
    changes.insert(9, {"before": RECORDS[0], "after": None, "op": "d"})
    events = new_topic()
    kafka.produce(broker, events, [avro(2, event, c | {"source": {"table": "t"}}) for c in changes])
    options = f"consume --until-end --schema-registry {fake.url}"
    rows, opened = (run(options, on(broker, name)).summary for name in (topic, events))
    assert without(opened, "seconds", "witness", "suspects") == without(
        rows, "seconds", "witness", "suspects"
    )


def test_no_password_reaches_the_log(broker, topic, fake):
    fake.login = "ada:hush-hush"
    command = "consume --until-end --log-level debug", on(broker, topic)
    wrong = run(*command, "--schema-registry", fake.url.replace("//", "//ada:hush@"), status=1)
    assert "refuses the login" in wrong.err
    Path("password").write_text("hush-hush\n")
    login = f"--schema-registry {fake.url} --schema-registry-username ada"
    by_file = run(*command, login, "--schema-registry-password-file password --checkpoint a")
    environment = {"STREAMLEARN_SCHEMA_REGISTRY_PASSWORD": "hush-hush"}
    by_variable = run(*command, login, "--checkpoint b", env=environment)
    assert learned("a") == learned("b")
    assert "sent unencrypted" in by_file.err
    assert all("hush" not in done.out + done.err for done in (wrong, by_file, by_variable))


def test_held_messages_leave_the_position_alone_and_count_as_stalled(
    cluster, topic, fake, monkeypatch
):
    monkeypatch.setattr(source, "STALL_SECONDS", 0.5)
    fake.fault = 503, b""
    with reading(cluster, topic, as_json=WithRegistry(Registry.at(fake.url))) as held:
        position = held.position()
        while not (len(fake.asked) > 1 and held.progress().stalled):
            assert held.read() == []
        assert held.position() == position
        fake.fault = None
        assert list(map(json.loads, values_of(take(held, len(RECORDS))))) == RECORDS
        assert not held.progress().stalled


def test_a_silent_registry_holds_up_no_rebalance_and_no_stop(
    broker, client, new_topic, fake, start
):
    topic, (port,) = new_topic(2), free_ports(1)
    fake.add(1, NOISY)
    fake.answering.clear()
    for partition in (0, 1):
        kafka.produce(broker, topic, MESSAGES[partition::2], partition=partition)
    command = "consume", on(broker, topic, client), f"--group {topic} --schema-registry {fake.url}"
    first = start(*command, f"--metrics-port {port}")
    first.until(lambda _: fake.asked)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5) as answer:
        assert answer.status == 200
    second = start(*command, "--until-end")
    second.until_it_says("Now learning from partitions")
    assert first.stop().summary["records"] == 0
    fake.answering.set()
    summary = second.finish().summary
    assert (summary["records"], summary["rejected"]) == (len(RECORDS), 0)


def test_late_labels_may_come_with_a_schema_of_their_own(broker, new_topic, fake):
    schemas = record_schema(id="long", a="double"), record_schema(id="long", label="string")
    topics = new_topic(), new_topic()
    for schema_id, (schema, topic) in enumerate(zip(schemas, topics, strict=True), 1):
        fake.add(schema_id, schema)
        rows = [record | {"id": number} for number, record in enumerate(RECORDS)]
        kafka.produce(broker, topic, [avro(schema_id, schema, row) for row in rows])
    options = f"--id id --labels-topic {topics[1]} --schema-registry {fake.url}"
    summary = run("consume --until-end", on(broker, topics[0]), options).summary
    assert (summary["records"], summary["late_labels"]["waiting"]) == (len(RECORDS), 0)
