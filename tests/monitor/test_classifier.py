"""What the monitor scores, what it keeps, and what it protects its model from."""

import datetime
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import compose, datasets, evaluate, feature_extraction, linear_model, naive_bayes
from river.metrics import Accuracy
from river.preprocessing import StandardScaler
from sklearn import metrics

from streamlearn import BadRecord, Monitor, Perceptron
from streamlearn.monitor import served
from tests.streams import XOR, default_model, gaussian, long_stream, records, watch, watch_array


def test_figures_equal_scikit_learns():
    monitor, truth, said = Monitor(default_model(), window=300), [], []
    for x, y in datasets.ImageSegments().take(1000):
        truth.append(y)
        said.append(monitor.predict_one(x))
        monitor.learn_one(x, y)
    report, recent = monitor.report(), np.array(truth[-300:])
    assert (report["records"], report["window"]) == (1000, 300)
    assert report["accuracy"] == metrics.accuracy_score(truth[1:], said[1:])
    assert report["rolling_accuracy"] == metrics.accuracy_score(recent, said[-300:])
    balanced = metrics.balanced_accuracy_score(recent, said[-300:])
    assert report["balanced_accuracy"] == pytest.approx(balanced)
    assert report["majority_accuracy"] == np.unique(recent, return_counts=True)[1].max() / 300
    assert report["no_change_accuracy"] == np.mean(recent == truth[-301:-1])
    expected = metrics.classification_report(
        truth, ["none", *said[1:]], output_dict=True, zero_division=0
    )
    for label, figures in report["labels"].items():
        assert figures == {name: expected[label][name] for name in figures}


def test_an_empty_report_has_no_figures():
    report = Monitor(Perceptron()).report()
    assert (report["records"], report["window"], report["state"]) == (0, 0, "learning")
    assert {value for name, value in report.items() if name.endswith("accuracy")} == {None}


def test_labels_out_of_order_score_the_predictions_made_at_the_time():
    monitor = Monitor(Perceptron())
    monitor.learn_one({"x": 0}, False)
    assert [monitor.predict_one({"x": x}) for x in (1, 2, 3)] == [False] * 3
    for x in (3, 1, 2):
        monitor.learn_one({"x": x}, True)
    assert monitor.report()["labels"][True]["recall"] == 0
    assert monitor.report()["updates"] == 1


def test_extra_predictions_do_not_displace_the_one_served():
    stream = records(*gaussian(20, 2, seed=0)) * 10
    plain, curious = watch(Perceptron(), stream)[0], Monitor(Perceptron())
    for x, y in stream:
        for other, _ in stream[:20]:
            curious.predict_one(other)
        curious.predict_proba_one(x)
        curious.predict_one(x)
        curious.learn_one(x, y)
    assert curious.report() == plain.report()


