"""`consume --group` and `inspect --group`, as a user calls them."""

import json
import urllib.request

import pytest

from scripts.kafka_broker import free_ports
from streamlearn.group import parts
from tests import kafka_support as kafka
from tests.cli_support import noisy_records, on, refused, run, without, write_lines
from tests.group.support import Group


def test_a_group_learns_reports_and_hands_its_model_on(broker, client):
    group = Group(broker, client, 3).fill(1000, partitions=[0, 2])
    group.fill(records=[b"{bad", {"a": 1.0}], partitions=[2])
    outputs = {name: kafka.unique() for name in ("predictions", "events", "dead-letter")}
    options = [f"--{name}-topic {topic}" for name, topic in outputs.items()]
    outcome = run(group.consume, "--until-end --every 500", *options)
    summary = outcome.summary
    assert (summary["records"], summary["rejected"], summary["unlabelled"]) == (2000, 1, 1)
    assert [row["offset"] for row in summary["partitions"]] == [1000, 0, 1002]
    assert summary["updates"] == sum(row["updates"] for row in summary["partitions"])
    assert summary["rolling_accuracy"] > 0.85 and summary["window"] == 1000
    assert [report["records"] // 500 for report in outcome.events("report")] == [1, 2, 3, 4]
    proofs = [event for event in outcome.events("state") if event["state"] == "cycling"]
    assert {event["partition"] for event in proofs} == {0, 2}
    assert outcome.err.count("Fields read") == 1
    written = {name: kafka.read_all(broker, topic) for name, topic in outputs.items()}
    assert (len(written["predictions"]), len(written["dead-letter"])) == (2001, 1)
    assert [json.loads(record.value) for record in written["events"]] == outcome.lines

    shown = group.report("--save group.ckpt")
    assert (
        without(summary, "event", "note", "seconds", "owned", "partitions").items() <= shown.items()
    )
    assert shown["position"] is None and shown["weights"]["a"] > 0
    assert run("inspect group.ckpt").lines == [shown]
    records = noisy_records(500, seed=99)
    served = run("predict group.ckpt", write_lines("new.jsonl", records)).lines
    assert sum(s["prediction"] == r["label"] for s, r in zip(served, records, strict=True)) > 430
    assert run("replay new.jsonl --init-from group.ckpt").summary["records"] == 500
    assert "--init-from" in refused("replay new.jsonl --checkpoint group.ckpt")


def test_notices_owed_at_the_end_are_not_repeated_for_each_partition(broker, client):
    group = Group(broker, client, 3).fill(5, partitions=[0, 1, 2])
    notices = run(group.consume, "--until-end").err.splitlines()
    assert any("Fields read" in notice for notice in notices)
    assert len(notices) == len(set(notices))


def test_a_group_of_one_partition_learns_what_a_lone_daemon_does_across_restarts(broker):
    group = Group(broker, partitions=1)
    for _ in range(2):
        group.fill(700).to_the_end()
    alone = run("consume", on(broker, group.name), "--until-end --checkpoint alone.ckpt").summary
    ours, theirs = group.report(), run("inspect alone.ckpt").lines[0]
    for field in ("weights", "intercept", "votes"):
        assert ours[field] == theirs[field]
    assert without(alone, "event", "note", "seconds").items() <= ours.items()


def test_init_from_seeds_a_new_group_once(broker):
    run("replay --hidden 8 --checkpoint seed.ckpt", write_lines("old.jsonl", noisy_records(2000)))
    group = Group(broker).fill(records=[without(r, "label") for r in noisy_records(3)])
    assert "Nothing was learned" in group.refuses("--init-from seed.ckpt")
    assert group.report()["weights"] == run("inspect seed.ckpt").lines[0]["weights"]
    assert "with --hidden 8" in group.refuses()
    assert group.fill(50).to_the_end("--hidden 8")["records"] == 100
    assert group.fill(50).to_the_end("--init-from seed.ckpt")["records"] == 200


def test_start_latest_is_fixed_when_the_group_is_founded(broker):
    group = Group(broker).fill()
    assert "Nothing was learned" in group.refuses("--start latest")
    assert group.fill(30).to_the_end("--start latest")["records"] == 60


def test_workers_whose_options_conflict_are_refused_even_if_they_start_together(broker, start):
    group = Group(broker).fill()
    workers = [start(group.consume, f"--until-end --window {size}") for size in (50, 60)]
    statuses = [worker.wait(kafka.PATIENCE_SECONDS) for worker in workers]
    report = group.report()
    winner = (50, 60).index(report["window"])
    assert (statuses[winner], report["records"]) == (0, 400)
    loser = workers[1 - winner].so_far()  # unless it was done just before the other began
    assert "Give the same options" in loser.err or loser.summary["records"] == 400
    assert "Give the same options" in group.refuses("--window 70")
    assert group.snapshots(b"origin")[-1] == group.snapshots(b"origin")[0]
    other = on(broker, kafka.create_topic(broker))
    assert "learns from topic" in refused("consume", other, "--group", group.name)


def test_a_mistyped_label_can_be_corrected_until_something_is_learned(broker, client, start):
    group = Group(broker, client).fill()
    mistaken = start(group.consume, "--label lable --checkpoint-seconds 0.1")
    kafka.wait_until(lambda: group.committed() == group.count, 0.2)
    assert "stop its workers first" in group.refuses()
    mistaken.stop()
    kafka.wait_until(lambda: not kafka.members(broker, group.name), 0.2)
    assert group.to_the_end()["records"] == group.report()["records"] == 400
    assert "Give the same options, or another --group" in group.refuses("--label town")
    assert group.fill().to_the_end()["records"] == 800


def test_a_worker_stops_if_its_group_is_founded_again_and_its_snapshots_do_not_count(broker, start):
    group = Group(broker).fill()
    assert "Nothing was learned" in group.refuses("--label lable")
    stale = group.snapshots(b"0")[-1]
    kafka.wait_until(lambda: not kafka.members(broker, group.name), 0.2)
    group.to_the_end()
    group.overwrite(b"0", stale)
    assert group.report()["records"] == 200
    worker = start(group.consume)
    worker.until_it_says("Now learning")
    kafka.wait_until(lambda: group.report()["records"] == 400, 0.2)
    group.overwrite(b"origin-2", group.snapshots(b"origin")[0])
    assert "over with other options" in worker.finish(1).err


def test_the_state_topic_is_created_where_segments_cannot_be_set(broker, monkeypatch):
    monkeypatch.setattr("streamlearn.group.state_topic.SHORT_SEGMENTS", {"segment.bytes": "no"})
    assert Group(broker).fill().to_the_end()["records"] == 400


@pytest.mark.parametrize(
    "option",
    [
        "--model own_models:bayes",
        "--late-labels --id id",
        "--compare logistic",
        "--checkpoint a.ckpt",
        "--fresh",
        "--commit-group c",
        "--predictions a.jsonl",
        "--rejects a.jsonl",
    ],
)
def test_what_cannot_be_right_in_a_group_is_refused(option, dead_address):
    command = f"consume --topic t --group g --bootstrap-server {dead_address}"
    assert f"{option.split()[0]} cannot go with --group" in refused(command, option, status=2)


def test_wrong_calls_and_missing_groups_get_a_clear_line(broker):
    server = f"--bootstrap-server {broker.address}"
    assert "--bootstrap-server" in refused("inspect --group g", status=2)
    assert "cannot go with a checkpoint" in refused("inspect a.ckpt --save b.ckpt", status=2)
    assert "topic's name" in refused("inspect --group a/b", server, status=2)
    assert "no state of group nobody" in refused("inspect --group nobody", server)
    assert "streamlearn-nobody-state" not in kafka.topic_names(broker)
    group = Group(broker)
    assert "holds the group's state" in group.refuses("--events-topic", group.state_topic, status=2)


def test_a_model_larger_than_a_message_is_kept_whole_and_old_parts_are_deleted(broker, client):
    group = Group(broker, client, 1)
    config = {"cleanup.policy": "compact", "max.message.bytes": "20000"}
    kafka.create_topic(broker, config=config, name=group.state_topic)
    options = "--text words --keep words"

    def kept():
        """What compaction leaves."""
        latest = {m.key: m.value for m in kafka.read_all(broker, group.state_topic)}
        return {key: value for key, value in latest.items() if value is not None}

    for turn in range(4):
        records = [
            {"words": f"w{n} v{n}", "label": n % 2} for n in range(3000 * turn, 3000 * turn + 3000)
        ]
        group.fill(records=records).to_the_end(options)
    run("consume", on(broker, group.name), options, "--until-end --checkpoint alone.ckpt")
    weights = group.report()["weights"]
    assert weights == run("inspect alone.ckpt").lines[0]["weights"] and len(weights) > 10_000
    assert len({key.split(b"/")[1] for key in kept() if key.startswith(b"0/")}) == 2

    # A worker dies while it writes. Then compaction runs.
    *unfinished, _ = parts.split(b"0", bytes(50_000), 10_000).items()
    messages = kept() | dict(unfinished)
    kafka.delete_topic(broker, group.state_topic)
    kafka.create_topic(broker, config={"cleanup.policy": "compact"}, name=group.state_topic)
    in_order = sorted(messages, key=lambda key: (key in dict(unfinished), b"/" not in key))
    kafka.produce(broker, group.state_topic, map(messages.get, in_order), keys=in_order)
    assert group.report()["weights"] == weights
    assert group.fill(records=records).to_the_end(options)["records"] == 15_000


def test_a_workers_metrics_are_the_groups(broker, start):
    group = Group(broker).fill()
    group.to_the_end()
    (port,) = free_ports(1)
    worker = start(group.fill().consume, "--metrics-port", port)
    worker.until_it_says("Now learning")

    def scraped():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            return set(page.read().decode().splitlines())

    wanted = {"streamlearn_lifetime_records 800.0", "streamlearn_lag_messages 0.0"}
    kafka.wait_until(lambda: wanted <= scraped(), 0.1)
    assert worker.stop().summary["owned"] == [0, 1]
    assert group.report()["records"] == 800
