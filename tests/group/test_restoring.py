"""State that is lost, damaged or oddly placed never yields a blank model, nor a hang."""

from contextlib import ExitStack

import pytest
from kafka.admin import ConfigResource

from streamlearn.group.state_topic import CannotGoOn
from tests import kafka_support as kafka
from tests.cli_support import run
from tests.group.support import Group, state_reader


@pytest.fixture
def group(broker):
    """Has learned its topic, to which more has come since."""
    group = Group(broker).fill()
    group.to_the_end()
    kafka.wait_until(lambda: group.committed() == group.count)
    return group.fill()


def test_a_deleted_state_topic_is_refused_also_when_it_is_back(broker, group):
    kafka.delete_topic(broker, group.state_topic)
    assert "has committed offsets, but there is no topic" in group.refuses()
    kafka.create_topic(broker, config={"cleanup.policy": "compact"}, name=group.state_topic)
    assert "no snapshot of partition 0" in group.refuses()
    assert kafka.read_all(broker, group.state_topic) == []


def test_a_state_topic_that_retention_empties_is_refused_also_during_a_restore(broker, group):
    def set_policy(policy):
        with kafka.admin(broker) as admin:
            changed = {"cleanup.policy": policy}
            admin.alter_configs([ConfigResource("topic", group.state_topic, changed)])

    set_policy("compact,delete")
    assert "Set cleanup.policy=compact" in group.refuses()
    with ExitStack() as stack:
        restoring = state_reader(stack, group)
        kafka.delete_records(broker, group.state_topic, -1)
        with pytest.raises(CannotGoOn, match="Cannot read the group's state"):
            restoring.catch_up()
    set_policy("compact")
    assert "lost its first messages" in group.refuses()


def test_a_damaged_or_deleted_snapshot_is_refused_and_the_rest_can_be_saved(group):
    whole = group.snapshots(b"1")[-1]
    for value in (whole[:-40], whole[:200] + b"?" + whole[201:], None):
        group.overwrite(b"1", value)
        assert "The snapshot of partition 1" in group.refuses()
    rescued = run(group.inspect, "--save rest.ckpt")
    assert "left out" in rescued.err
    assert rescued.lines[0]["records"] == 200


def test_input_that_retention_removed_is_refused(broker, group):
    kafka.delete_records(broker, group.name, 250, partition=1)
    error = group.refuses()
    assert "offsets 200 to 249 from partition 1" in error
    assert "new --group" in error and "--fresh" not in error


@pytest.mark.parametrize("each", [10, 600])
def test_a_recreated_input_topic_is_refused_shorter_or_longer(broker, group, each):
    kafka.delete_topic(broker, group.name)
    kafka.create_topic(broker, 2, name=group.name)
    assert "recreated" in group.fill(each).refuses()


def test_newer_state_behind_an_open_transaction_is_awaited_and_loaded(broker, client, start):
    group = Group(broker, client).fill()
    group.to_the_end()
    stale = group.snapshots(b"0")[-1]
    group.fill().to_the_end()
    newest = group.snapshots(b"0")[-1]
    written = len(group.snapshots(b"0"))  # more than two, if a slow run has saved on the way
    group.overwrite(b"0", stale)
    writer = kafka.producer(broker, transactional_id=kafka.unique())
    writer.init_transactions()
    writer.begin_transaction()
    writer.send(group.state_topic, b"never committed", b"1", partition=0).get(30)
    group.overwrite(b"0", newest)

    stopped, patient = (start(group.consume, "--until-end --log-level debug") for _ in range(2))
    for worker in (stopped, patient):
        worker.until_it_says("Reading the state")
    assert stopped.stop().out == ""
    writer.abort_transaction()  # the topic now ends in a marker
    writer.close()
    outcome = patient.finish()
    assert f"after {group.count} records" in outcome.err
    assert len(group.snapshots(b"0")) == written + 2


def test_the_end_is_reached_when_a_partition_ends_in_a_marker(broker, client):
    group = Group(broker, client).fill()
    writer = kafka.producer(broker, transactional_id=kafka.unique())
    writer.init_transactions()
    writer.begin_transaction()
    writer.send(group.name, b'{"a": 1, "label": "yes"}', partition=1).get(30)
    writer.abort_transaction()
    writer.close()
    kafka.wait_until(lambda: group.to_the_end()["partitions"][1]["offset"] == 202)
    assert group.report()["records"] == 400


def test_partitions_that_are_added_later_are_learned_from_their_start(broker, group):
    kafka.grow_topic(broker, group.name, 3)
    summary = group.fill(partitions=[2]).to_the_end()
    assert [row["records"] for row in summary["partitions"]] == [400, 400, 200]