@long_stream
def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(served, "MAX_WAITING", 100)
    sizes = []
    for count in (20_000, 400_000):
        monitor, _ = watch_array(default_model(), *gaussian(count, 5, seed=0, flipped=0.05))
        for at in range(count // 100):
            monitor.predict_one({0: at})
        sizes.append(len(pickle.dumps(monitor)))
    assert sizes[1] < sizes[0] + 40_000


def test_of_all_records_only_an_update_that_awaits_its_pair_is_saved():
    X, y = gaussian(400, 30, seed=0, flipped=0.2)
    monitor, kept = Monitor(Perceptron()), []
    for at, (x, label) in enumerate(records(X, y)):
        monitor.predict_one(x)
        monitor.learn_one(x, label)
        if at % 37 == 36:
            saved = pickle.dumps(monitor)
            kept.append(sum(X[row, 0].tobytes() in saved for row in range(at + 1)))
    assert set(kept) == {0, 1}


@pytest.mark.parametrize("bad", [math.inf, "Delft", datetime.date(2020, 1, 1)])
def test_a_bad_value_never_reaches_a_scaler(bad):
    monitor, _ = watch(StandardScaler() | Perceptron(), XOR)
    before = pickle.dumps(monitor)
    with pytest.raises(BadRecord, match="'b"):
        monitor.learn_one({"a": 7, "b": bad}, True)
    with pytest.raises(BadRecord, match="label"):
        monitor.learn_one({"a": 7, "b": 1}, None)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_gap_does_not_poison_a_scaler(gap):
    monitor, _ = watch(StandardScaler() | Perceptron(), [*XOR, ({"a": 3, "b": gap}, True)])
    assert dict(monitor.model[0].means) == {"a": 1.0, "b": 0.5}


def test_it_takes_whatever_the_users_model_takes():
    words = feature_extraction.BagOfWords() | naive_bayes.MultinomialNB()
    assert watch(words, [("buy now", "spam"), ("hi mum", "ham")] * 10)[0].report()["accuracy"] > 0.9
    weekday = compose.FuncTransformer(lambda x: {"day": x["when"].weekday()}) | Perceptron()
    days = [({"when": datetime.date(2024, 1, 1 + day)}, day > 4) for day in range(7)]
    assert watch(weekday, days * 300)[0].report()["rolling_accuracy"] == 1


def test_the_long_way_and_the_compiled_way_agree():
    X, y = gaussian(5000, 4, seed=1, flipped=0.002)
    y[3000:] ^= True
    one, one_events = watch(default_model(), records(X, y))
    many, many_events = watch_array(default_model(), X, y)
    assert (one.report(), one_events) == (many.report(), many_events)
    assert {event["event"] for event in one_events} == {"state", "drift"}


def test_only_classifiers_are_taken():
    with pytest.raises(ValueError, match="classifier"):
        Monitor(linear_model.LinearRegression())
    with pytest.raises(ValueError, match="window"):
        Monitor(Perceptron(), window=0)


def test_predictions_that_never_get_a_label_do_not_go_stale():
    rng, monitor = np.random.default_rng(0), Monitor(Perceptron(), window=200)
    for at, (a, b) in enumerate(rng.integers(0, 3, (20_000, 2)).tolist()):
        monitor.predict_one({"a": a, "b": b})
        if at % 10 == 0:
            monitor.learn_one({"a": a, "b": b}, (a > b) == (at < 10_000))
    assert monitor.report()["rolling_accuracy"] == 1


def test_a_scaler_behind_fixed_maps_is_guarded_too():
    stream = [(x | {"id": "u1"}, y) for x, y in [*XOR, ({"a": 3, "b": math.nan}, True)]]
    monitor, _ = watch(compose.Discard("id") | StandardScaler() | Perceptron(), stream)
    with pytest.raises(BadRecord, match="'b'"):
        monitor.learn_one({"a": 7, "b": "Delft"}, True)
    assert dict(monitor.model[1].means) == {"a": 1.0, "b": 0.5}


def test_behind_a_scaler_it_scores_what_it_served_or_says_that_it_cannot():
    def rivers(monitor, **how):
        pipeline = StandardScaler() | monitor
        return evaluate.progressive_val_score(datasets.Phishing(), pipeline, Accuracy(), **how)

    monitor = Monitor(Perceptron())
    assert rivers(monitor).get() == pytest.approx(monitor.report()["accuracy"])
    with pytest.warns(UserWarning, match="whole pipeline"):
        rivers(Monitor(Perceptron()), delay=10)


@pytest.mark.parametrize("make", [default_model, lambda: StandardScaler() | Perceptron()])
def test_a_table_is_the_same_as_its_rows(make):
    X, y = gaussian(500, 3, seed=0, flipped=0.1)
    looped, batched = watch(make(), records(X, y))[0], Monitor(make())
    batched.learn_many(pd.DataFrame(X[:123]), y[:123])
    batched.learn_many(pd.DataFrame(X[123:]), y[123:])
    assert batched.report() == looped.report()
    assert list(batched.predict_many(pd.DataFrame(X))) == [
        looped.predict_one(x) for x, _ in records(X, y)
    ]


@pytest.mark.parametrize(
    "delay",
    [
        lambda n: 1 if n < 50 else 300,
        lambda n: 1 + n // 4,
        lambda n: 9,
        lambda n: 5 + n // 900 * 200,
    ],
    ids=["jumps", "creeps", "steady", "steps"],
)
@pytest.mark.parametrize("values", [1, 3])
def test_repeating_records_score_as_in_river_under_any_delay(delay, values):
    pairs = np.random.default_rng(0).integers(0, [2, values], (3000, 2)).tolist()
    stream = [({"a": a, "b": b}, (a > b) == (n // 400 % 2 == 0)) for n, (a, b) in enumerate(pairs)]
    monitor, count = Monitor(Perceptron()), itertools.count()
    rivers = evaluate.progressive_val_score(
        stream, monitor, Accuracy(), delay=lambda x, y: delay(next(count))
    )
    assert monitor.report()["accuracy"] == pytest.approx(rivers.get())


@pytest.mark.parametrize("in_a_union", [False, True])
def test_a_gap_from_an_earlier_step_does_not_poison_a_scaler(in_a_union):
    scaler = StandardScaler()
    gaps = compose.FuncTransformer(lambda x: x | {"b": math.nan} if x["a"] == 3 else x)
    model = gaps | (scaler + compose.Select("a") if in_a_union else scaler) | Perceptron()
    watch(model, [*XOR, ({"a": 3, "b": 1}, True)])
    scaler = model[1][0] if in_a_union else model[1]
    assert dict(scaler.means) == {"a": 1.0, "b": 0.5}


def test_a_series_of_texts_is_learned():
    monitor = Monitor(feature_extraction.BagOfWords() | Perceptron())
    monitor.learn_many(pd.Series(["free prize", "team meeting"] * 3), pd.Series([True, False] * 3))
    assert (monitor.report()["records"], monitor.predict_one("a prize, free")) == (6, True)


def test_a_clone_with_attributes_and_another_window_keeps_the_model():
    monitor, _ = watch(Perceptron(), [({"a": 1}, True)])
    twin = monitor.clone({"window": 5}, include_attributes=True)
    assert (twin.window, twin.model.weights) == (5, {"a": 1})
    twin.learn_one({"a": 1}, False)
    assert (twin.report()["updates"], monitor.model.weights) == (1, {"a": 1})


def test_probabilities_count_though_the_label_is_asked_for_after_them():
    monitor = Monitor(linear_model.LogisticRegression())
    for x, y in datasets.Phishing().take(200):
        monitor.predict_proba_one(x)
        monitor.predict_one(x)
        monitor.learn_one(x, y)
    assert monitor.report()["roc_auc"] > 0.7
