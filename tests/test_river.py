"""Both classes in river's own checks, wrappers and evaluation."""

import copy
import doctest
import pickle
import subprocess
import sys

import pytest
from river import checks, datasets, ensemble, evaluate, linear_model, metrics, multiclass
from river.preprocessing import StandardScaler

from streamlearn import Monitor, Perceptron
from tests.streams import XOR, default_model

MODELS = {
    "textbook": Perceptron,
    "hidden": lambda: default_model(hidden=8),
    "monitor": lambda: Monitor(default_model()),
    "monitor of a pipeline": lambda: Monitor(StandardScaler() | Perceptron()),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def accuracy(stream, model, **how):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy(), **how).get()


@each_model
def test_rivers_checks_pass_with_no_skips(make):
    assert make()._unit_test_skips() == set()
    checks.check_estimator(make())


@each_model
@pytest.mark.filterwarnings("ignore:Behind a step that learns")
def test_it_works_inside_rivers_wrappers(make):
    assert accuracy(datasets.Phishing(), StandardScaler() | make()) > 0.8
    bag = ensemble.BaggingClassifier(StandardScaler() | make(), n_models=3, seed=0)
    assert accuracy(datasets.Phishing(), bag) > 0.8
    rest = StandardScaler() | multiclass.OneVsRestClassifier(make())
    assert accuracy(datasets.ImageSegments().take(700), rest) > 0.6


@each_model
@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.clone(include_attributes=True),
    ],
)
def test_a_copy_carries_on_exactly_and_a_clone_starts_blank(make, duplicate):
    stream, original = list(datasets.Phishing()), make()
    stream[900:] = [(x, y or "a late label") for x, y in stream[900:]]
    for x, y in stream[:77]:
        original.learn_one(x, y)
    twin = duplicate(original)
    for x, y in stream[77:]:
        assert twin.predict_proba_one(x) == original.predict_proba_one(x)
        original.learn_one(x, y)
        twin.learn_one(x, y)
    if isinstance(original, Monitor):
        assert (twin.report(), twin.pop_events()) == (original.report(), original.pop_events())
    assert original.clone().predict_one(x) is None


@pytest.mark.parametrize("delay", [None, 1, 4, 48])
@pytest.mark.parametrize("stream", [datasets.Phishing(), XOR * 100], ids=["phishing", "xor"])
@pytest.mark.parametrize(
    "make",
    [default_model, lambda: StandardScaler() | Perceptron(), linear_model.LogisticRegression],
)
def test_the_monitors_accuracy_is_rivers(make, stream, delay):
    monitor = Monitor(make())
    assert accuracy(stream, monitor, delay=delay) == pytest.approx(monitor.report()["accuracy"])


def test_sample_weights_come_through_rivers_evaluation():
    monitor = Monitor(Perceptron())
    accuracy([({"x": 1}, True, {"w": 2}), ({"x": 5}, False, {"w": 0})], monitor)
    assert (monitor.model.weights, monitor.report()["updates"]) == ({"x": 2}, 1)


@pytest.mark.parametrize("kind", [Perceptron, Monitor])
def test_docstring_examples(kind):
    failed, tried = doctest.testmod(sys.modules[kind.__module__])
    assert (failed, tried > 0) == (0, True)


def test_the_library_loads_neither_click_nor_kafka():
    code = "import sys; from streamlearn import *; print({'click', 'kafka'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
