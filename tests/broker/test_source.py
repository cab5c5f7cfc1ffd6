import json
from contextlib import closing

import pytest

from streamlearn.broker.settings import Connection
from streamlearn.broker.source import TopicSource
from streamlearn.errors import StreamlearnError
from tests import kafka_support as kafka
from tests.broker.support import drain, numbered, take, values_of, warnings_in

WAYS_FORWARD = "--init-from CHECKPOINT with a new --checkpoint.*--fresh"


def read_to_end(connection, topic, **options):
    with closing(TopicSource(connection, topic, until_end=True, **options)) as source:
        return drain(source), json.loads(json.dumps(source.position()))


def test_reads_every_partition_in_order_to_the_end_it_had_at_start(broker, connection, new_topic):
    topic = new_topic(3)
    kafka.produce(broker, topic, numbered(1200), partition=0)
    kafka.produce(broker, topic, numbered(7), partition=2)
    with closing(TopicSource(connection, topic, until_end=True, small_chunks=True)) as source:
        assert source.progress().lag == 1207
        kafka.produce(broker, topic, [b"too late"], partition=0)
        chunks = drain(source)
        assert source.position()["offsets"] == {"0": 1200, "1": 0, "2": 7}
    assert values_of(chunks, partition=0) == numbered(1200)
    assert values_of(chunks, partition=2) == numbered(7)
    assert max(len(chunk.values) for chunk in chunks) <= 500
    assert all(chunk.keys is None and chunk.timestamps is None for chunk in chunks)


def test_tombstones_empty_values_keys_and_times_come_as_sent(broker, connection, new_topic):
    topic = new_topic(config={"retention.ms": "-1"})
    values, keys, times = [b"{bad", None, b"", b"\xff"], [None, b"k", b"", b"z"], [5, 6, 7, 8]
    kafka.produce(broker, topic, values, keys=keys, timestamps=times)
    chunks, _ = read_to_end(connection, topic, with_keys=True, with_timestamps=True)
    rows = [
        row
        for chunk in chunks
        for row in zip(chunk.offsets, chunk.values, chunk.keys, chunk.timestamps, strict=True)
    ]
    assert rows == list(zip(range(4), values, keys, times, strict=True))


def test_reads_all_four_codecs(broker, connection, new_topic):
    topic, values = new_topic(), [b"a" * 1000] * 20
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kafka.produce(broker, topic, values, compression_type=codec)
    assert values_of(read_to_end(connection, topic)[0]) == values * 4


def test_only_committed_messages_are_read_and_markers_are_passed(broker, connection, new_topic):
    topic = new_topic()
    writer = kafka.producer(broker, transactional_id=topic)
    writer.init_transactions()
    for value, end in [(b"kept", writer.commit_transaction), (b"gone", writer.abort_transaction)]:
        writer.begin_transaction()
        writer.send(topic, value).get()
        end()
    writer.begin_transaction()
    writer.send(topic, b"undecided").get()
    chunks, position = read_to_end(connection, topic)
    assert (values_of(chunks), position["offsets"]) == ([b"kept"], {"0": 4})

    with closing(TopicSource(connection, topic, resume=position)) as source:
        writer.commit_transaction()
        assert values_of(take(source, 1)) == [b"undecided"]
        kafka.wait_until(lambda: not source.read() and source.position()["offsets"] == {"0": 6})
        assert source.progress().lag == 0
    writer.close()


def test_a_topic_that_retention_has_emptied_ends_at_once(broker, connection, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(5))
    kafka.delete_records(broker, topic, before=5)
    chunks, position = read_to_end(connection, topic)
    assert (chunks, position["offsets"]) == ([], {"0": 5})


def test_one_client_resumes_in_mid_batch_where_the_other_stopped(broker, clients, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(2000), compression_type="lz4")
    for first, second in (clients, clients[::-1]):
        with closing(TopicSource(Connection(broker.address, first), topic, small_chunks=True)) as s:
            head, position = take(s, 1), s.position()
        tail, end = read_to_end(Connection(broker.address, second), topic, resume=position)
        assert values_of(head) + values_of(tail) == numbered(2000)
        assert end["topic_id"] == position["topic_id"] is not None


def test_latest_skips_the_backlog_but_never_on_resume(broker, connection, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, [b"old"])
    chunks, position = read_to_end(connection, topic, start="latest")
    assert chunks == []
    kafka.produce(broker, topic, [b"new"])
    kafka.grow_topic(broker, topic, 2)
    kafka.produce(broker, topic, [b"added"], partition=1)
    chunks, _ = read_to_end(connection, topic, start="latest", resume=position)
    assert sorted(values_of(chunks)) == [b"added", b"new"]


