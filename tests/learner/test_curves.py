"""The second perceptron: what it learns, and that it too learns only from its own errors."""

import pickle
import random

import numpy as np
import pytest
from river import datasets, evaluate, metrics
from sklearn.metrics import roc_auc_score

from streamlearn import Monitor, Perceptron
from streamlearn.learner.units_kernel import CELLS
from streamlearn.learner.weights_kernel import RAW
from tests.streams import default_model, full_model, gaussian, long_stream, records, watch_array


def dirty(seed, labels, count=600):
    """Curved and noisy, with a category, gaps, and one common label."""
    rng = random.Random(seed)
    for _ in range(count):
        x = {name: rng.gauss(0, 1) for name in "abc" if rng.random() < 0.9}
        x["town"] = rng.choice("xyz")
        bent = int(abs(x.get("a", 0) * x.get("b", 0)) * seed / 4) + (rng.random() < 0.05)
        yield x, min(bent, labels - 1)


def raw_weights(model):
    """Of the line and the curves. Rows that are added hold zeros until they are updated."""
    saved = model.learner.saved()
    tables = saved.line.table[..., RAW], saved.curves.weights.table[..., RAW]
    return [np.trim_zeros(table.ravel(), "b").copy() for table in tables]


@pytest.mark.parametrize("labels", [2, 4])
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_perceptron_that_is_right_changes_none_of_its_weights(seed, labels):
    model, outcomes = full_model(seed=seed), set()
    for label in range(labels):
        model.learn_one({}, label)
    for x, y in dirty(seed, labels):
        before = raw_weights(model)
        model.learn_one(x, y)
        both = model.learner.model.line, model.learner.model.curves
        right = tuple(weights.scores[RAW].argmax() == y for weights in both)  # before the update
        assert tuple(map(np.array_equal, before, raw_weights(model))) == right
        outcomes.add(right)
    assert len(outcomes) == 4


@pytest.mark.parametrize("make", [Perceptron, default_model])
def test_the_line_learns_the_same_beside_the_curves(make):
    alone, beside = make(), make(curves=True)
    for x, y in dirty(3, 2):
        alone.learn_one(x, y)
        beside.learn_one(x, y)
    assert {name: beside.weights[name] for name in alone.weights} == alone.weights


def test_only_a_margin_updates_on_right_answers():
    X, y = gaussian(2000, 5, seed=0, margin=0.5)
    updates = []
    for margin in 0, 0.5:
        model = full_model(margin=margin)
        model.learn_many(X, y)
        updates.append(model.learner.saved().line.updates)
    assert updates[0] < 20 < 100 < updates[1]


def test_the_verdict_says_that_the_boundary_bends_and_by_how_much():
    monitor = Monitor(full_model())
    accuracy = evaluate.progressive_val_score(datasets.Bananas(), monitor, metrics.Accuracy())
    report = monitor.report()
    assert accuracy.get() > 0.87
    assert (report["state"], report["serving"]) == ("cycling", "curves")
    curves, line = report["curves_accuracy"], report["line_accuracy"]
    assert f"are serving at {curves:.0%} where the line gets {line:.0%}" in report["message"]
    assert line < 0.6


def test_the_verdict_blames_the_labels_where_the_curves_do_no_better():
    X, y = gaussian(20_000, 5, seed=0, flipped=0.1)
    report = watch_array(full_model(), X, y)[0].report()
    assert report["state"] == "cycling"
    assert "labels are noisy or a field is missing" in report["message"]


@long_stream
def test_a_separable_stream_converges_beside_the_curves():
    report = watch_array(full_model(), *gaussian(50_000, 10, seed=0, margin=0.05))[0].report()
    assert report["state"] == "converged"
    assert report["rolling_accuracy"] >= 0.999


@long_stream
def test_the_suspects_are_flipped_labels_and_not_rare_records_that_lie_far_out():
    X, y = zip(*((list(x.values()), bool(y)) for x, y in datasets.Shuttle()), strict=True)
    flipped = np.random.default_rng(0).random(len(X)) < 0.02
    suspects = watch_array(full_model(), np.array(X), flipped ^ y)[0].report()["suspects"]
    assert len(suspects) == 20
    assert sum(flipped[suspect["record"] - 1] for suspect in suspects) >= 18


@long_stream
def test_the_cells_take_the_same_memory_however_long_the_stream():
    model, rng = full_model(), np.random.default_rng(0)
    sizes = []
    for _ in range(3):
        model.learn_many(rng.normal(size=(20_000, 6)), rng.random(20_000) < 0.5)
        sizes.append(len(model.learner.saved().curves.weights.table))
    assert sizes == [128 * CELLS + 7] * 3


