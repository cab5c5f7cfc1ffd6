"""What release 0.1.0 stored opens whole. `generate.py` describes the fixtures.

Only the command line is used, and only the fields that the release had are compared.
"""

import hashlib
import json
import shutil
import zlib
from pathlib import Path

import pytest

from tests import kafka_support as kafka
from tests.cli_support import lines_of, run

HERE = Path(__file__).parent
ALL = sorted(folder.name for folder in (HERE / "saved").iterdir())
REPLAYS = [name for name in ALL if name not in ("daemon", "group")]
WITH_ABSENT_NUMBERS = ("hashed", "semicolons")
"""They learn on differently, as such a number now has a weight for being there."""
FIRST = 300
WORDING = ("message", "note")
INTERNAL = (".position.dialect", ".position.parquet")
COUNTS = ("records", "labels", "unlabelled", "rejected", "late_labels")
WEIGHTS = ("weights", "intercept", "votes", "positive")
DIGEST_START, BODY_START = 27, 59


def unpack(name):
    """Puts a fixture and the inputs in the test's folder. Gives its commands."""
    for folder in (HERE / "inputs", HERE / "saved" / name):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
    return noted("commands")


def noted(name):
    return json.loads(Path(f"{name}.json").read_text(encoding="utf-8"))


def assert_same(found, released, fields=None, path=""):
    """Later releases may add fields and reword sentences, but add no weight and no label."""
    if isinstance(released, dict):
        if path == ".labels" or any(f".{name}." in f"{path}." for name in WEIGHTS):
            assert found.keys() == released.keys(), path
        for key in released:
            if f"{path}.{key}" in INTERNAL:
                continue
            if (fields is None or key in fields) and (path or key not in WORDING):
                assert_same(found[key], released[key], path=f"{path}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), path
        for ours, theirs in zip(found, released, strict=True):
            assert_same(ours, theirs, path=path)
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=1e-9, abs=1e-12), path
    else:
        assert found == released, path


def assert_same_counts(summary, shown):
    resumed = noted("resumed")
    for figures in (*resumed["summary"]["labels"].values(), *resumed["inspect"]["labels"].values()):
        del figures["precision"], figures["recall"]  # they depend on what has been served since
    assert_same(summary, resumed["summary"], COUNTS)
    assert_same(shown, resumed["inspect"], (*COUNTS, "position"))


def assert_same_learning(summary, shown, fixture=""):
    resumed = noted("resumed")
    assert summary["rolling_accuracy"] > resumed["summary"]["rolling_accuracy"] - 0.02
    # The release made proofs without a field that could come back.
    assert summary["state"] == (
        "learning" if "semicolons" in fixture else resumed["summary"]["state"]
    )
    if fixture in WITH_ABSENT_NUMBERS:
        assert summary["updates"] == pytest.approx(resumed["summary"]["updates"], rel=0.1)
        assert shown["weights"].keys() >= resumed["inspect"]["weights"].keys()
    else:
        assert summary["updates"] == resumed["summary"]["updates"]
        assert_same(shown, resumed["inspect"], WEIGHTS)


@pytest.mark.parametrize("name", ALL)
def test_as_opened_it_shows_and_predicts_the_same(name):
    commands = unpack(name)
    assert_same(run("inspect model.ckpt").lines[0], noted("opened")["inspect"])
    assert_same(run(commands["predict"]).lines, noted("opened")["predict"])


@pytest.mark.parametrize("name", REPLAYS)
def test_a_replay_resumes_to_the_same_counts_and_position(name):
    resumed = run(unpack(name)["resume"])
    assert f"after {noted('opened')['inspect']['records']:,} records" in resumed.err
    assert_same_counts(resumed.summary, run("inspect model.ckpt").lines[0])


@pytest.mark.parametrize("name", REPLAYS)
def test_a_replay_resumes_to_the_same_weights(name):
    summary = run(unpack(name)["resume"]).summary
    assert_same_learning(summary, run("inspect model.ckpt").lines[0], name)


def test_the_outputs_go_on_and_hold_each_record_once():
    command = unpack("outputs")["resume"]
    before = Path("predictions.jsonl").read_bytes()
    run(command)
    assert Path("predictions.jsonl").read_bytes().startswith(before)
    lines = lines_of("predictions.jsonl") + lines_of("rejects.jsonl")
    assert sorted(line["position"]["record"] for line in lines) == list(range(1, 701))


class Topic:
    """The fixture's topic, made again. Kafka gives it a new id, so stored bytes are `renamed`."""

    def __init__(self, broker):
        self.broker, self.server = broker, f"--bootstrap-server {broker.address}"
        self._old = noted("topic")
        self.name = kafka.create_topic(broker, 2, name=kafka.unique("t")[: len(self._old["name"])])
        with kafka.admin(broker) as client:
            self._id = client.describe_topics([self.name])[0]["topic_id"]
        self._lines = Path("messages.jsonl").read_bytes().splitlines()
        for partition in (0, 1):
            kafka.produce(broker, self.name, self._lines[partition::2][:FIRST], partition=partition)

    def in_text(self, text):
        return text.replace(self._old["name"], self.name).replace(self._old["id"], self._id)

    def renamed(self, stored):
        """Both names keep their lengths, so only the checksum changes with them."""
        body = self.in_text(stored[BODY_START:].decode("latin-1")).encode("latin-1")
        return stored[:DIGEST_START] + hashlib.sha256(body).digest() + body

    def learn_the_rest(self, command):
        expected = Path("resumed.json")
        expected.write_text(self.in_text(expected.read_text(encoding="utf-8")), encoding="utf-8")
        for partition in (0, 1):
            rest = self._lines[partition::2][FIRST:]
            kafka.produce(self.broker, self.name, rest, partition=partition)
            summary = run(self.in_text(command), self.server).summary
        return summary


def test_a_daemon_resumes_from_its_offsets(broker, client):
    command, topic, path = unpack("daemon")["resume"], Topic(broker), Path("model.ckpt")
    path.write_bytes(topic.renamed(path.read_bytes()))
    summary = topic.learn_the_rest(f"{command} --client {client}")
    shown = run("inspect model.ckpt").lines[0]
    assert_same_counts(summary, shown)
    assert_same_learning(summary, shown)


def test_a_group_opens_and_resumes_from_its_snapshots(broker):
    command, topic = unpack("group")["resume"], Topic(broker)
    state = f"streamlearn-{topic.name}-state"
    kafka.create_topic(broker, config={"cleanup.policy": "compact"}, name=state)
    keys = ["origin", "0", "1"]
    stored = [zlib.decompress(Path(f"{key}.snapshot").read_bytes()) for key in keys]
    messages = [zlib.compress(topic.renamed(snapshot)) for snapshot in stored]
    kafka.produce(broker, state, messages, keys=[key.encode() for key in keys])
    inspect = f"inspect --group {topic.name} {topic.server}"
    assert_same(run(inspect).lines[0], noted("opened")["inspect"])

    summary, shown = topic.learn_the_rest(command), run(inspect).lines[0]
    assert_same_counts(summary, shown)
    assert [row["offset"] for row in shown["partitions"]] == [350, 350]
    assert_same_learning(summary, shown)