def test_new_partitions_are_read_from_their_beginning(broker, connection, new_topic):
    topic = new_topic()
    with closing(TopicSource(connection, topic, start="latest")) as source:
        kafka.produce(broker, topic, [b"first"])
        chunks = take(source, 1)
        kafka.grow_topic(broker, topic, 2)
        kafka.produce(broker, topic, numbered(3), partition=1)
        kafka.produce(broker, topic, [b"second"])
        chunks += take(source, 4)
    assert values_of(chunks, partition=0) == [b"first", b"second"]
    assert values_of(chunks, partition=1) == numbered(3)


def test_only_saved_positions_are_committed_and_show_a_lost_checkpoint(
    broker, connection, new_topic
):
    topic, group = new_topic(), kafka.unique("group")
    kafka.produce(broker, topic, numbered(3))
    with closing(TopicSource(connection, topic, commit_as=group)) as source:
        take(source, 3)
        assert kafka.committed(broker, group) == {}
        source.saved()
        kafka.produce(broker, topic, [b"unsaved"])
        take(source, 1)
    assert kafka.wait_until(lambda: kafka.committed(broker, group)) == {0: 3}

    with pytest.raises(StreamlearnError, match=f"checkpoint is missing.*{group}.*{WAYS_FORWARD}"):
        TopicSource(connection, topic, commit_as=group)
    chunks, position = read_to_end(connection, topic, commit_as=group, fresh=True)
    assert len(values_of(chunks)) == 4
    older = position | {"offsets": {"0": 1}}
    assert len(values_of(read_to_end(connection, topic, commit_as=group, resume=older)[0])) == 3


def test_a_refused_commit_is_one_warning(broker, connection, new_topic, caplog):
    topic, group = new_topic(), kafka.unique("busy")
    kafka.produce(broker, topic, numbered(3))
    with kafka.KafkaConsumer(topic, bootstrap_servers=broker.address, group_id=group) as member:
        kafka.wait_until(lambda: member.poll(200) or member.assignment(), pause=0)
        with closing(TopicSource(connection, topic, commit_as=group, fresh=True)) as source:
            source.saved()
            kafka.wait_until(lambda: warnings_in(caplog))
            source.saved()
            assert values_of(take(source, 3)) == numbered(3)
    (warning,) = warnings_in(caplog)
    assert f"Cannot commit offsets as group {group}" in warning


@pytest.mark.parametrize("length", [2, 20])
def test_a_recreated_topic_is_refused_running_or_resuming(broker, connection, new_topic, length):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(10))
    refused = f"recreated.*{WAYS_FORWARD}"
    with closing(TopicSource(connection, topic)) as source:
        take(source, 10)
        position = source.position()
        kafka.delete_topic(broker, topic)
        kafka.create_topic(broker, name=topic)
        kafka.produce(broker, topic, numbered(length))
        with pytest.raises(StreamlearnError, match=refused):
            drain(source)
    with pytest.raises(StreamlearnError, match=refused):
        TopicSource(connection, topic, resume=position)


def test_a_topic_deleted_in_mid_run_is_reported_and_not_created_again(
    broker, connection, new_topic, monkeypatch
):
    monkeypatch.setattr("streamlearn.broker.watcher.PATIENCE_SECONDS", 0)
    topic = new_topic()
    with closing(TopicSource(connection, topic)) as source:
        source.read()
        kafka.delete_topic(broker, topic)
        with pytest.raises(StreamlearnError, match=f"{topic} was deleted\\."):
            drain(source)
    assert topic not in kafka.topic_names(broker)


def test_positions_that_the_topic_does_not_hold_are_refused(broker, connection, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(60))
    _, position = read_to_end(connection, topic)
    kafka.delete_records(broker, topic, before=50)
    for change, cause in [
        ({"offsets": {"0": 5}}, "removed offsets 5 to 49 from partition 0"),
        ({"offsets": {"0": 61}}, "offset 61, is past the end"),
        ({"topic": "other"}, "learned from topic other"),
    ]:
        with pytest.raises(StreamlearnError, match=f"{cause}.*{WAYS_FORWARD}"):
            TopicSource(connection, topic, resume=position | change)
    chunks, _ = read_to_end(connection, topic, resume=position | {"offsets": {"0": 50}})
    assert values_of(chunks) == numbered(60)[50:]


def test_retention_that_overtakes_the_reader_stops_it(broker, connection, new_topic):
    topic = new_topic()
    # More than any client fetches ahead, so the removed offsets are still to be asked for.
    kafka.produce(broker, topic, [bytes(500_000)] * 80)
    with closing(TopicSource(connection, topic)) as source:
        kafka.delete_records(broker, topic, before=80)
        with pytest.raises(StreamlearnError, match=f"removed offsets \\d+ to 79.*{WAYS_FORWARD}"):
            drain(source)


def test_a_missing_topic_is_named_with_similar_ones_and_not_created(broker, connection, new_topic):
    topic = new_topic()
    with pytest.raises(StreamlearnError, match=f"no topic '{topic}x'. Similar topics: {topic}"):
        TopicSource(connection, topic + "x")
    assert topic + "x" not in kafka.topic_names(broker)
