import json
import threading
from types import SimpleNamespace

import pytest

from streamlearn.broker.client import OffsetOutOfRange
from streamlearn.broker.positions import TopicPosition, refuse_lost_checkpoint
from streamlearn.broker.watcher import Committer
from streamlearn.errors import StreamlearnError
from tests import kafka_support as kafka
from tests.broker.support import connected, drain, numbered, reading, take, values_of, warnings_in

WAYS_FORWARD = "--init-from CHECKPOINT with a new --checkpoint.*--fresh"


def read_to_end(cluster, topic, **options):
    with reading(cluster, topic, until_end=True, **options) as source:
        return drain(source), json.loads(json.dumps(source.position()))


def test_reads_every_partition_in_order_to_the_end_it_had_at_start(broker, cluster, new_topic):
    topic = new_topic(3)
    kafka.produce(broker, topic, numbered(1200), partition=0)
    kafka.produce(broker, topic, numbered(7), partition=2)
    with reading(cluster, topic, until_end=True, small_chunks=True) as source:
        assert source.progress().lag == 1207
        kafka.produce(broker, topic, [b"too late"], partition=0)
        chunks = drain(source)
        assert source.position()["offsets"] == {"0": 1200, "1": 0, "2": 7}
    assert values_of(chunks, partition=0) == numbered(1200)
    assert values_of(chunks, partition=2) == numbered(7)
    assert max(len(chunk.values) for chunk in chunks) <= 500
    assert all(chunk.keys is None for chunk in chunks)


def test_tombstones_empty_values_keys_and_times_come_as_sent(broker, cluster, new_topic):
    topic = new_topic(config={"retention.ms": "-1"})
    values, keys, times = [b"{bad", None, b"", b"\xff"], [None, b"k", b"", b"z"], [5, 6, 7, 8]
    kafka.produce(broker, topic, values, keys=keys, timestamps=times)
    chunks, _ = read_to_end(cluster, topic, keys=True, strict_order=True)
    rows = [
        row
        for chunk in chunks
        for row in zip(chunk.offsets, chunk.values, chunk.keys, chunk.timestamps, strict=True)
    ]
    assert rows == list(zip(range(4), values, keys, times, strict=True))


def test_reads_all_four_codecs(broker, cluster, new_topic):
    topic, values = new_topic(), [b"a" * 1000] * 20
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kafka.produce(broker, topic, values, compression_type=codec)
    assert values_of(read_to_end(cluster, topic)[0]) == values * 4


def test_only_committed_messages_are_read_and_markers_are_passed(broker, cluster, new_topic):
    topic = new_topic()
    writer = kafka.producer(broker, transactional_id=topic)
    writer.init_transactions()
    for value, end in [(b"kept", writer.commit_transaction), (b"gone", writer.abort_transaction)]:
        writer.begin_transaction()
        writer.send(topic, value).get()
        end()
    writer.begin_transaction()
    writer.send(topic, b"undecided").get()
    chunks, position = read_to_end(cluster, topic)
    assert (values_of(chunks), position["offsets"]) == ([b"kept"], {"0": 4})

    with reading(cluster, topic, resume=position) as source:
        writer.commit_transaction()
        assert values_of(take(source, 1)) == [b"undecided"]
        kafka.wait_until(lambda: not source.read() and source.position()["offsets"] == {"0": 6})
        assert source.progress().lag == 0
    writer.close()


def test_a_topic_that_retention_has_emptied_ends_at_once(broker, cluster, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(5))
    kafka.delete_records(broker, topic, before=5)
    chunks, position = read_to_end(cluster, topic)
    assert (chunks, position["offsets"]) == ([], {"0": 5})


def test_one_client_resumes_in_mid_batch_where_the_other_stopped(broker, clients, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(2000), compression_type="lz4")
    for first, second in (clients, clients[::-1]):
        with connected(broker, first) as one, reading(one, topic, small_chunks=True) as source:
            head, position = take(source, 1), source.position()
        with connected(broker, second) as other:
            tail, end = read_to_end(other, topic, resume=position)
        assert values_of(head) + values_of(tail) == numbered(2000)
        assert end["topic_id"] == position["topic_id"] is not None


def test_latest_skips_the_backlog_but_never_on_resume(broker, cluster, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, [b"old"])
    chunks, position = read_to_end(cluster, topic, start="latest")
    assert chunks == []
    kafka.produce(broker, topic, [b"new"])
    kafka.grow_topic(broker, topic, 2)
    kafka.produce(broker, topic, [b"added"], partition=1)
    chunks, _ = read_to_end(cluster, topic, start="latest", resume=position)
    assert sorted(values_of(chunks)) == [b"added", b"new"]


def test_new_partitions_are_read_from_their_beginning(broker, cluster, new_topic):
    topic = new_topic()
    with reading(cluster, topic, start="latest") as source:
        kafka.produce(broker, topic, [b"first"])
        chunks = take(source, 1)
        kafka.grow_topic(broker, topic, 2)
        kafka.produce(broker, topic, numbered(3), partition=1)
        kafka.produce(broker, topic, [b"second"])
        chunks += take(source, 4)
    assert values_of(chunks, partition=0) == [b"first", b"second"]
    assert values_of(chunks, partition=1) == numbered(3)


