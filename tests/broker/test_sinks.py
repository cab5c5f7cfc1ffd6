import json
import os
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from kafka.partitioner import murmur2

from streamlearn.broker.outbox import Outbox
from streamlearn.broker.sinks import TopicSink
from streamlearn.errors import StreamlearnError
from streamlearn.records.batch import Reject
from streamlearn.stream import Predictions
from tests import kafka_support as kafka
from tests.broker.support import numbered
from tests.cli_support import refused

WHERE = {"partition": 2, "offset": 7}


@pytest.fixture
def open_sink(cluster):
    cluster.ensure_topic("input")
    return partial(TopicSink, cluster, "input")


def predicted(count, keys=None, rows=None, ids=None):
    batch = SimpleNamespace(
        partitions=np.full(count, 2),
        offsets=np.arange(count),
        ids=ids,
        message_keys=keys,
        message_headers=None,
    )
    rows = np.arange(count) if rows is None else rows
    served, likely = np.zeros(len(rows), np.int64), np.full(len(rows), 0.75)
    return Predictions(batch, rows, ["yes"], served, likely, likely, np.zeros((len(rows), 0)), 0)


def test_predictions_are_keyed_and_placed_as_their_input(broker, open_sink, new_topic):
    topic, keys = new_topic(3), numbered(30)
    with closing(open_sink(predictions_topic=topic)) as sink:
        assert sink.wants_predictions
        sink.predictions(predicted(30, keys, rows=np.arange(0, 30, 2)))
        sink.predictions(predicted(30, keys, rows=np.arange(0)))
        sink.event({"event": "report"})
        sink.reject(Reject(0, WHERE, "not JSON", b"{"))
        sink.flush()
        records = kafka.read_all(broker, topic)
    assert sorted(record.key for record in records) == sorted(keys[::2])
    for record in records:
        assert record.partition == (murmur2(record.key) & 0x7FFFFFFF) % 3
        assert json.loads(record.value) == {
            "position": {"partition": 2, "offset": int(record.key)},
            "prediction": "yes",
            "probability": 0.75,
            "score": 0.75,
        }


def test_missing_topics_are_created_and_events_keep_their_order(broker, open_sink, new_topic):
    missing, events_topic = kafka.unique(), new_topic(3)
    events = [{"event": "report", "records": n, "accuracy": None} for n in range(20)]
    sink = open_sink(predictions_topic=missing, events_topic=events_topic)
    with closing(sink):
        sink.predictions(predicted(4))
        for event in events:
            sink.event(event)
        sink.flush()
    assert [record.key for record in kafka.read_all(broker, missing)] == [None] * 4
    assert [json.loads(record.value) for record in kafka.read_all(broker, events_topic)] == events


@pytest.mark.parametrize("config", [{}, {"max.message.bytes": "5000"}])
def test_dead_letters_keep_the_bytes_that_fit(broker, open_sink, new_topic, config):
    topic, huge = new_topic(config=config), os.urandom(1_200_000)
    messages = [(b"k", b"\xff{"), (None, None), (b"k", huge), (huge, b"v"), (None, b"after")]
    sink = open_sink(dead_letter_topic=topic)
    with closing(sink):
        assert not sink.wants_predictions
        for key, raw in messages:
            sink.reject(Reject(0, WHERE, "not JSON", raw, key))
        sink.flush()
    plain, tombstone, long_value, long_key, after = kafka.read_all(broker, topic)
    assert (plain.key, plain.value) == (b"k", b"\xff{")
    assert dict(plain.headers) == {
        "streamlearn.cause": b"not JSON",
        "streamlearn.topic": b"input",
        "streamlearn.partition": b"2",
        "streamlearn.offset": b"7",
    }
    assert (tombstone.value, dict(tombstone.headers)["streamlearn.tombstone"]) == (b"", b"true")
    assert huge.startswith(long_value.value) and len(long_value.value) > 4000
    assert dict(long_value.headers)["streamlearn.truncated-from"] == b"1200000"
    assert huge.startswith(long_key.key) and long_key.value == b"v"
    assert dict(long_key.headers)["streamlearn.key-truncated-from"] == b"1200000"
    assert after.value == b"after"


def test_compacted_outputs_get_keys_where_the_input_has_none(broker, open_sink, new_topic):
    names = ("predictions_topic", "events_topic", "dead_letter_topic")
    topics = {name: new_topic(config={"cleanup.policy": "compact"}) for name in names}
    with closing(open_sink(**topics)) as sink:
        sink.predictions(predicted(3, [b"own", None, None], ids=["a", 17, None]))
        sink.predictions(predicted(1))
        sink.event({"event": "report"})
        sink.reject(Reject(0, WHERE, "not JSON", b"{"))
        sink.flush()
    keys = [[record.key for record in kafka.read_all(broker, topic)] for topic in topics.values()]
    assert keys == [[b"own", b"17", b"2:2", b"2:0"], [b"report"], [b"2:7"]]


def test_a_lost_message_fails_this_flush_and_every_later_one(cluster, new_topic):
    needs_keys = new_topic(config={"cleanup.policy": "compact"})
    with closing(Outbox(cluster, [needs_keys])) as outbox:
        outbox.send(needs_keys, numbered(3))
        for _ in range(2):
            with pytest.raises(StreamlearnError, match=f"Cannot write to {needs_keys}"):
                outbox.flush()


def test_a_deleted_output_topic_is_not_waited_for(broker, open_sink, new_topic, monkeypatch):
    monkeypatch.setattr("streamlearn.broker.cluster.METADATA_LAG_SECONDS", 0.5)
    topic = new_topic()
    with closing(open_sink(events_topic=topic)) as sink:
        sink.event({"event": "report"})
        sink.flush()
        kafka.delete_topic(broker, topic)
        with pytest.raises(StreamlearnError, match=f"topic {topic} was deleted"):
            sink.event({"event": "summary"})
            sink.flush()


def test_a_topic_that_cannot_be_created_is_explained(broker, open_sink):
    # Kafka lets no two names differ only in '.' against '_'.
    taken = kafka.create_topic(broker, name=kafka.unique("a.b"))
    with pytest.raises(StreamlearnError, match=r"Cannot create the missing topic a_b.*collides"):
        open_sink(events_topic=taken.replace(".", "_"))


def test_the_input_topic_is_refused_as_an_output(dead_address):
    command = f"consume --topic a --events-topic a --bootstrap-server {dead_address}"
    assert "both input and output" in refused(command, status=2)
