"""The perceptron as its users meet it: labels, values, tables, errors and limits."""

import math
import pickle
from collections import Counter, OrderedDict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamlearn import BadRecord, Perceptron
from tests.streams import default_model, gaussian, records


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (False, True), ("no", "yes"), ("No", "YES")])
@pytest.mark.parametrize("first", [0, 1])
def test_the_second_of_a_usual_pair_is_positive_whichever_comes_first(pair, first):
    model = Perceptron()
    for side in (first, 1 - first) * 3:
        model.learn_one({"x": 2 * side - 1}, pair[side])
    assert model.labels == list(pair)
    assert model.weights["x"] > 0
    for side in (0, 1):
        prediction = model.predict_one({"x": 2 * side - 1})
        assert (prediction, type(prediction)) == (pair[side], type(pair[side]))


def test_no_label_is_invented():
    model = Perceptron()
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    model.learn_one({"x": 1}, 1)
    assert (model.predict_one({"x": 1}), model.predict_one({"x": -5})) == (1, None)
    assert model.predict_proba_one({"x": 1}) == {1: 1.0}


def test_a_third_label_can_come_late():
    model, centres = default_model(), {"a": (3, 0), "b": (-3, 0), "c": (0, 5)}
    for label in "ab" * 500 + "abc" * 100:
        model.learn_one(dict(zip("xy", centres[label], strict=True)), label)
    assert [model.predict_one(dict(zip("xy", at, strict=True))) for at in centres.values()] == list(
        "abc"
    )


def test_values_become_named_features():
    model = Perceptron()
    x = {
        "city": " Delft",
        "n": "2.5",
        "on": True,
        "geo": {"lat": 52},
        "v": [1, 2],
        "tags": ["a", "a"],
    }
    model.learn_one(x | {"gap": None, "nan": math.nan, "na": "NA", "pandas": pd.NA}, True)
    expected = {"city=Delft": 1, "n": 2.5, "on": 1, "geo.lat": 52, "v.0": 1, "v.1": 2, "tags=a": 1}
    assert model.weights == expected


def test_a_missing_number_counts_as_its_mean():
    X, y = gaussian(300, 2, seed=0)
    model = default_model()
    model.learn_many(X + 100, y)
    at_mean = model.predict_proba_one({0: 100.5, 1: X[:, 1].mean() + 100})
    for gap in ({}, {1: None}, {1: math.nan}):
        assert model.predict_proba_one({0: 100.5} | gap) == pytest.approx(at_mean)


def test_a_number_that_is_one_or_absent_survives_standardizing():
    model = default_model()
    for word, label in [("cheap", True), ("lunch", False)] * 10:
        model.learn_one({word: 1}, label)
    assert [model.predict_one({word: 1}) for word in ("cheap", "lunch")] == [True, False]


@pytest.mark.parametrize(
    ("x", "y", "w", "named"),
    [
        ({"new": 1, "size": math.inf}, "c", 1, "size"),
        ({"city": "Delft", "size": -1e200}, "a", 1, "size"),
        ({"size": 10**400}, "a", 1, "size"),
        ({"when": b"2020"}, "a", 1, "when"),
        ({"when": np.timedelta64(1, "M")}, "a", 1, "when"),
        ({"size": 1}, None, 1, "label None"),
        ({"size": 1}, math.nan, 1, "label nan"),
        ({"size": 1}, ["a"], 1, "label"),
        ({"size": 1}, "c", -1, "weight -1"),
        ({"size": 1}, "a", math.nan, "weight nan"),
        ([1, 2], "a", 1, "dict"),
    ],
)
def test_a_bad_record_is_named_and_changes_nothing(x, y, w, named):
    model = default_model()
    model.learn_one({"size": 1}, "a")
    before = pickle.dumps(model)
    with pytest.raises(BadRecord, match=named):
        model.learn_one(x, y, w)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("make", [Perceptron, default_model])
def test_a_bad_row_undoes_its_whole_table(count, make):
    X, y = gaussian(count, 3, seed=0, flipped=0.1)
    model = make()
    model.learn_many(X, y)
    before = pickle.dumps(model)
    X[-1, 2] = np.inf
    with pytest.raises(BadRecord, match=f"row {count - 1}: field 2"):
        model.learn_many(X, y)
    with pytest.raises(BadRecord, match="label nan"):
        model.learn_many(X[:2], np.array([1.0, np.nan]))
    with pytest.raises(BadRecord, match="rows"):
        model.learn_many(X[:2], [True])
    model.learn_many(X[:0], [])
    assert pickle.dumps(model) == before


def test_predicting_and_weight_zero_change_nothing():
    stream, model = records(*gaussian(100, 3, seed=0)), default_model(hidden=4)
    for x, y in stream:
        model.learn_one(x, y)
    before = pickle.dumps(model)
    for x, _ in stream:
        model.predict_proba_one(x | {"unseen": "thing"})
        model.learn_one(x | {"unseen": 1}, "another label", w=0)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_equal_the_loop(library):
    rng = np.random.default_rng(0)
    rows = [
        {
            "n": rng.choice([None, rng.normal()]),
            "kind": rng.choice([None, "u", "v"]),
            "on": bool(at % 3),
        }
        for at in range(200)
    ]
    labels, weights = rng.choice(list("abc"), 200).tolist(), rng.random(200)
    frame, looped, batched = library.DataFrame(rows), default_model(), default_model()
    for x, y, w in zip(rows, labels, weights, strict=True):
        looped.learn_one(x, y, w)
    batched.learn_many(frame, library.Series(labels), weights)
    assert batched.weights == looped.weights
    predictions, probabilities = batched.predict_many(frame), batched.predict_proba_many(frame)
    assert isinstance(predictions, library.Series)
    assert list(predictions) == [looped.predict_one(x) for x in rows]
    assert list(probabilities["b"]) == [looped.predict_proba_one(x)["b"] for x in rows]