def test_only_saved_positions_are_committed_and_show_a_lost_checkpoint(broker, cluster, new_topic):
    topic, group = new_topic(), kafka.unique("group")
    kafka.produce(broker, topic, numbered(3))
    with reading(cluster, topic, group=group) as source:
        take(source, 3)
        assert kafka.committed(broker, group) == {}
        source.saved(source.position())
        kafka.produce(broker, topic, [b"unsaved"])
        take(source, 1)
    assert kafka.wait_until(lambda: kafka.committed(broker, group)) == {0: 3}

    with pytest.raises(StreamlearnError, match=f"checkpoint is missing.*{group}.*{WAYS_FORWARD}"):
        refuse_lost_checkpoint(cluster, topic, group, fresh=False)
    refuse_lost_checkpoint(cluster, topic, group, fresh=True)
    chunks, position = read_to_end(cluster, topic, group=group)
    assert len(values_of(chunks)) == 4
    older = position | {"offsets": {"0": 1}, "last": {}}
    assert len(values_of(read_to_end(cluster, topic, group=group, resume=older)[0])) == 3


def test_a_refused_commit_is_one_warning(broker, cluster, new_topic, caplog):
    topic, group = new_topic(), kafka.unique("busy")
    kafka.produce(broker, topic, numbered(3))
    with kafka.KafkaConsumer(topic, bootstrap_servers=broker.address, group_id=group) as member:
        kafka.wait_until(lambda: member.poll(200) or member.assignment(), pause=0)
        with reading(cluster, topic, group=group) as source:
            source.saved(source.position())
            kafka.wait_until(lambda: warnings_in(caplog))
            source.saved(source.position())
            assert values_of(take(source, 3)) == numbered(3)
    (warning,) = warnings_in(caplog)
    assert f"Cannot commit offsets as group {group}" in warning


@pytest.mark.parametrize("length", [2, 20])
def test_a_recreated_topic_is_refused_running_or_resuming(broker, cluster, new_topic, length):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(10))
    refused = f"recreated.*{WAYS_FORWARD}"
    with reading(cluster, topic) as source:
        take(source, 10)
        position = source.position()
        kafka.delete_topic(broker, topic)
        kafka.create_topic(broker, name=topic)
        kafka.produce(broker, topic, numbered(length))
        with pytest.raises(StreamlearnError, match=refused):
            drain(source)
    with pytest.raises(StreamlearnError, match=refused):
        read_to_end(cluster, topic, resume=position)


def test_a_topic_deleted_in_mid_run_is_reported_and_not_created_again(
    broker, cluster, new_topic, monkeypatch
):
    monkeypatch.setattr("streamlearn.broker.cluster.METADATA_LAG_SECONDS", 0)
    topic = new_topic()
    with reading(cluster, topic) as source:
        source.read()
        kafka.delete_topic(broker, topic)
        with pytest.raises(StreamlearnError, match=f"{topic} was deleted\\."):
            drain(source)
    assert topic not in kafka.topic_names(broker)


def test_positions_that_the_topic_does_not_hold_are_refused(broker, cluster, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(60))
    _, position = read_to_end(cluster, topic)
    kafka.delete_records(broker, topic, before=50)
    for change, cause in [
        ({"offsets": {"0": 5}}, "removed offsets 5 to 49 from partition 0"),
        ({"offsets": {"0": 61}}, "offset 61, is past the end"),
        ({"topic": "other"}, "learned from topic other"),
    ]:
        with pytest.raises(StreamlearnError, match=f"{cause}.*{WAYS_FORWARD}"):
            read_to_end(cluster, topic, resume=position | change)
    chunks, _ = read_to_end(cluster, topic, resume=position | {"offsets": {"0": 50}, "last": {}})
    assert values_of(chunks) == numbered(60)[50:]


def test_retention_that_overtakes_the_reader_stops_it(broker, cluster, new_topic):
    topic = new_topic()
    # More than any client fetches ahead, so the removed offsets are still to be asked for.
    kafka.produce(broker, topic, [bytes(500_000)] * 80)
    with reading(cluster, topic) as source:
        kafka.delete_records(broker, topic, before=80)
        with pytest.raises(StreamlearnError, match=f"removed offsets \\d+ to 79.*{WAYS_FORWARD}"):
            drain(source)


def test_a_missing_topic_is_named_with_similar_ones_and_not_created(broker, cluster, new_topic):
    topic = new_topic()
    with pytest.raises(StreamlearnError, match=f"no topic '{topic}x'. Similar topics: {topic}"):
        read_to_end(cluster, topic + "x")
    assert topic + "x" not in kafka.topic_names(broker)


