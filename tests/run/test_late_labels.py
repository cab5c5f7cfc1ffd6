"""Late labels in a file, and the same on topics, where records and labels travel apart."""

import random
import signal
import time

import pytest

from tests import kafka_support as kafka
from tests.cli_support import (
    encoded,
    lines_of,
    noisy_records,
    on,
    refused,
    run,
    saved_report,
    without,
    write_lines,
)

LATE = "--late-labels --id id"
COUNTS = ("waiting", "expired", "unmatched_labels")


def record(name, a=1, **more):
    return {"id": name, "a": a} | more


def label(name, value="yes", **more):
    return {"id": name, "label": value} | more


def replay(messages, options=""):
    return run("replay", write_lines("data.jsonl", messages), LATE, options)


def counts(summary):
    return summary["records"], *(summary["late_labels"][name] for name in COUNTS)


def test_labels_in_any_order_score_the_prediction_made_at_the_time():
    taught = [record(f"t{n}", a, label=y) for n, (a, y) in enumerate([(1, "yes"), (-1, "no")] * 3)]
    asked = [record(n, 1) for n in (1, 2, 3)]
    answers = [label(n, "no") for n in (3, "1", 2.0)]
    before = replay(taught, "--textbook").summary
    after = replay(taught + asked + answers, "--textbook --window 3 --predictions p").summary
    assert [(p["id"], p["prediction"]) for p in lines_of("p")[6:]] == [
        (n, "yes") for n in (1, 2, 3)
    ]
    assert counts(after) == (9, 0, 0, 0) and after["rolling_accuracy"] == 0
    assert after["updates"] - before["updates"] < 3  # a fresh prediction would have been right


def test_a_label_that_comes_first_waits_too():
    summary = replay([label(1), label(2), record(1)], "--predictions p").summary
    assert counts(summary) == (1, 1, 0, 0)
    assert [line["position"] for line in lines_of("p")] == [{"record": 3}]


def test_a_label_may_repeat_its_records_fields():
    summary = replay([record(1), record(1, label="yes")], "--predictions p").summary
    assert counts(summary) == (1, 0, 0, 0) and len(lines_of("p")) == 1


def test_the_oldest_give_way_when_too_many_wait():
    messages = [label(0), *map(record, (1, 2, 3)), label(3), label(2), label(1)]
    outcome = replay(messages, "--late-max 2")
    assert counts(outcome.summary) == (2, 1, 1, 1)
    assert outcome.summary["late_labels"]["too_late"] == 1
    assert "lack of room: 1 so far" in outcome.err and "came too late" in outcome.err


def test_labels_with_no_record_push_no_record_out():
    messages = [m for n in range(300) for m in (record(n), label(n - 60))]
    assert counts(replay(messages, "--late-max 100").summary) == (240, 120, 0, 0)


def frauds(delay, count=200):
    """A record an hour, of which every tenth is reported as a fraud `delay` hours later."""
    messages = [record(n, int(n % 10 == 0), at=n * 3600) for n in range(count)]
    messages += [label(n, "yes", at=(n + delay) * 3600 + 1) for n in range(0, count, 10)]
    return sorted(messages, key=lambda message: message["at"])


def supports(summary):
    return {name: figures["support"] for name, figures in summary["labels"].items()}


def test_by_default_a_label_may_take_days():
    assert supports(replay(frauds(72), "--time at").summary) == {"yes": 20}


def test_an_expired_label_needs_a_stated_limit():
    data = write_lines("data.jsonl", frauds(72))
    assert "--late-age" in refused("replay", data, LATE, "--time at --expired-label no", status=2)
    by_count = replay(frauds(72), "--drop at --expired-label no --late-max 80").summary
    assert supports(by_count)["yes"] == 20 and supports(by_count)["no"] == 180 - 73


def test_labels_past_the_stated_age_are_logged_and_counted():
    outcome = replay(frauds(72), "--time at --expired-label no --late-age 3600")
    assert outcome.summary["late_labels"]["too_late"] == 20
    assert outcome.err.count("came too late") == 2


@pytest.mark.parametrize("size", ["", "--late-max 30"])
def test_lack_of_room_invents_no_label(monkeypatch, size):
    monkeypatch.setattr("streamlearn.run.late_labels.DEFAULT_LATE_MAX", 30)
    options = f"--time at --expired-label no --late-age {80 * 3600} {size} --checkpoint m"
    learned = supports(replay(frauds(72, 1000), options).summary)
    assert learned["yes"] > 30 and 7 < learned["no"] / learned["yes"] < 11
    assert run("inspect m").lines[0]["weights"]["a"] > 0


def test_a_record_sent_twice_or_whose_label_was_lost_gets_no_expired_label():
    messages = [record(1), record(1), label(1), label(2), label(3), record(2), record(4), record(3)]
    summary = replay(messages, "--expired-label no --late-max 1").summary
    assert supports(summary) == {"yes": 2} and counts(summary) == (2, 1, 2, 1)


