"""The rule, against oracles written straight from its definition."""

import pickle
import random

import numpy as np
import pytest
from sklearn.datasets import load_iris

from streamlearn import Perceptron
from tests.streams import full_model, gaussian, long_stream, records, textbook

SEEDS = range(20)


def ragged(seed, count=200, labels=(False, True)):
    """Small whole numbers, so that ties are common; features come and go; some weights are 0."""
    rng = random.Random(seed)
    return [
        (
            {name: rng.randint(-3, 3) for name in rng.sample("abcdefgh", rng.randint(0, 8))},
            rng.choice(labels),
            rng.choice([0, 0.5, 1, 1, 2]),
        )
        for _ in range(count)
    ]


def nonzero(model):
    return {k: v for k, v in (model.weights | {None: model.intercept}).items() if v}


@pytest.mark.parametrize("seed", SEEDS)
def test_weights_equal_the_textbook_and_move_only_on_mistakes(seed):
    stream, model = ragged(seed), Perceptron()
    for x, y, w in stream:
        before, right = nonzero(model), bool(model.predict_one(x)) == y
        model.learn_one(x, y, w)
        assert (nonzero(model) == before) == (right or not w)
    assert nonzero(model) == textbook(stream)


@pytest.mark.parametrize("seed", SEEDS)
def test_more_labels_follow_keslers_construction(seed):
    stream, model = ragged(seed, labels="pqrs"), Perceptron()
    weights = {}
    for x, y, w in stream:
        model.learn_one(x, y, w)
        if w:
            vector = np.array([1.0, *(x.get(name, 0) for name in "abcdefgh")])
            weights.setdefault(y, np.zeros(9))
            guess = max(weights, key=lambda label: weights[label] @ vector)
            weights[y] += w * vector
            weights[guess] -= w * vector
    for label, expected in weights.items():
        learned = [model.intercept[label], *(model.weights[label][name] for name in "abcdefgh")]
        assert learned == expected.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_learning_rate_scales_weights_and_changes_no_prediction(seed):
    one, tenth = Perceptron(), Perceptron(learning_rate=0.1)
    for x, y, _ in ragged(seed):
        assert one.predict_one(x) == tenth.predict_one(x)
        one.learn_one(x, y)
        tenth.learn_one(x, y)
    assert nonzero(tenth) == pytest.approx({k: v / 10 for k, v in nonzero(one).items()})


@pytest.mark.parametrize("make", [Perceptron, full_model, lambda: full_model(hidden=4)])
@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("width", [3, 40])
@long_stream
def test_batch_size_and_key_order_change_not_one_bit(make, size, width):
    X, y = gaussian(3000, width, seed=size, flipped=0.03)
    X[np.random.default_rng(0).random(X.shape) < 0.003] = np.nan
    looped, batched, rng = make(), make(), random.Random(0)
    for x, label in records(X, y):
        looped.learn_one(dict(rng.sample(list(x.items()), width)), label)
    for start in range(0, len(X), size):
        batched.learn_many(X[start : start + size], y[start : start + size])
    assert pickle.dumps(looped) == pickle.dumps(batched)


def test_setosa_takes_five_updates():
    X, y = load_iris(return_X_y=True)
    model, updates = Perceptron(), []
    for _ in range(4):
        model.learn_many(X, y == 0)
        updates.append(model.learner.saved().line.updates - sum(updates))
    assert updates == [2, 2, 1, 0]
    assert model.weights == pytest.approx({0: 1.3, 1: 4.1, 2: -5.2, 3: -2.2})
    assert model.intercept == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_novikoffs_bound_holds(seed):
    margin = 0.05 + seed / 20
    X, y = gaussian(2000, 1 + seed, seed=seed, margin=margin)
    model = Perceptron()
    model.learn_many(X, y)
    assert (
        0 < model.learner.saved().line.updates <= (np.square(X).sum(axis=1).max() + 1) / margin**2
    )
    assert model.learner.margin_bound() >= margin


def test_standardizing_equals_rivers_scaler():
    from river import preprocessing

    X, y = gaussian(500, 4, seed=0, flipped=0.1)
    built_in, piped = Perceptron(standardize=True), preprocessing.StandardScaler() | Perceptron()
    for x, label in records(X * [1e-3, 1, 50, 1e4] + 1000, y):
        built_in.learn_one(x, label)
        piped.learn_one(x, label)
    assert built_in.weights == pytest.approx(piped[-1].weights, rel=1e-6)


def test_averages_equal_ones_kept_the_slow_way_over_a_long_run():
    rng, model = random.Random(0), Perceptron(average=True)
    names, averages = list("abcz"), np.zeros((4, 4))
    for count in range(1, 13_000):
        fields = names if count < 50 or count > 12_900 else names[:3]  # z is absent for long
        model.learn_one({name: rng.gauss(0, 1) for name in fields}, rng.random() < 0.5)
        averages[0] = [model.weights.get(name, 0) for name in names]
        averages += np.c_[[0, 1 / 30, 1 / 1000, 1 / count]] * (averages[0] - averages)
        if count % 1299 == 0:
            rows = [model.learner.names.index(name) for name in names]
            lanes = [model.learner.weights(lane)[rows, 0] for lane in range(4)]
            np.testing.assert_allclose(lanes, averages, atol=1e-9)
            x = dict(zip(names, [1.0, -2.0, 0.5, 3.0], strict=True))
            model.predict_one(x)
            intercepts = [model.learner.weights(lane)[0, 0] for lane in range(4)]
            scores = averages @ list(x.values()) + intercepts
            np.testing.assert_allclose(model.learner.model.line.scores[:, 1], scores, atol=1e-9)


def test_averaging_leaves_the_rule_alone():
    stream, model = ragged(0, 2000), Perceptron(average=True)
    for x, y, w in stream:
        model.learn_one(x, y, w)
    assert nonzero(model) == textbook(stream)


@pytest.mark.parametrize("step", [1, 0.1])
def test_a_long_table_full_of_ties_and_near_ties_equals_the_loop(step):
    X, y = gaussian(25_000, 6, seed=0, flipped=0.02)
    X = X.round() * step
    looped, batched = Perceptron(), Perceptron()
    for x, label in records(X, y):
        looped.learn_one(x, label)
    batched.learn_many(X, y)
    assert pickle.dumps(looped) == pickle.dumps(batched)
