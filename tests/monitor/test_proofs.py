"""`cycling` comes soon where no line exists, and never where one does."""

import itertools

import numpy as np
import pytest
from river import compose, datasets, ensemble, feature_extraction, linear_model
from river.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

from streamlearn import Monitor, Perceptron
from tests.streams import (
    XOR,
    default_model,
    gaussian,
    long_stream,
    records,
    separable,
    states,
    watch,
    watch_array,
)

MODELS = {
    "textbook": Perceptron,
    "default": default_model,
    "pipeline": lambda: StandardScaler() | Perceptron(),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def never_cycles(model, stream):
    return "cycling" not in states(watch(model, stream)[1])


def proof(model, stream):
    """The first `cycling` event, whose witness a linear program confirms."""
    event = next(e for e in watch(model, stream)[1] if e.get("state") == "cycling")
    assert not separable([stream[place["record"] - 1] for place in event["witness"]])
    return event


def shipped(load, positive):
    X, y = load(return_X_y=True)
    return records(X, y == positive)


@each_model
@pytest.mark.parametrize(
    ("stream", "passes"),
    [
        (shipped(load_iris, 0), 10),
        (shipped(load_breast_cancer, 1), 100),
        (shipped(load_digits, 1), 10),
        ([({"x": 100}, False), ({"x": 101}, True)], 15_000),
    ],
    ids=["setosa", "cancer", "digit 1", "100 and 101"],
)
@long_stream
def test_never_on_data_that_is_barely_separable(make, stream, passes):
    assert never_cycles(make(), stream * passes)


@each_model
@long_stream
def test_never_on_separable_streams_of_any_offset_and_scale(make):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        width = int(rng.integers(1, 51))
        X, y = gaussian(300, width, seed=seed, margin=0.01)
        scale, offset = 10 ** rng.uniform(-6, 6, width), rng.choice([0, 1e3, -1e6], width)
        assert never_cycles(make(), records(X * scale + offset, y)), seed


@each_model
@pytest.mark.parametrize("sentinel", [2147483647, 1e18])
@pytest.mark.parametrize("share", [0.002, 0.3])
def test_never_because_huge_values_squash_a_feature(make, sentinel, share):
    for seed in range(5):
        X, y = gaussian(1000, 3, seed=seed)
        y = X[:, 0] > 0
        flagged = np.random.default_rng(seed).random(1000) < share
        X[flagged, 0] = sentinel
        y[flagged] = True
        assert never_cycles(make(), records(X, y)), seed


@each_model
def test_never_because_the_margin_is_thin_along_a_diagonal(make):
    rng = np.random.default_rng(0)
    start, late = rng.integers(0, 10**11, 3000), rng.random(3000) < 0.5
    assert never_cycles(make(), records(np.c_[start, start + late], late))


@each_model
def test_never_because_numbers_are_missing(make):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        stream = [
            ({"x": x, "noise": rng.normal()}, x > 50)
            if rng.random() > 0.1
            else ({"noise": 0.0}, True)
            for x in rng.normal(45, 10, 1000).tolist()
        ]
        assert never_cycles(make(), stream), seed


@each_model
def test_never_because_of_a_weight_of_zero(make):
    monitor = Monitor(make())
    for x, y in records(*gaussian(500, 2, seed=0)):
        monitor.learn_one(x, y)
        monitor.learn_one(x, not y, w=0)
    assert "cycling" not in states(monitor.pop_events())


def test_never_from_behind_a_scaler():
    for seed in range(40):
        X, y = gaussian(200, 1 + seed % 3, seed=seed)
        monitor = Monitor(Perceptron())
        pipeline = StandardScaler() | monitor
        for x, label in records(X, y):
            pipeline.learn_one(x, label)
        assert "cycling" not in states(monitor.pop_events()), seed


@pytest.mark.parametrize(
    "model",
    [
        default_model(hidden=64),
        feature_extraction.PolynomialExtender() | StandardScaler() | Perceptron(),
    ],
    ids=["hidden", "polynomial"],
)
@long_stream
def test_xor_converges_behind_a_map_that_separates_it(model):
    assert states(watch(model, XOR * 500)[1]) == ["converged"]


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        ensemble.BaggingClassifier(Perceptron(), n_models=3, seed=0),
        compose.FuncTransformer(dict) | Perceptron(),
    ],
    ids=["another model", "ensemble", "unknown step"],
)
def test_without_a_sound_proof_the_most_is_stalled(model):
    assert states(watch(model, XOR * 1000)[1]) == ["stalled"]


def test_hashed_features_prove_nothing():
    X, y = gaussian(4000, 20, seed=0)
    assert states(watch_array(Perceptron(max_features=4), X, y ^ (X[:, 0] > 1))[1]) == ["stalled"]


@each_model
def test_xor_is_proved_within_twenty_records(make):
    for order in itertools.permutations(XOR):
        assert proof(make(), list(order) * 5)["records"] <= 20


def test_the_period_is_given_only_when_the_weights_repeat():
    assert proof(Perceptron(), XOR * 5)["period"] == 4
    assert proof(default_model(), XOR * 5)["period"] is None


@each_model
def test_xor_with_jitter_is_proved_within_a_hundred(make):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        stream = [({k: v + rng.normal(0, 0.05) for k, v in x.items()}, y) for x, y in XOR * 25]
        assert proof(make(), stream)["period"] is None


@pytest.mark.parametrize("make", [default_model, MODELS["pipeline"]])
def test_versicolor_against_virginica_is_proved_within_twenty_passes(make):
    assert proof(make(), shipped(load_iris, 2)[50:] * 20)["records"] <= 2000


@each_model
def test_rare_flipped_labels_are_proved_within_ten_thousand(make):
    assert proof(make(), records(*gaussian(10_000, 20, seed=0, flipped=0.001)))["witness"]


@each_model
def test_phishing_is_proved(make):
    assert proof(make(), list(datasets.Phishing()))["records"] < 500


def test_categories_and_more_labels_are_proved():
    pairs = [({"a": a, "b": b}, "same" if a == b else "other") for a in "uvw" for b in "uvw"]
    assert proof(default_model(), pairs * 30)["witness"]
    rings = [({"x": x}, "abc"[x % 3]) for x in range(6)]
    assert proof(default_model(), rings * 50)["witness"]
    assert never_cycles(default_model(), [({"x": x}, "abc"[x // 2]) for x in range(6)] * 500)


def test_a_column_derived_from_another_does_not_hide_a_proof():
    X, y = gaussian(3000, 3, seed=0, flipped=0.1)
    assert proof(default_model(), records(np.c_[X, 1.8 * X[:, 0] + 32], y))["witness"]


def test_a_fixed_map_and_other_scalers_are_seen_through():
    noisy = [(x | {"id": at}, y) for at, (x, y) in enumerate(XOR * 10)]
    pipeline = compose.Discard("id") | MinMaxScaler() | Perceptron()
    assert states(watch(pipeline, noisy)[1]) == ["cycling"]


def test_never_because_a_map_moves_or_changes_its_input():
    dropping = OneHotEncoder(drop_first=True, drop_zeros=True) | Perceptron()
    assert never_cycles(dropping, [({"c": "b"}, 1), ({"c": "a"}, 0)] * 20)
    X, _ = gaussian(500, 2, seed=0)
    stream = [({"now": a, "next": b}, a - b > 0.2) for a, b in X.tolist()]
    assert never_cycles(compose.Renamer({"now": "before", "next": "now"}) | Perceptron(), stream)