@pytest.mark.parametrize("more", ["", "--positive yes", "--model own_models:bayes"])
def test_there_is_no_answer_until_the_expired_label_is_learned(more):
    options = f"--time at --expired-label no --late-age {50 * 3600} {more}"
    messages, model = frauds(2), more if "model" in more else ""
    replay(messages[:40], f"{options} --checkpoint m --predictions p")
    assert "--expired-label" in refused("predict m data.jsonl", model)
    replay(messages, f"{options} --checkpoint m --predictions p")
    answered = [line["prediction"] is not None for line in lines_of("p")]
    assert answered == [False] * 52 + [True] * 148
    replay(messages[:5], f"{options} --init-from m --predictions p")
    assert None not in [line["prediction"] for line in lines_of("p")]


def test_age_is_in_the_records_own_time():
    messages = [record(1, at=0), record(2, at=5), label(2, at=15), label(1, at=15)]
    assert counts(replay(messages, "--time at --late-age 10").summary) == (1, 0, 1, 1)
    assert counts(replay(messages, "--time at --late-age 15").summary) == (2, 0, 0, 0)


@pytest.mark.parametrize("odd_time", [1e12, None])
def test_a_record_with_a_wrong_time_or_none_keeps_no_other_from_expiring(odd_time):
    messages = [record(0, at=odd_time), *(record(n, at=20 * n) for n in range(1, 9))]
    summary = replay(messages, "--time at --late-age 10 --expired-label no").summary
    assert summary["late_labels"]["waiting"] <= 2


def test_expired_records_are_learned_under_the_label_given():
    messages = [*(record(n, at=n) for n in range(5)), label(4, "NO", at=5), record(9, at=99)]
    summary = replay(messages, "--time at --late-age 2 --expired-label no").summary
    assert counts(summary) == (5, 1, 4, 0)
    assert [figures["support"] for figures in summary["labels"].values()] == [5]


def test_messages_that_can_match_nothing_are_rejected_or_named():
    outcome = replay([record(1), {"id": 1}, {"label": "yes"}, {"a": 2}, label(1)])
    assert counts(outcome.summary) == (1, 0, 0, 0) and outcome.summary["rejected"] == 2
    assert outcome.err.count("Some records lack 'id'") == 1


def test_own_and_compared_models_wait_as_well():
    messages = [m for n in range(40) for m in (record(n, n % 2), label(n - 1, (n - 1) % 2))]
    own = "own_models:logistic"
    summary = replay(messages, f"--model {own} --compare {own}").summary
    assert summary["labels"].keys() == {"0", "1"}
    assert summary["compare"][own] == summary["rolling_accuracy"]


def clicks(count):
    """A message a second: records, of which those that are "yes" get a label within 20."""
    rng, timed = random.Random(0), []
    for n, full in enumerate(noisy_records(count)):
        timed.append((n, without(full, "label") | {"id": n}))
        if full["label"] == "yes":
            timed.append((n + rng.uniform(-2, 8), label(n, source="web")))
    return [message | {"at": n} for n, (_, message) in enumerate(sorted(timed, key=lambda m: m[0]))]


def send(broker, topic, messages):
    """Labels go to partition 0, records to 1 and 2, and 3 stays idle."""
    for partition in range(3):
        part = [m for m in messages if (0 if "label" in m else 1 + m["id"] % 2) == partition]
        stamps = [10**12 + 1000 * message["at"] for message in part]
        values = encoded(without(message, "at") for message in part)
        kafka.produce(broker, topic, values, partition=partition, timestamps=stamps)


CLICKS = "--late-age 30 --expired-label no --drop source --textbook"
KEPT = {"retention.ms": "-1"}


def test_a_backlog_on_several_partitions_is_learned_as_a_live_run_was(broker, client, new_topic):
    messages, topic = clicks(2000), new_topic(4, KEPT)
    live = replay(messages, f"{CLICKS} --time at --checkpoint live").summary
    assert live["late_labels"]["unmatched_labels"] == 0 < live["late_labels"]["expired"]
    for part in (messages[:1700], messages[1700:]):
        send(broker, topic, part)
        summary = run(
            "consume", on(broker, topic, client), LATE, CLICKS, "--until-end --checkpoint m"
        ).summary
    own = "seconds", "witness", "suspects"
    assert without(summary, *own) == without(live, *own)
    assert run("inspect m").lines[0]["weights"] == run("inspect live").lines[0]["weights"]


def test_a_daemon_that_was_cut_off_expires_nothing_more(broker, new_topic, start):
    messages, topic = clicks(1500), new_topic(4, KEPT)
    live = replay(messages, f"{CLICKS} --time at").summary
    send(broker, topic, messages[:100])
    daemon = start(
        "consume", on(broker, topic), LATE, CLICKS, "--checkpoint m --checkpoint-seconds 0"
    )
    daemon.until(lambda _: saved_report("m")["records"])
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    send(broker, topic, messages[100:])
    daemon.send_signal(signal.SIGCONT)
    daemon.until(lambda _: saved_report("m")["records"] >= live["records"])
    assert counts(daemon.stop().summary) == counts(live)