@pytest.mark.parametrize("held_bytes", [200_000, 64_000_000])
def test_a_backlog_comes_in_time_order_even_if_partitions_must_pause(
    broker, cluster, new_topic, monkeypatch, held_bytes
):
    monkeypatch.setattr("streamlearn.broker.source.HELD_BYTES", held_bytes)
    topic = new_topic(3, {"retention.ms": "-1"})
    for partition, stamps in enumerate([range(2000, 4000), range(1, 6001, 3)]):
        kafka.produce(broker, topic, [b"{}"] * 2000, partition=partition, timestamps=stamps)
    with reading(cluster, topic, small_chunks=True) as source:
        read, moment = {0: [], 1: [], 2: []}, 0
        while sum(map(len, read.values())) < 4000:
            chunks = take(source, 1)
            assert min(chunk.timestamps[0] for chunk in chunks) >= moment
            for chunk in chunks:
                assert chunk.timestamps[-1] / 1000 <= chunk.horizon
                moment = max(moment, chunk.timestamps[-1])
                read[chunk.partition] += chunk.offsets
            assert source.position()["offsets"] == {str(p): len(read[p]) for p in read}
        assert read[0] == read[1] == list(range(2000))


def test_without_topic_ids_a_recreated_topic_is_told_by_its_last_message(
    broker, cluster, new_topic
):
    topic = new_topic()
    kafka.produce(broker, topic, numbered(10))
    _, position = read_to_end(cluster, topic)
    kafka.delete_topic(broker, topic)
    kafka.create_topic(broker, name=topic)
    kafka.produce(broker, topic, [b"another"] * 20)
    with pytest.raises(StreamlearnError, match=f"Offset 9 .*recreated.*{WAYS_FORWARD}"):
        read_to_end(cluster, topic, resume=position | {"topic_id": None})


def test_a_position_resumes_without_its_last_message(broker, cluster, new_topic):
    """Format 1 saved none, and retention may remove it."""
    topic = new_topic()
    kafka.produce(broker, topic, numbered(10))
    _, position = read_to_end(cluster, topic)
    kafka.produce(broker, topic, [b"next"])
    format_1 = {name: position[name] for name in ("topic", "topic_id", "offsets")}
    chunks, end = read_to_end(cluster, topic, resume=format_1)
    assert (values_of(chunks), end["last"]["0"]["offset"]) == ([b"next"], 10)
    kafka.delete_records(broker, topic, before=10)
    assert values_of(read_to_end(cluster, topic, resume=position)[0]) == [b"next"]


def test_a_consumer_that_gets_nowhere_is_unhealthy_and_is_replaced(
    broker, cluster, new_topic, monkeypatch
):
    monkeypatch.setattr("streamlearn.broker.source.STALL_SECONDS", 0.1)
    monkeypatch.setattr("streamlearn.broker.reader.PATIENCE_SECONDS", 2)
    topic, stalled = new_topic(), []
    kafka.produce(broker, topic, numbered(3))
    with reading(cluster, topic) as source:
        source.reader._consumer.pause(0)  # behind the reader's back

        def read():
            stalled.append(source.progress().stalled)
            return source.read()

        assert values_of(kafka.wait_until(read)) == numbered(3)
        assert any(stalled) and not source.progress().stalled


def test_an_invalid_offset_and_a_former_leaders_end_are_asked_for_again(
    broker, cluster, new_topic, monkeypatch
):
    monkeypatch.setattr("streamlearn.broker.positions.METADATA_LAG_SECONDS", 0)
    topic, real = new_topic(), cluster.client.Admin.offsets
    kafka.produce(broker, topic, numbered(10))
    wrong = {"first": [{0: -1001}], "end": [{0: 4}]}

    def offsets(admin, topic, partitions, edge):
        return wrong[edge].pop() if wrong[edge] else real(admin, topic, partitions, edge)

    monkeypatch.setattr(cluster.client.Admin, "offsets", offsets)
    assert TopicPosition(topic, None, {0: 10}).check(cluster) == {0: 0}


def test_a_cut_that_the_client_only_imagines_is_passed_over(
    broker, cluster, new_topic, monkeypatch
):
    topic, real, errors = new_topic(), cluster.client.Consumer.poll, [OffsetOutOfRange("cut")]
    kafka.produce(broker, topic, numbered(3))

    def poll(*arguments):
        if errors:
            raise errors.pop()
        return real(*arguments)

    with reading(cluster, topic) as source:
        take(source, 3)
        monkeypatch.setattr(cluster.client.Consumer, "poll", poll)
        kafka.produce(broker, topic, [b"next"])
        assert values_of(take(source, 1)) == [b"next"] and not errors


def test_a_commit_that_hangs_does_not_hold_up_later_ones(monkeypatch):
    monkeypatch.setattr("streamlearn.broker.watcher.REQUEST_SECONDS", 0.05)
    committed, released = [], threading.Event()

    def commit(group, topic, offsets):
        committed.append(offsets)
        if len(committed) == 1:
            released.wait()

    cluster = SimpleNamespace(request=lambda call: call(SimpleNamespace(commit=commit)))
    committer = Committer(cluster, "topic", "group")
    committer.commit({0: 1})
    kafka.wait_until(lambda: committed)
    committer.commit({0: 2})
    assert kafka.wait_until(lambda: {0: 2} in committed)
    released.set()
    committer.close()
