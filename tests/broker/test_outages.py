"""One broker restart serves both clients and every scenario, since a restart is slow."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from streamlearn.broker import outbox
from streamlearn.broker.outbox import Outbox
from streamlearn.errors import StreamlearnError
from tests import kafka_support as kafka
from tests.broker.support import connected, drain, numbered, reading, take, values_of, warnings_in

BEFORE, DURING = numbered(3000), [b"%d in the outage" % n for n in range(5000)]


class Relay:
    """A source, and two outboxes for its topic: one that waits, and one that is told to stop."""

    def __init__(self, broker, client, stack):
        self.topic = kafka.create_topic(broker)
        test_over = threading.Event()
        stack.callback(test_over.set)
        self.cluster = stack.enter_context(connected(broker, client, test_over.is_set))
        self.patient = Outbox(self.cluster, [self.topic])
        stop = threading.Event()
        self.stopped = Outbox(
            stack.enter_context(connected(broker, client, stop.is_set)), [self.topic]
        )
        stop.set()
        stack.callback(self.patient.close)
        self.patient.send(self.topic, BEFORE)
        self.patient.flush()
        self.source = stack.enter_context(
            reading(self.cluster, self.topic, group=client, small_chunks=True)
        )
        self.chunks = take(self.source, 1)

    def notices(self, reachable):
        self.chunks += self.source.read()
        return self.source.progress().reachable == reachable

    def give_up(self):
        with closing(self.stopped), pytest.raises(StreamlearnError, match="stopped before"):
            self.stopped.send(self.topic, [b"abandoned"])
            self.stopped.flush()


def test_a_killed_broker_is_waited_out(private_broker, clients, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_WAITING_MESSAGES", 1000)
    monkeypatch.setattr(outbox, "OUTAGE_SECONDS", 2)
    broker = private_broker()
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        relays = {client: Relay(broker, client, stack) for client in clients}
        caplog.clear()
        broker.kill()
        sending = [pool.submit(r.patient.send, r.topic, DURING) for r in relays.values()]
        saved = {}
        for client, relay in relays.items():
            relay.source.saved(relay.source.position())
            saved[client] = relay.source.position()["offsets"]["0"]
            relay.give_up()
        for relay in relays.values():
            kafka.wait_until(lambda relay=relay: relay.notices(reachable=False), pause=0)
        assert not any(send.done() for send in sending), "a full outbox must hold its sender back"

        broker.start()
        for (client, relay), send in zip(relays.items(), sending, strict=True):
            send.result(kafka.PATIENCE_SECONDS)
            relay.patient.flush()
            kafka.wait_until(lambda relay=relay: relay.notices(reachable=True), pause=0)
            if missing := len(BEFORE + DURING) - len(values_of(relay.chunks)):
                relay.chunks += take(relay.source, missing)
            assert values_of(relay.chunks) == BEFORE + DURING
            commits = kafka.wait_until(lambda client=client: kafka.committed(broker, client))
            assert commits == {0: saved[client]}

            # Now the leader's epoch is newer than the first messages.
            options = {"until_end": True, "small_chunks": True}
            with reading(relay.cluster, relay.topic, **options) as backlog:
                assert values_of(drain(backlog)) == BEFORE + DURING

    lines = warnings_in(caplog)
    for words in ("is unreachable", "is back"):
        assert sum(words in line for line in lines) == len(clients), lines
    waits = sum("not being acknowledged" in line for line in lines)
    assert waits == sum("again after" in line for line in lines) >= len(clients), lines
