"""Verdicts hold still on steady streams, and follow the stream when it changes."""

import numpy as np
import pytest

from streamlearn import Monitor, Perceptron
from tests.streams import (
    default_model,
    full_model,
    gaussian,
    long_stream,
    states,
    watch,
    watch_array,
)

each_model = pytest.mark.parametrize("make", [Perceptron, default_model])


def drifts(events):
    return [event["records"] for event in events if event["event"] == "drift"]


@each_model
@pytest.mark.parametrize(
    ("flipped", "last"), [(0, "converged"), (0.001, "cycling"), (0.05, "cycling")]
)
@long_stream
def test_a_steady_million_stays_quiet(make, flipped, last):
    _, events = watch_array(make(), *gaussian(1_000_000, 10, seed=1, flipped=flipped))
    assert len(states(events)) <= 6
    assert len(drifts(events)) <= 1
    assert states(events)[-1] == last


@each_model
@pytest.mark.parametrize("seed", range(5))
def test_a_flipped_concept_drifts_then_converges_again(make, seed):
    X, y = gaussian(12_000, 2 + 4 * seed, seed=seed, margin=0.1)
    y[6000:] ^= True
    monitor, events = watch_array(make(), X, y)
    assert states([e for e in events if e["records"] <= 6000]) == ["converged"]
    assert len(drifts(events)) == 1
    assert "cycling" not in states(events)
    assert 6000 < drifts(events)[0] <= 6500
    assert (monitor.report()["state"], monitor.report()["witness"]) == ("converged", None)


def test_a_lasting_rise_in_noise_is_a_drift():
    X, y = gaussian(20_000, 5, seed=0, flipped=0.05)
    y[10_000::6] ^= True
    assert 10_000 < drifts(watch_array(default_model(), X, y)[1])[0] <= 11_000


@each_model
def test_cycling_ends_when_the_noise_does(make):
    X, y = gaussian(30_000, 5, seed=0, margin=0.2)
    y[:10_000:10] ^= True
    seen = states(watch_array(make(), X, y)[1])
    assert (seen[0], seen[-1]) == ("cycling", "converged")


@each_model
def test_noise_sorted_by_label_never_converges(make):
    X, y = gaussian(30_000, 5, seed=0, flipped=0.5)
    monitor, events = watch_array(make(), X, np.sort(y))
    assert monitor.report()["rolling_accuracy"] > 0.99
    assert "converged" not in states(events)


@each_model
@long_stream
def test_rare_positives_converge_only_if_they_are_told_apart(make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 3)), rng.random(200_000) < 0.002
    assert "converged" not in states(watch_array(make(), X + y[:, None], y)[1])
    assert states(watch_array(make(), X + 12 * y[:, None], y)[1])[-1] == "converged"


def test_a_noisy_sparse_stream_stalls_with_a_bound():
    rng = np.random.default_rng(0)
    truth, present = rng.normal(size=100_000), rng.integers(0, 100_000, (15_000, 20))
    labels = (truth[present].sum(axis=1) > 0) ^ (rng.random(len(present)) < 0.1)
    stream = [
        (dict.fromkeys(row, 1.0), y)
        for row, y in zip(present.tolist(), labels.tolist(), strict=True)
    ]
    report = watch(default_model(), stream)[0].report()
    assert report["state"] == "stalled"
    assert f"{report['margin_bound']:.3g}" in report["message"]


@long_stream
def test_bursts_of_mistakes_do_not_make_it_flap():
    X = np.random.default_rng(0).random((1_000_000, 2))
    assert len(states(watch_array(Perceptron(), X, X.sum(axis=1) > 1)[1])) <= 6


def test_converged_ends_when_a_rare_label_is_no_longer_got_right():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 2)), rng.random(30_000) < 0.015
    X[:15_000] += 10 * y[:15_000, None]
    seen = states(watch_array(default_model(hidden=4), X, y)[1])
    assert "converged" in seen and seen[-1] != "converged"


@pytest.mark.parametrize("count", [30_000, 600_000])
@long_stream
def test_noise_that_creeps_up_is_a_drift(count):
    X, y = gaussian(count, 5, seed=0)
    y ^= np.random.default_rng(1).random(count) < np.linspace(0, 0.4, count)
    assert drifts(watch_array(default_model(), X, y)[1])[0] < 0.6 * count


@pytest.mark.parametrize("provable", [True, False])
@long_stream
def test_a_long_run_gives_the_same_events_wherever_its_batches_end(provable):
    """Past record 100,000 the learner runs ahead of the monitor, up to a batch's end."""
    X, y = gaussian(190_000, 4, seed=3, flipped=0.05)
    for change in (104_321, 131_000):
        y[change:] ^= True
    runs = []
    for size in (len(X), 7001, 100):
        monitor, events = Monitor(full_model(hidden=0 if provable else 2)), []
        for start in range(0, len(X), size):
            monitor.learn_many(X[start : start + size], y[start : start + size])
            events += monitor.pop_events()
            if start + size == 135_000:
                assert monitor.report()["margin_bound"] is None
        runs.append((events, monitor.report()))
    assert runs[0] == runs[1] == runs[2]
    events, report = runs[0]
    assert [at // 1000 for at in drifts(events)][:1] == [104] and max(drifts(events)) > 131_000
    assert states(events)[-1] == ("cycling" if provable else "stalled")
    assert report["margin_bound"] > 0