def test_a_copy_learns_on_as_the_original_does():
    stream, model = list(dirty(2, 3, 2000)), full_model()
    for x, y in stream[:1000]:
        model.learn_one(x, y)
    copy = pickle.loads(pickle.dumps(model))
    for x, y in stream[1000:]:
        assert copy.predict_proba_one(x) == model.predict_proba_one(x)
        for learner in model, copy:
            learner.learn_one(x, y)


@pytest.mark.parametrize("rare", [True, False])
@long_stream
def test_a_rare_label_is_ranked_and_its_probability_is_its_rate(rare):
    rng = np.random.default_rng(0)
    amount, noise = rng.lognormal(size=40_000), rng.normal(size=(40_000, 3))
    chance = 1 / (1 + np.exp(6.5 - 1.5 * np.log(amount)))
    is_rare, model, scores = rng.random(len(amount)) < chance, full_model(), []
    for x, y in records(np.c_[amount, noise], is_rare == rare):
        scores.append(model.predict_proba_one(x).get(rare, 0.0))
        model.learn_one(x, y)
    half = np.s_[20_000:]
    assert roc_auc_score(is_rare[half], scores[half]) > roc_auc_score(is_rare, chance) - 0.08
    assert np.mean(scores[half]) == pytest.approx(is_rare[half].mean(), rel=0.25)


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
@long_stream
def test_weights_that_undo_a_sampling_give_the_true_rate(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 3))
    y = rng.random(len(X)) < 1 / (1 + np.exp(4.5 - X[:, 0]))
    kept, model = y | (rng.random(len(X)) < 0.1), full_model()
    model.learn_many(X[kept], y[kept], np.where(y[kept], 1, 10) * scale)
    assert model.predict_proba_many(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.3)


@pytest.mark.parametrize("kind", ["large", "tiny", "amounts", "one huge", "one tiny"])
@long_stream
def test_the_curves_learn_whatever_the_scale_of_the_sample_weights(kind):
    rng, model = np.random.default_rng(0), full_model()
    X, weights = rng.normal(size=(10_000, 2)), np.ones(10_000)
    y = np.square(X).sum(axis=1) < 1.4
    weights *= {"large": 100, "tiny": 1e-30, "amounts": rng.lognormal(4, 1, len(X))}.get(kind, 1)
    weights[0] = {"one huge": 1e20, "one tiny": 1e-20}.get(kind, weights[0])
    model.learn_many(X, y, weights)
    assert ((model.predict_proba_many(X)[:, 1] > 0.5) == y).mean() > 0.97


@pytest.mark.parametrize("dirt", ["odd lists", "sparse counts", "sparse counts first"])
@long_stream
def test_the_units_go_to_the_fields_that_usually_have_one_value(dirt):
    rng, model, hits = random.Random(0), full_model(), []
    for at in range(6000):
        x = {"a": rng.choice("pq"), "b": rng.choice("pq")}
        y = x["a"] == x["b"]
        if dirt == "odd lists":
            x["a"] = ["p", "q"] if at % 500 == 7 else x["a"]
        else:
            x = {} if dirt.endswith("first") and at < 500 else x
            x |= {f"w{rng.randrange(5000)}": 1 + rng.randrange(3) for _ in range(10)}
        hits.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    assert np.mean(hits[-2000:]) > 0.97
    model.learner.saved().check()


@long_stream
def test_curves_rest_on_a_long_straight_stream_and_take_over_when_it_bends():
    X, y = gaussian(500_000, 10, seed=1, flipped=0.03)
    model, line = full_model(), default_model(balance=True)
    for either in model, line:
        either.learn_many(X[:400_000], y[:400_000])
    curves = model.learner.model.curves.state
    before = curves.seen
    model.learn_many(X[400_000:], y[400_000:])
    line.learn_many(X[400_000:], y[400_000:])
    assert curves.seen - before == pytest.approx(100_000 / 8, rel=0.02)
    assert model.weights == line.weights

    model = pickle.loads(pickle.dumps(model))
    ring = np.hypot(X[:, 0], X[:, 1]) > 1.2
    model.learn_many(X[:30_000], ring[:30_000])
    assert (model.predict_many(X[-5000:]) == ring[-5000:]).mean() > 0.85


@long_stream
def test_curves_never_rest_while_a_label_is_rare():
    X, _ = gaussian(500_000, 10, seed=1)
    model = full_model()
    model.learn_many(X, (X[:, 0] > 1.3) ^ (np.random.default_rng(2).random(len(X)) < 0.02))
    assert model.learner.model.curves.state.seen == len(X)