def test_features_past_the_limit_are_hashed_and_still_learned():
    model = Perceptron(max_features=400)
    for at in range(5000):
        model.learn_one({"id": f"u{at}"}, at % 2 == 0)
    assert 400 < len(model.weights) <= 450
    for _ in range(20):
        model.learn_one({"late": "spam"}, True)
        model.learn_one({"late": "ham"}, False)
    assert [model.predict_one({"late": value}) for value in ("spam", "ham")] == [True, False]


def test_categories_take_no_room_without_a_mistake():
    model = default_model()
    for at in range(2000):
        model.learn_one({"id": f"u{at}"}, False)
    assert model.weights == {}


def test_too_many_labels_are_refused_as_continuous():
    model = Perceptron()
    with pytest.raises(BadRecord, match="continuous"):
        model.learn_many(np.zeros((1001, 1)), np.linspace(0, 1, 1001))
    assert model.labels == []


def test_debug_one_shows_each_contribution():
    model = Perceptron()
    model.learn_one({"n": 2, "city": "Delft"}, True)
    lines = [line.split() for line in model.debug_one({"n": 3, "city": "Ede"}, 1).splitlines()]
    assert lines[1:] == [
        ["n", "3.0", "2.0", "6.0"],
        ["intercept", "1.0", "1.0", "1.0"],
        ["city=Ede", "1.0", "0.0", "0.0"],
    ]


@pytest.mark.parametrize(
    "wrong", [{"learning_rate": 0}, {"hidden": -1}, {"hidden": 1.5}, {"seed": None}]
)
def test_wrong_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Perceptron(**wrong)


@pytest.mark.parametrize("field", ["plain", "größe", "\ud800", 7, -7, 2**70, ("a", 1), None])
@pytest.mark.parametrize("number", [-1, -1.0, np.float32(2), np.int64(2), True, Decimal(2)])
def test_a_record_means_the_same_whether_or_not_it_is_plain_numbers(field, number):
    plain, mixed = Perceptron(), Perceptron()
    plain.learn_one(Counter({field: number, "other": 1}), True)
    mixed.learn_one(MappingProxyType({field: number, "other": 1, "gap": None}), True)
    assert plain.weights == {field: number, "other": 1}
    assert pickle.dumps(plain) == pickle.dumps(mixed)


def test_a_record_may_be_very_wide():
    model, x = Perceptron(), {f"x{at}": at + 1.0 for at in range(20_000)}
    model.learn_one(x, True)
    assert model.weights == x


def test_a_reordered_dict_keeps_each_weight_under_its_name():
    x, model = OrderedDict(a=1.0, b=2.0, c=3.0), Perceptron()
    x.move_to_end("a")
    model.learn_one(x, True)
    assert model.weights == x


def test_fields_that_are_one_key_of_a_dict_are_one_feature():
    model = Perceptron()
    model.learn_one({1.0: 2.0, "t": "x"}, True)
    model.learn_one({"t": "y"}, False)
    for field in 1, 1.0, True, np.int64(1):
        assert model.predict_one({field: 9.0}) is model.predict_one({field: 9.0, "z": None}) is True


def test_features_that_share_a_name_are_all_shown():
    model = Perceptron()
    model.learn_one({"a": "b", "a=b": 5.0, ("a", "b"): 7.0}, True)
    assert model.weights == {"a=b": 5.0, "a=b (2)": 1.0, ("a", "b"): 7.0}


def test_an_array_must_have_the_columns_that_were_learned():
    X, y = gaussian(50, 3, seed=0)
    frame, by_place, by_name = pd.DataFrame(X, columns=list("abc")), Perceptron(), Perceptron()
    by_place.learn_many(X, y)
    by_name.learn_many(frame, y)
    for model, table, cause in [
        (by_place, X[:, 1:], "2 columns"),
        (by_place, np.c_[X, y], "4 columns"),
        (by_place, frame, "no names"),
        (by_name, X, "is an array"),
    ]:
        with pytest.raises(BadRecord, match=cause):
            model.predict_many(table)
        with pytest.raises(BadRecord, match=cause):
            model.learn_many(table, y)
    assert list(by_place.predict_many(pd.DataFrame(X))) == list(by_name.predict_many(frame))


def test_masked_values_are_missing():
    model = Perceptron()
    model.learn_many(np.ma.masked_equal([[-9999.0, 1]], -9999), [True])
    assert model.weights == {1: 1}
    with pytest.raises(BadRecord, match="label None"):
        model.learn_many(np.ones((1, 2)), np.ma.masked_equal([-1], -1))


@pytest.mark.parametrize(
    "zips",
    [
        pd.DataFrame({"zip": pd.Categorical([501, 10001])}),
        pl.DataFrame({"zip": ["501", "10001"]}, {"zip": pl.Categorical}),
    ],
)
def test_a_categorical_of_digits_holds_categories(zips):
    model = Perceptron()
    model.learn_many(zips, [True, False])
    assert model.weights == {"zip=501": 1, "zip=10001": -1}


def test_a_label_that_cannot_fit_undoes_its_table(monkeypatch):
    monkeypatch.setattr("streamlearn.learner.learner.MAX_WEIGHTS", 10)
    monkeypatch.setattr("streamlearn.learner.tables.MAX_WEIGHTS", 10)
    model = default_model()
    model.learn_many(*gaussian(9, 20, seed=0))
    before = pickle.dumps(model)
    with pytest.raises(BadRecord, match="'stray'"):
        model.learn_many(np.ones((2, 20)), [True, "stray"])
    assert pickle.dumps(model) == before
