"""Late labels on a topic of their own. STREAMLEARN_TESTS_KILLS=50 makes the kills long."""

import os
import random
import time
from collections import Counter

import pytest

from tests import kafka_support as kafka
from tests.cli_support import (
    encoded,
    noisy_records,
    on,
    refused,
    run,
    strict_json,
    without,
    write_lines,
)

KILLS = int(os.environ.get("STREAMLEARN_TESTS_KILLS", "2"))
KEPT = {"retention.ms": "-1"}


def send(broker, topic, messages, keyed=True):
    """Each message has its time in `at`, as seconds."""
    keys = [b"%d" % message["id"] for message in messages] if keyed else None
    stamps = [10**12 + 1000 * message["at"] for message in messages]
    values = encoded(without(message, "at") for message in messages)
    kafka.produce(broker, topic, values, keys=keys, partition=None, timestamps=stamps)


def orders(count, first=0):
    """Records at even times, and each one's label at an odd time up to 41 seconds later."""
    rng, delays = random.Random(first), {}
    records, labels = [], []
    for n, full in enumerate(noisy_records(count, first), first):
        at = 2 * n + 1 + 2 * rng.randrange(20)
        while delays.setdefault(at, n) != n:
            at += 2
        records.append(without(full, "label") | {"id": n, "at": 2 * n})
        labels.append({"id": n, "label": full["label"], "at": at})
    return records, sorted(labels, key=lambda label: label["at"])


def test_two_topics_give_the_model_of_one_stream_in_time_order(broker, client, new_topic):
    records, labels = orders(1500)
    merged = sorted(records + labels, key=lambda message: message["at"])
    options = "--id id --late-age 30 --textbook"
    replay = f"replay --late-labels --time at --checkpoint live {options}"
    live = run(replay, write_lines("d.jsonl", merged)).summary
    assert live["records"] > 500 and live["late_labels"]["expired"] > 100
    topic, labels_topic = new_topic(2, KEPT), new_topic(3, KEPT)
    consume = f"consume {on(broker, topic, client)} --until-end --checkpoint m {options}"
    for part in (merged[:1700], merged[1700:]):
        send(broker, topic, [message for message in part if "label" not in message])
        send(broker, labels_topic, [m | {"clerk": 7} for m in part if "label" in m])
        summary = run(consume, "--labels-topic", labels_topic).summary
    for field in ("records", "updates", "accuracy", "late_labels"):
        assert summary[field] == live[field]
    shown = run("inspect m").lines[0]
    assert shown["weights"] == run("inspect live").lines[0]["weights"]
    assert sum(shown["position"]["labels"]["offsets"].values()) == 1500
    assert f"with --labels-topic {labels_topic}" in refused(consume, "--late-labels")


def test_a_bad_label_is_a_dead_letter_of_its_own_topic_and_gets_no_prediction(broker, new_topic):
    topic, labels = new_topic(1, KEPT), new_topic(1, KEPT)
    send(broker, topic, [{"id": 1, "a": 1, "at": 0}])
    send(broker, labels, [{"id": 1, "a": 2, "at": 1}, {"id": 1, "a": 2, "label": "x", "at": 2}])
    outputs = f"--dead-letter-topic {topic}-d --predictions-topic {topic}-p"
    outcome = run("consume --until-end --id id --labels-topic", labels, on(broker, topic), outputs)
    assert (outcome.summary["records"], outcome.summary["rejected"]) == (1, 1)
    (dead,), predictions = (kafka.read_all(broker, f"{topic}-{end}") for end in "dp")
    headers = dict(dead.headers)
    assert (headers["streamlearn.topic"], headers["streamlearn.partition"]) == (
        labels.encode(),
        b"0",
    )
    assert len(predictions) == 1


def test_a_group_refuses_topics_that_are_not_keyed_and_partitioned_alike(broker, new_topic):
    (records, labels), topic = orders(20), new_topic(2, KEPT)
    send(broker, topic, records)
    for partitions, cause in [(3, "has 3 partitions, not 2"), (2, "have no key")]:
        labels_topic = new_topic(partitions, KEPT)
        send(broker, labels_topic, labels, keyed=False)
        command = (
            f"consume --until-end --id id --labels-topic {labels_topic} --group {labels_topic}"
        )
        assert cause in refused(command, on(broker, topic))


def test_a_group_of_two_learns_each_pair_once(broker, client, new_topic, start):
    topic, labels_topic = new_topic(4, KEPT), new_topic(4, KEPT)
    consume = f"consume {on(broker, topic, client)} --id id --labels-topic {labels_topic}"
    records, labels = orders(1000)
    send(broker, topic, records)
    send(broker, labels_topic, labels[:600])
    workers = [start(consume, "--until-end --group", topic) for _ in range(2)]
    for worker in workers:
        summary = worker.finish().summary
        assert (summary["records"], summary["late_labels"]["waiting"]) == (600, 400)
    send(broker, labels_topic, labels[600:])
    summary = run(consume, "--until-end --group", topic).summary
    assert (summary["records"], summary["late_labels"]["waiting"]) == (1000, 0)


@pytest.mark.parametrize("in_group", [False, True] if KILLS > 2 else [False])
def test_kills_leave_each_pair_learned_once(broker, client, new_topic, start, in_group):
    """A killed worker's partitions take 10 seconds to move, so groups are in the long run only."""
    topic, labels_topic, rng = new_topic(2, KEPT), new_topic(2, KEPT), random.Random(0)
    consume = (
        f"consume {on(broker, topic, client)} --id id --labels-topic {labels_topic} "
        f"--checkpoint-seconds 0.1 --predictions-topic {topic}-p" + f" --group {topic}" * in_group
    )
    wanted = Counter()
    for kill in range(KILLS):
        daemon, (records, labels) = start(consume), orders(500, 500 * kill)
        wanted.update(label["label"] for label in labels)
        send(broker, topic, records)
        daemon.until_it_says("Now learning" if in_group else ".ckpt")
        send(broker, labels_topic, labels)
        time.sleep(rng.uniform(0, 0.8))
        assert daemon.poll() is None, daemon.so_far().err
        daemon.kill()
        daemon.wait()
    summary = run(consume, "--until-end").summary
    assert {name: it["support"] for name, it in summary["labels"].items()} == wanted
    assert not any(summary["late_labels"].values())
    predicted = {strict_json(m.value)["id"] for m in kafka.read_all(broker, f"{topic}-p")}
    assert predicted == set(range(500 * KILLS))
