"""What mixing does to accuracy and to a snapshot's size. These need no broker."""

import random
from pathlib import Path

import numpy as np
import pytest

from scripts.simulate_group import generated, held_out_accuracy, keyed, labels_of, simulate
from streamlearn.group.mix import ORIGIN, mix
from streamlearn.group.partition import Partition
from streamlearn.group.report import group_report
from streamlearn.group.snapshot import Snapshot, origin
from streamlearn.group.team import Team
from streamlearn.learner.learner import Learner
from streamlearn.records.options import Reading
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Messages
from tests.cli_support import encoded, noisy_records


@pytest.fixture(scope="module")
def steady():
    values = generated(60_000, features=10)
    learned, held_out = values[:40_000], values[40_000:]
    alone = simulate(ModelOptions(), learned, np.zeros(len(learned), int), 1, 1).checkpoint
    return learned, held_out, alone


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("skew", [0.0, 0.9])
def test_four_partitions_learn_about_as_well_as_one(steady, workers, skew):
    learned, held_out, alone = steady
    places = keyed(labels_of(learned, "label"), 4, skew)
    group = simulate(ModelOptions(), learned, places, 4, workers).checkpoint
    assert group.report.records == len(learned)
    assert held_out_accuracy(group, held_out) > held_out_accuracy(alone, held_out) - 0.01
    if not skew:
        assert group.report.accuracy > alone.report.accuracy - 0.005


def test_partitions_of_one_label_each_are_named_once_and_still_learn(steady, caplog):
    learned, held_out, alone = steady
    group = simulate(
        ModelOptions(), learned, keyed(labels_of(learned, "label"), 4, 1), 4, 1
    ).checkpoint
    assert caplog.text.count("holds a single label") == 4
    assert held_out_accuracy(group, held_out) > held_out_accuracy(alone, held_out) - 0.02


def test_a_saved_model_follows_a_change_of_concept():
    old, new = generated(30_000, features=5), generated(30_000, seed=1, features=5)
    learned = old + new[:24_000]
    group = simulate(ModelOptions(), learned, np.arange(len(learned)) % 4, 4, 2).checkpoint
    assert held_out_accuracy(group, new[24_000:]) > 0.87


def team_of(count, model_options=None):
    start = Snapshot.unpack(
        origin(Session(model_options or ModelOptions(), RunOptions(), []), {}), "origin"
    )
    partitions = [Partition(p, 0, start, RunOptions(), []) for p in range(count)]
    return Team(partitions, {ORIGIN: start}, lambda offsets: {})


def give(team, number, records):
    offset = team.partitions[number].offset
    team.take([Messages(number, range(offset, offset + len(records)), encoded(records))])


def flipped(records):
    return [record | {"a": -record["a"]} for record in records]


def test_an_idle_partition_holds_nobody_back_and_leaves_the_window():
    team, control = team_of(2), team_of(1)
    for crew, busy in ((team, 1), (control, 0)):
        give(crew, 0, noisy_records(3000))
        for seed in range(5):
            crew.mix()
            give(crew, busy, flipped(noisy_records(1000, seed)))
    team.mix()
    for partition in team.partitions.values():
        for label, votes in control.partitions[0].learner.votes().items():
            assert np.sign(partition.learner.votes()[label]["a"]) == np.sign(votes["a"])
        assert np.abs(partition.learner.weights()).sum() == pytest.approx(
            np.abs(control.partitions[0].learner.weights()).sum()
        )
    report = group_report(team.states())
    assert report["rolling_accuracy"] == report["partitions"][1]["rolling_accuracy"]


def test_a_tiny_partition_washes_nothing_out():
    team = team_of(2)
    give(team, 0, noisy_records(20_000))
    give(team, 1, flipped(noisy_records(10)))
    large, mixed = team.partitions[0].learner, Learner(mix(team.states()).learner)
    assert mixed.votes()["yes"] == pytest.approx(large.votes()["yes"], abs=0.01)


