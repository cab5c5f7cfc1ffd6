"""`kill -9` at random moments. STREAMLEARN_TESTS_KILLS=50 makes it long, with broker restarts."""

import os
import random
import time
from collections import Counter

import pytest

from tests import kafka_support as kafka
from tests.cli_support import encoded, learned, lines_of, noisy_records, on, run, strict_json

KILLS = int(os.environ.get("STREAMLEARN_TESTS_KILLS", "2"))
KILLS_PER_RESTART = 10
BAD = b"{bad"


def feed(writer, topic, partitions, seconds, rng):
    """Write to the topic for a while, a bad message in each hundred."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for value in [*encoded(noisy_records(99, rng.random())), BAD]:
            writer.send(topic, value, partition=rng.randrange(partitions))
        time.sleep(0.02)


@pytest.mark.parametrize("partitions", [1, 6])
def test_kills_lose_nothing_and_repeat_nothing(request, start, client, partitions):
    seed = random.randrange(2**32)
    print("seed", seed)
    rng = random.Random(seed)
    if KILLS >= KILLS_PER_RESTART:
        broker = request.getfixturevalue("private_broker")()
    else:
        broker = request.getfixturevalue("broker")
    topic = kafka.create_topic(broker, partitions)
    consume = (
        f"consume {on(broker, topic, client)} --checkpoint killed --checkpoint-seconds 0.1 "
        f"--predictions p.jsonl --predictions-topic {topic}-p --dead-letter-topic {topic}-d"
    )
    writer = kafka.producer(broker, linger_ms=5)
    for kill in range(1, KILLS + 1):
        daemon = start(consume)
        feed(writer, topic, partitions, 0.1, rng)
        daemon.until_it_says("killed")  # the checkpoint's path
        feed(writer, topic, partitions, rng.uniform(0.05, 0.9), rng)
        if kill % KILLS_PER_RESTART == KILLS_PER_RESTART // 2:
            writer.close()
            broker.stop() if kill // KILLS_PER_RESTART % 2 else broker.kill()
            broker.start()
            writer = kafka.producer(broker, linger_ms=5)
            feed(writer, topic, partitions, rng.uniform(1, 3), rng)
        assert daemon.poll() is None, daemon.so_far().err
        daemon.kill()
        daemon.wait()
    writer.close()
    last = run(consume, "--until-end")

    messages = kafka.read_all(broker, topic)
    good = [(m.partition, m.offset) for m in messages if m.value != BAD]
    bad = {(m.partition, m.offset) for m in messages if m.value == BAD}
    labels = Counter(strict_json(m.value)["label"] for m in messages if m.value != BAD)
    assert (last.summary["records"], last.summary["rejected"]) == (len(good), len(bad))
    assert {name: it["support"] for name, it in last.summary["labels"].items()} == labels
    assert sorted(tuple(line["position"].values()) for line in lines_of("p.jsonl")) == good
    sent = [strict_json(m.value)["position"] for m in kafka.read_all(broker, f"{topic}-p")]
    assert {tuple(position.values()) for position in sent} == set(good)
    headers = [dict(m.headers) for m in kafka.read_all(broker, f"{topic}-d")]
    origins = {(int(h["streamlearn.partition"]), int(h["streamlearn.offset"])) for h in headers}
    assert origins == bad
    print(f"{len(good)} records, {len(bad)} bad, {len(sent) - len(good)} predictions sent twice")
    if partitions == 1:
        run("consume", on(broker, topic, client), "--checkpoint undisturbed --until-end")
        assert learned("killed") == learned("undisturbed")
