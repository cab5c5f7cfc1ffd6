"""Contenders that are called as libraries. Only their loop is timed, on records made beforehand."""

import gc
import time
from collections.abc import Callable

from river import base, linear_model, metrics, preprocessing, utils
from sklearn.linear_model import Perceptron as ScikitPerceptron

import streamlearn
from scripts.benchmark.measure import Contender, Measurement

WARM_UP = 1000
HELD_OUT = 10_000

MODELS: dict[str, Callable[[], base.Classifier]] = {
    "Perceptron()": lambda: streamlearn.Perceptron(),
    "standardized": lambda: streamlearn.Perceptron(standardize=True, average=True),
    "Monitor": lambda: streamlearn.Monitor(MODELS["standardized"]()),
    "river's Perceptron": linear_model.Perceptron,
    "river's pipeline": lambda: preprocessing.StandardScaler() | linear_model.Perceptron(),
}


def one_by_one(name: str, count: int, examples: Callable[[], list], rolling=False) -> Contender:
    def loop(records: list) -> Measurement:
        model = MODELS[name]()
        metric = utils.Rolling(metrics.Accuracy, window_size=1000)
        right = 0
        gc.collect()
        began = time.perf_counter()
        for x, y in records:
            prediction = model.predict_one(x)
            model.learn_one(x, y)
            right += prediction == y
            if rolling:
                metric.update(y, prediction)
        return Measurement(time.perf_counter() - began, accuracy=right / len(records))

    def run() -> Measurement:
        loop(examples()[:WARM_UP])
        return loop(examples())

    return Contender(name + (" and Rolling" if rolling else ""), count, run)


def learn_many(count: int, arrays: Callable[[], tuple]) -> Contender:
    def fit(x, y) -> Callable:
        model = streamlearn.Perceptron()
        model.learn_many(x, y)
        return model.predict_many

    return _on_an_array("learn_many", count, arrays, fit)


def partial_fit(count: int, arrays: Callable[[], tuple]) -> Contender:
    def fit(x, y) -> Callable:
        return ScikitPerceptron(shuffle=False).partial_fit(x, y, classes=[False, True]).predict

    return _on_an_array("scikit-learn", count, arrays, fit)


def _on_an_array(name: str, count: int, arrays: Callable[[], tuple], fit: Callable) -> Contender:
    """No prediction is made on the way, so accuracy is the last model's, on the rows held out."""

    def run() -> Measurement:
        x, y = arrays()
        fit(x[:WARM_UP], y[:WARM_UP])
        began = time.perf_counter()
        predict = fit(x[:count], y[:count])
        seconds = time.perf_counter() - began
        return Measurement(seconds, accuracy=float((predict(x[count:]) == y[count:]).mean()))

    return Contender(name, count, run)