def test_a_label_spelled_two_ways_stays_one_label():
    team = team_of(2)
    give(team, 0, [record | {"label": "no"} for record in noisy_records(20)])
    give(team, 1, [record | {"label": record["label"].upper()} for record in noisy_records(200)])
    team.mix()
    give(team, 0, noisy_records(200, seed=1))
    assert team.partitions[0].learner.labels.values == ["no", "YES"]
    labels = group_report(team.states())["labels"]
    assert len(labels) == 2 and sum(label["support"] for label in labels.values()) == 420


def test_a_field_that_is_left_out_does_not_return_by_mixing():
    team = team_of(2)
    for number, count in ((0, 500), (1, 60)):
        records = noisy_records(count)
        give(team, number, [r | {"id": f"r{number}-{n}"} for n, r in enumerate(records)])
        team.partitions[number].pack()
    assert any(name.startswith("id=") for name in team.partitions[1].learner.names)
    team.mix()
    for partition in team.partitions.values():
        assert not any(name.startswith("id=") for name in partition.learner.names)


def noise(rng, length):
    return rng.randbytes(length // 2).hex()


@pytest.mark.parametrize(
    "record",
    [
        lambda rng, n: {"words": noise(rng, 8), "a": rng.random(), "label": n % 2},
        lambda rng, n: {"words": noise(rng, 8), "label": f"{n % 300:x<200}"},
        lambda rng, n: {noise(rng, 180): rng.random() for _ in range(3)} | {"label": n % 2},
        lambda rng, n: (
            {f"f{rng.randrange(400)}": noise(rng, 6) for _ in range(40)} | {"label": n % 3}
        ),
    ],
    ids=["features", "labels", "long names", "text fields"],
)
def test_a_snapshot_keeps_the_whole_model_however_it_grows(record):
    rng, team = random.Random(0), team_of(2, ModelOptions(Reading(text=("words",))))
    for start in range(0, 800, 400):
        for number in team.partitions:
            give(team, number, [record(rng, n) for n in range(start, start + 400)])
        team.mix()
    own = team.partitions[0]
    restored = Partition(0, 800, Snapshot.unpack(own.pack(), ""), RunOptions(), [])
    assert restored.learner.names == own.learner.names
    assert np.array_equal(restored.learner.weights(), own.learner.weights())
    assert (restored.session.records, restored.session.rejects.count) == (800, 0)


def test_partitions_that_each_reach_the_feature_limit_mix_and_stop_growing():
    rng, sizes = random.Random(0), []
    team = team_of(2, ModelOptions(Reading(text=("words",), keep=("words",)), max_features=80))
    for _ in range(4):
        for number in team.partitions:
            give(team, number, [{"words": noise(rng, 8), "label": n % 2} for n in range(400)])
        team.mix()
        sizes.append(len(Snapshot.unpack(team.partitions[0].pack(), "").learner.names))
    assert sizes[-1] == sizes[1] <= 2 * 80 + 21


def test_a_format_1_snapshot_gets_the_lone_daemons_feature_limit():
    stored = Path(__file__).parents[1] / "checkpoint" / "format_1/saved/group/0.snapshot"
    snapshot = Snapshot.unpack(stored.read_bytes(), "")
    learner = Partition(0, 0, snapshot, RunOptions(), []).learner
    assert learner.feature_limit == snapshot.model_options.max_features > 7863


def test_skewed_partitions_serve_the_curves_of_a_bent_stream():
    points = np.random.default_rng(0).normal(size=(30_000, 2)).round(3).tolist()
    values = encoded([{"a": a, "b": b, "label": a * b > 0} for a, b in points])
    learned = values[:25_000]
    group = simulate(
        ModelOptions(), learned, keyed(labels_of(learned, "label"), 4, 0.9), 4, 4
    ).checkpoint
    assert held_out_accuracy(group, values[25_000:]) > 0.93
