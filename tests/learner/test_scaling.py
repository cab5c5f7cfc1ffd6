"""Standardizing dirty numbers: outliers, changes of unit, and numbers that are left out."""

import random

import numpy as np
import pytest
from river import feature_extraction

from streamlearn import Perceptron
from tests.cli_support import run, write_lines
from tests.streams import default_model, full_model, gaussian, long_stream, records, watch_array

MODELS = pytest.mark.parametrize("make", [default_model, full_model])


def last_accuracy(model, X, y):
    return watch_array(model, X, y)[0].report()["rolling_accuracy"]


@MODELS
@pytest.mark.parametrize("outlier", [-2147483648, 1e18, 9999])
@pytest.mark.parametrize("at", [0, 1, 5, 100, 10_000])
@long_stream
def test_an_outlier_does_no_lasting_harm_wherever_it_comes(make, outlier, at):
    X, y = gaussian(20_000, 4, seed=1, margin=0.05)
    X[at, 0] = outlier
    assert last_accuracy(make(), X, y) >= 0.997


@MODELS
@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (1, 273), (60, -1e6)])
@long_stream
def test_a_change_of_unit_is_followed(make, factor, offset):
    X, y = gaussian(50_000, 4, seed=1, margin=0.05)
    X[30_000:, 0] = X[30_000:, 0] * factor + offset
    assert last_accuracy(make(), X, y) >= 0.99


@MODELS
def test_a_zero_that_is_left_out_keeps_its_meaning(make):
    rng, model, hits = random.Random(0), make(), []
    for _ in range(5000):
        x = {"noise": rng.random()} | ({"debt": rng.gauss(100, 5)} if rng.random() < 0.5 else {})
        hits.append(model.predict_one(x) == ("debt" in x))
        model.learn_one(x, "debt" in x)
    assert np.mean(hits[-2000:]) >= 0.99


@pytest.mark.parametrize("words", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
def test_counts_of_words_learn_as_well_as_unscaled(words):
    def accuracy(model):
        rng, pipeline, hits = random.Random(0), words() | model, 0
        for _ in range(3000):
            y = rng.random() < 0.3
            own = [f"w{y}{rng.randrange(100)}" for _ in range(3)]
            text = " ".join(own + [f"w{int(rng.paretovariate(0.5))}" for _ in range(12)])
            hits += pipeline.predict_one(text) == y
            pipeline.learn_one(text, y)
        return hits / 3000

    assert accuracy(default_model()) > accuracy(Perceptron(average=True)) - 0.02


@pytest.mark.parametrize(("count", "said"), [(1, "an outlier at record 501"), (500, "by record 5")])
def test_a_notice_names_the_field_and_the_record(tmp_path, monkeypatch, count, said):
    monkeypatch.chdir(tmp_path)
    X, y = gaussian(1000, 2, seed=0)
    X[500 : 500 + count, 0] += 1e6
    write_lines("data.jsonl", [{"fee": x[0], "b": x[1], "label": y} for x, y in records(X, y)])
    notices = [line for line in run("replay data.jsonl").err.splitlines() if said in line]
    assert [line.split()[1] for line in notices] == ["'fee'"]
