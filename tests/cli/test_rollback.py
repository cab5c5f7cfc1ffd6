"""Earlier checkpoints, and reading by time."""

import shutil
import stat
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from streamlearn.checkpoint import file
from streamlearn.errors import StreamlearnError
from tests import kafka_support as kafka
from tests.cli_support import encoded, noisy_records, on, refused, run, write_lines

BEGAN = (int(time.time()) - 86_400) * 1000


def at(number):
    """The time of a record: they come a second apart."""
    return datetime.fromtimestamp(BEGAN / 1000 + number, UTC).isoformat()


def send(broker, topic, records, first, partition=0):
    stamps = range(BEGAN + 1000 * first, BEGAN + 1000 * (first + len(records)), 1000)
    kafka.produce(broker, topic, encoded(records), timestamps=stamps, partition=partition)


def shown(path):
    return run("inspect", path).lines[0]


def test_a_rollback_gives_the_model_of_a_run_that_never_saw_the_bad_stretch(
    broker, client, new_topic
):
    topic, records = new_topic(), noisy_records(3000)
    flipped = [r | {"label": "no" if r["label"] == "yes" else "yes"} for r in records[1200:2000]]
    consume = f"consume {on(broker, topic, client)} --until-end --checkpoint m --history-seconds 0"
    send(broker, topic, records[:1000], 0)
    run(consume, "--checkpoint-seconds 999")
    send(broker, topic, [*records[1000:1200], *flipped, *records[2000:]], 1000)
    run(consume, "--checkpoint-seconds 999")
    run("replay --checkpoint clean", write_lines("d.jsonl", records[:1200] + records[2000:]))
    assert shown("m")["weights"] != shown("clean")["weights"]

    good, spoiled = shown("m")["history"]
    assert (good["records"], spoiled["records"]) == (1000, 3000)
    assert datetime.fromisoformat(good["time"]) < datetime.fromisoformat(spoiled["time"])
    shutil.copy(good["path"], "m")
    run(consume, "--skip", f"{at(1200)}/{at(1500)}", "--skip", f"{at(1500)}/{at(2000)}")
    for field in ("records", "updates", "accuracy", "weights", "intercept", "votes"):
        assert shown("m")[field] == shown("clean")[field]
    assert shown("m")["position"]["offsets"] == {"0": 3000}
    assert shown(spoiled["path"])["records"] == 3000


@pytest.mark.parametrize("group", [False, True])
def test_a_first_run_starts_at_a_time_and_a_skipped_end_is_reached(
    broker, client, new_topic, group
):
    topic = new_topic(3)
    send(broker, topic, noisy_records(100), 0)
    send(broker, topic, noisy_records(10), 0, partition=1)
    consume = f"consume {on(broker, topic, client)} --until-end" + f" --group {topic}" * group
    skipping = run(consume, "--start", at(40), "--skip", f"{at(90)}/{at(200)}")
    assert skipping.summary["records"] == 50
    assert f"passes over messages in partition 0 of topic {topic}, from offset 90" in skipping.err
    send(broker, topic, noisy_records(5), 300, partition=1)
    assert run(consume, "--start", at(40)).summary["records"] == 55


@pytest.mark.parametrize(
    "option",
    ["--start yesterday", "--skip 2030-01-01", "--skip 2030-01-02/2030-01-01", "--skip a/b"],
)
def test_a_wrong_time_is_a_wrong_call(dead_address, option):
    command = f"consume --topic t --bootstrap-server {dead_address} {option}"
    assert f"{option.split()[0]} must be" in refused(command, status=2)


def test_the_history_is_bounded_spaced_and_private_and_spares_other_files():
    def learn(count, options):
        write_lines("d.jsonl", noisy_records(count))
        run("replay d.jsonl --checkpoint m --checkpoint-seconds 999", options)
        return [earlier["records"] for earlier in shown("m")["history"]]

    assert learn(10, "") == []
    assert learn(20, "--history 2") == learn(30, "--history 2") == [20]
    Path("m.history/mine.ckpt").write_text("mine")
    assert learn(40, "--history 2 --history-seconds 0") == [20, 40]
    assert learn(50, "--history 2 --history-seconds 0") == learn(60, "--history 0") == [40, 50]
    assert Path("m.history/mine.ckpt").read_text() == "mine"
    assert stat.S_IMODE(Path(shown("m")["history"][0]["path"]).stat().st_mode) == 0o600
    assert "--checkpoint" in refused("replay d.jsonl --history 2", status=2)


def test_a_save_in_the_background_holds_the_model_as_it_was_and_reports_a_failure(monkeypatch):
    run("replay --checkpoint m", write_lines("d.jsonl", noisy_records(50)))
    saved, store, go, done = (
        file.read(Path("m")),
        file.CheckpointFile(Path("copy"), 0),
        *(threading.Event() for _ in range(2)),
    )
    table = saved.learner.line.table = saved.learner.line.table.copy()
    store.save(saved, lambda: None, wait=False)  # the next copy then goes into kept memory
    kafka.wait_until(lambda: not store.busy())
    real = file.with_header
    monkeypatch.setattr(file, "with_header", lambda body: go.wait(60) and real(body))
    store.save(saved, done.set, wait=False)
    table += 1
    assert store.busy() and not done.is_set()
    go.set()
    kafka.wait_until(lambda: not store.busy())
    assert done.is_set() and Path("copy").read_bytes() == Path("m").read_bytes()

    done.clear()
    file.draft_of(Path("copy")).mkdir()
    store.save(saved, done.set, wait=False)
    with pytest.raises(StreamlearnError, match="Cannot save"):
        kafka.wait_until(lambda: not store.busy())
    assert not done.is_set()
    store.close()
