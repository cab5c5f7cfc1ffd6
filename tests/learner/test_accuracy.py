"""How well it predicts, beside river and scikit-learn on the data that they ship."""

import math

import numpy as np
import pytest
from river import datasets, evaluate, linear_model, metrics, multiclass, preprocessing

from tests.streams import XOR, default_model, long_stream


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def score(model, stream, metric):
    return evaluate.progressive_val_score(stream, model, metric()).get()


@pytest.mark.parametrize(
    "stream", [datasets.Phishing(), datasets.Bananas()], ids=["phishing", "bananas"]
)
def test_it_keeps_up_with_logistic_regression(stream):
    accuracy, loss = metrics.Accuracy, metrics.LogLoss
    assert score(default_model(), stream, accuracy) > score(logistic(), stream, accuracy) - 0.015
    losses = []
    model = default_model()
    for x, y in stream:
        losses.append(-math.log(model.predict_proba_one(x).get(y, 0.5)))
        model.learn_one(x, y)
    assert np.mean(losses) < score(logistic(), stream, loss) + 0.01


def test_it_beats_one_against_rest_on_image_segments():
    peer = preprocessing.StandardScaler() | multiclass.OneVsRestClassifier(
        linear_model.LogisticRegression()
    )
    stream = datasets.ImageSegments()
    assert score(default_model(), stream, metrics.Accuracy) > score(peer, stream, metrics.Accuracy)


def test_the_most_probable_label_is_the_predicted_one():
    model = default_model()
    for x, y in datasets.ImageSegments().take(500):
        model.learn_one(x, y)
        probabilities = model.predict_proba_one(x)
        assert probabilities[model.predict_one(x)] == max(probabilities.values())


@long_stream
def test_a_hidden_layer_solves_xor_and_bananas():
    model = default_model(hidden=64)
    for x, y in XOR * 50:
        model.learn_one(x, y)
    assert [model.predict_one(x) for x, _ in XOR] == [y for _, y in XOR]
    assert score(default_model(hidden=64), datasets.Bananas(), metrics.Accuracy) >= 0.88
