"""Each command with just the rights that docs/kafka.md lists."""

import json

import pytest

from tests import kafka_support as kafka
from tests.cli_support import encoded, noisy_records, own_folder, refused, run, write_lines

__all__ = ["own_folder"]


@pytest.fixture
def login(broker, client, tmp_path):
    return kafka.as_limited(broker, client, tmp_path)


@pytest.fixture
def topic(broker, new_topic):
    name = new_topic()
    kafka.produce(broker, name, encoded(noisy_records(20)))
    kafka.allow(broker, "topic", name, "read")
    return name


@pytest.mark.parametrize("limit", ["20000", "100000"])
def test_publish_needs_only_to_write_whatever_the_topics_message_size(broker, login, limit):
    topic = kafka.create_topic(broker, config={"max.message.bytes": limit})
    command = f"publish {write_lines('d.jsonl', noisy_records(10_000))} --topic {topic} {login}"
    assert "this user's rights" in refused(command)
    kafka.allow(broker, "topic", topic, "write")
    run(command)
    assert [json.loads(m.value) for m in kafka.read_all(broker, topic)] == noisy_records(10_000)
    write_lines("d.jsonl", [{"words": "a" * 200_000}])
    assert f"Cannot write to {topic}" in refused(command)


def test_a_lone_daemon_reads_writes_and_commits_under_one_named_group(broker, login, topic):
    kafka.produce(broker, topic, [b"{" * 200_000])
    group, hidden = kafka.unique("group"), {"cleanup.policy": "compact"}
    predictions = kafka.create_topic(broker, config=hidden)
    dead = kafka.create_topic(broker, config={"max.message.bytes": "100000"})
    events = kafka.unique()
    kafka.allow(broker, "group", group, "read")
    kafka.allow(broker, "topic", events, "create", "write")
    for output in (predictions, dead):
        kafka.allow(broker, "topic", output, "write")
    outcome = run(
        f"consume --until-end --topic {topic} --commit-group {group} {login}",
        f"--predictions-topic {predictions} --dead-letter-topic {dead} --events-topic {events}",
    )
    assert outcome.summary["records"] == len(kafka.read_all(broker, predictions)) == 20
    assert len(kafka.read_all(broker, dead)) == 1
    assert "Cannot" not in outcome.err
    assert kafka.wait_until(lambda: kafka.committed(broker, group)) == {0: 21}


def test_without_a_group_it_learns_and_says_what_is_missing(login, topic):
    outcome = run(f"consume --until-end --topic {topic} {login}")
    assert outcome.summary["records"] == 20
    assert "--commit-group" in outcome.err


def test_a_worker_is_told_which_right_it_lacks(broker, login, topic):
    state = f"streamlearn-{topic}-state"
    consume = f"consume --until-end --topic {topic} --group {topic} {login}"
    assert f"offsets of group {topic}" in refused(consume)
    kafka.allow(broker, "group", topic, "read")
    kafka.allow(broker, "topic", state, "create", "read", "write")
    assert f"settings of topic {state}" in refused(consume)
    kafka.allow(broker, "topic", state, "describe_configs")
    assert run(consume).summary["records"] == 20


def test_inspect_needs_only_to_read_the_state(broker, login, topic):
    run(f"consume --until-end --topic {topic} --group {topic} --bootstrap-server {broker.address}")
    kafka.allow(broker, "topic", f"streamlearn-{topic}-state", "read")
    assert run(f"inspect --group {topic} {login}").lines[0]["records"] == 20
