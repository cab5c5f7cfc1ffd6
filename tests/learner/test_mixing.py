"""Averages of learners that differ in their scalers, labels and features."""

import random

import numpy as np
import pytest

from streamlearn import Perceptron
from streamlearn.fields.labels import identity
from streamlearn.learner.learner import Learner
from streamlearn.learner.mixing import adopted, mixed
from streamlearn.learner.scaler_kernel import COUNT, MEAN, SQUARES
from streamlearn.learner.weights_kernel import LANES


def trained(records, **options):
    model = Perceptron(**{"standardize": True, "average": True} | options)
    for x, y in records:
        model.learn_one(x, y)
    return model.learner


def stream(count, labels=("no", "yes"), seed=0, centre=0.0, field="a"):
    """Noisy, and beginning with the labels in the order given."""
    rng, ranked = random.Random(seed), sorted(labels, key=str.lower)
    for at in range(count):
        label = labels[at] if at < len(labels) else rng.choice(labels)
        value = centre + ranked.index(label) + rng.gauss(0, 0.3)
        yield {field: value, "town": rng.choice("xyz")}, label


def mix(*learners, shares=None):
    saved = [learner.saved() for learner in learners]
    return Learner(mixed(saved, np.array(shares or [1.0] * len(learners)), identity))


def adopt(learner, source, identity, most_labels):
    learner.load(adopted(learner.saved(), source.saved(), identity, most_labels))


def learn(learner, x, y):
    learner.row.read(x)
    learner.learn(x, y, 1.0)


def named(learner, lane):
    return {
        (identity(label), name): weight
        for label, column in learner.by_label(learner.weights(lane)).items()
        for name, weight in zip(learner.names, column, strict=True)
    }


def statistics(learner, name):
    row = learner.model.scaler.statistics[learner.names.index(name)]
    count, mean, squares = row[[COUNT, MEAN, SQUARES]]
    return count, mean, squares / count


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("cat", "dog"), ("dog", "cat")),
        (("cat", "dog"), ("Dog", "CAT")),
        (("cat", "dog"), ("emu", "dog", "cat")),
        (("cat", "dog"), ("dog", "emu")),
        (("ant", "cat", "dog"), ("emu", "dog", "fox", "cat")),
    ],
)
def test_every_lane_is_averaged_by_label_and_feature(ours, theirs):
    first = trained(stream(5000, ours))
    second = trained(stream(300, theirs, seed=1, field="b"))
    average = mix(first, second, shares=[3.0, 1.0])
    for lane in range(LANES):
        one, other = named(first, lane), named(second, lane)
        got = named(average, lane)
        assert got.keys() >= one.keys() | other.keys()
        assert got == pytest.approx({k: 0.75 * one.get(k, 0) + 0.25 * other.get(k, 0) for k in got})


def test_a_learner_that_has_met_only_the_positive_label_mixes_with_the_right_sign():
    lonely, full = trained([({"a": 1.0}, "yes")], standardize=False), trained(stream(50))
    assert lonely.labels.vacant
    for average in (mix(lonely, full), mix(full, lonely)):
        wanted = (named(lonely, 0)["yes", "a"] + named(full, 0)["yes", "a"]) / 2
        assert named(average, 0)["yes", "a"] == pytest.approx(wanted)


def test_the_scalers_are_pooled_and_mixing_again_counts_nothing_twice():
    low, high = list(stream(400)), list(stream(400, seed=1, centre=50.0))
    values = [x["a"] for x, _ in low + high]
    average = mix(trained(low), trained(high))
    for learner in (average, mix(average, average, average)):
        assert statistics(learner, "a") == pytest.approx((400, np.mean(values), np.var(values)))


def test_a_constant_stays_exactly_constant_and_always_present():
    learners = [trained((x | {"c": 0.1}, y) for x, y in stream(n, seed=n)) for n in (70, 110, 130)]
    average = mix(*learners, shares=[0.3, 1.1, 0.7])
    assert statistics(average, "c") == (average.saved().line.seen, 0.1, 0.0)


def test_an_adopter_learns_on_as_the_source_would_in_its_own_spelling():
    source, adopter = trained(stream(5000, ("cat", "dog"))), trained(stream(9, ("DOG", "CAT")))
    updates, bound = adopter.saved().line.updates, adopter.margin_bound()
    adopt(adopter, source, identity, 10)
    assert (adopter.saved().line.updates, adopter.margin_bound()) == (updates, pytest.approx(bound))
    for x, y in stream(5000, ("cat", "dog"), seed=2):
        learn(source, x, y)
        learn(adopter, x, y.upper())
    assert adopter.labels.values == ["DOG", "CAT"]
    for lane in range(LANES):
        assert named(adopter, lane) == pytest.approx(named(source, lane))


def test_an_adopter_takes_new_labels_up_to_its_limit():
    source, adopter = trained(stream(500, tuple("abcde"))), trained(stream(9, ("e", "a")))
    adopt(adopter, source, identity, 4)
    assert adopter.labels.values == ["e", "a", "b", "c"]
    assert named(adopter, 0).items() <= named(source, 0).items()


def curved(count, seed, labels=(False, True)):
    rng = random.Random(seed)
    for _ in range(count):
        a, b = rng.uniform(-1, 1), rng.uniform(-1, 1)
        yield {"a": a, "b": b}, labels[a * b > 0]


def test_the_curves_are_mixed_whatever_their_units_and_order_of_labels():
    first = trained(curved(3000, 0, ("cat", "dog")), curves=True)
    second = trained([({}, "cat"), *curved(3000, 1, ("cat", "dog"))], curves=True, seed=1)
    adopt(second, first, identity, 10)
    for x, y in curved(300, 2, ("cat", "dog")):
        learn(second, x, y)
    average, hits = mix(first, second), 0
    for x, y in curved(1000, 3, ("cat", "dog")):
        average.row.read(x)
        hits += average.predict(x) == y
    assert first.labels.values != second.labels.values
    assert (average.serving, hits > 950) == ("curves", True)
