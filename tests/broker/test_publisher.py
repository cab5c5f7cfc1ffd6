import time

import pytest

from streamlearn.broker import publisher
from streamlearn.broker.publisher import publish
from streamlearn.errors import BadRecord, StreamlearnError
from tests import kafka_support as kafka
from tests.broker.support import connected, never, numbered
from tests.cli_support import refused


def stored(broker, topic):
    return [record.value for record in kafka.read_all(broker, topic)]


def test_a_missing_topic_is_created_and_keeps_the_order(broker, cluster):
    topic, messages = kafka.unique(), numbered(25_000)
    chunks = [messages[:3], [], messages[3:]]
    assert publish(cluster, topic, chunks, rate=None) == 25_000
    assert stored(broker, topic) == messages


def test_partitions_take_turns_however_the_input_is_cut(broker, cluster, new_topic):
    topic, messages = new_topic(3), numbered(12)
    publish(cluster, topic, [messages[:1], messages[1:5], messages[5:]])
    assert stored(broker, topic) == messages[0::3] + messages[1::3] + messages[2::3]


def test_messages_arrive_while_the_input_is_quiet_and_a_stop_ends_it(broker, client, new_topic):
    topic, seen = new_topic(), []

    def pipe():
        yield [b"first"]
        yield []
        seen.extend(stored(broker, topic))
        while True:
            yield [b"unwanted"]

    with connected(broker, client, stopping=lambda: bool(seen)) as cluster:
        assert publish(cluster, topic, pipe()) == 1
    assert seen == stored(broker, topic) == [b"first"]


def test_all_before_an_oversize_message_is_published(broker, cluster, new_topic):
    topic = new_topic(config={"max.message.bytes": "2000"})
    messages = [bytes(1800)] * 3 + numbered(1000)
    with pytest.raises(StreamlearnError, match="Message 1,004 has 1,801 bytes"):
        publish(cluster, topic, [[*messages, bytes(1801), b"after"]])
    assert stored(broker, topic) == messages


def test_all_before_a_failure_of_the_input_is_published(broker, cluster, new_topic):
    def failing():
        yield numbered(100)
        raise BadRecord("the file is cut short")

    topic = new_topic()
    with pytest.raises(BadRecord):
        publish(cluster, topic, failing())
    assert stored(broker, topic) == numbered(100)


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_a_rate_spaces_messages_evenly_with_no_flood_after_a_pause(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(publisher, "time", clock)

    def pipe():
        yield numbered(3)
        clock.now = 60
        yield numbered(3)

    times = [clock.now for burst in publisher._paced(pipe(), 4, never) for _ in burst]
    assert times == pytest.approx([0, 0.25, 0.5, 60, 60.25, 60.5])


def test_a_rate_holds_messages_back(broker, cluster, new_topic):
    topic, began = new_topic(), time.time()
    publish(cluster, topic, [numbered(21)], rate=100)
    assert kafka.read_all(broker, topic)[-1].timestamp + 1 >= (began + 0.2) * 1000


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_an_impossible_rate_is_a_wrong_call(dead_address, rate):
    command = f"publish - --topic t --bootstrap-server {dead_address} --rate {rate}"
    assert "--rate" in refused(command, status=2)
