"""Contenders that are called as libraries. Only their loop is timed, on records made beforehand."""

import gc
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl
from river import base, forest, linear_model, preprocessing

import streamlearn
from scripts.benchmark.measure import Contender, Measurement

WARM_UP = 100
HELD_OUT = 10_000
BATCH = 10_000
_LINE = {"standardize": True, "average": True, "balance": True}
_DEFAULTS = _LINE | {"curves": True}
"""What the commands learn with."""

MODELS: dict[str, Callable[[list[str]], base.Classifier]] = {
    "defaults": lambda _: streamlearn.Monitor(streamlearn.Perceptron(**_DEFAULTS)),
    "line": lambda _: streamlearn.Monitor(streamlearn.Perceptron(**_LINE)),
    "standardized": lambda _: streamlearn.Perceptron(standardize=True, average=True),
    "Perceptron()": lambda _: streamlearn.Perceptron(),
    "river's ARF": lambda names: forest.ARFClassifier(seed=1, nominal_attributes=names),
    "river's Perceptron": lambda _: linear_model.Perceptron(),
    "river's pipeline": lambda _: preprocessing.StandardScaler() | linear_model.Perceptron(),
}
"""Each is given the names of the fields that hold categories."""


def one_by_one(name: str, count: int, examples: Callable[[], list], share=1.0) -> Contender:
    def loop(records: list) -> Measurement:
        model = MODELS[name]([key for key, value in records[0][0].items() if type(value) is str])
        right = 0
        gc.collect()
        began = time.perf_counter()
        for x, y in records:
            prediction = model.predict_one(x)
            model.learn_one(x, y)
            right += prediction == y
        seconds = (time.perf_counter() - began) * count / len(records)
        return Measurement(seconds, accuracy=right / len(records))

    def run() -> Measurement:
        loop(examples()[:WARM_UP])
        return loop(examples()[: max(WARM_UP, round(count * share))])

    return Contender(name, count, run, share=share)


def learn_many(name: str, count: int, table: Callable[[], pl.DataFrame], kind: str) -> Contender:
    """Frames of `BATCH` rows. Accuracy is the last model's, on the rows held out."""

    def split(frame: pl.DataFrame) -> tuple:
        x, y = frame.drop("label"), frame["label"]
        if kind == "polars":
            return x, y
        return pd.DataFrame(x.to_numpy(), columns=x.columns), pd.Series(y.to_numpy())

    def run() -> Measurement:
        batches = [split(frame) for frame in table()[:count].iter_slices(BATCH)]
        MODELS[name]([]).learn_many(*batches[0])
        model = MODELS[name]([])
        began = time.perf_counter()
        for x, y in batches:
            model.learn_many(x, y)
        seconds = time.perf_counter() - began
        x, y = split(table()[count:])
        right = np.asarray(model.predict_many(x)) == y.to_numpy()
        return Measurement(seconds, accuracy=float(right.mean()))

    return Contender(f"{name} on {kind}", count, run)
