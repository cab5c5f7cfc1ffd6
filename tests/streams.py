"""Seeded streams, and independent oracles to hold the product against."""

from collections import defaultdict

import numba
import numpy as np
import pytest
from scipy.optimize import linprog

from streamlearn import Monitor, Perceptron

XOR = [({"a": a, "b": b}, a != b) for a in (0, 1) for b in (0, 1)]

long_stream = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="it takes minutes uncompiled")


def textbook(stream):
    """Rosenblatt's rule for the labels False and True. The key None holds the intercept."""
    weights = defaultdict(float)
    for x, y, *weight in stream:
        x = {None: 1.0} | x
        if (sum(weights[name] * value for name, value in x.items()) > 0) != y:
            for name, value in x.items():
                weights[name] += (1 if y else -1) * value * (weight[0] if weight else 1)
    return {name: weight for name, weight in weights.items() if weight}


def gaussian(count, width, *, seed, margin=0.0, flipped=0.0):
    """Points labelled by a random line through the origin, none nearer to it than `margin`."""
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=width)
    normal /= np.linalg.norm(normal)
    X = rng.normal(size=(count, width))
    X += np.outer(np.sign(X @ normal) * margin, normal)
    return X, (X @ normal > 0) ^ (rng.random(count) < flipped)


def records(X, y):
    return [
        (dict(enumerate(row)), label) for row, label in zip(X.tolist(), y.tolist(), strict=True)
    ]


def default_model(**more):
    return Perceptron(standardize=True, average=True, **more)


def full_model(**more):
    """What the command line runs."""
    return default_model(curves=True, balance=True, **more)


def watch(model, stream):
    """A monitor round the model after the stream, and its events."""
    monitor = Monitor(model)
    for x, y in stream:
        monitor.learn_one(x, y)
    return monitor, monitor.pop_events()


def watch_array(model, X, y):
    """The same for streams too long to take as dicts."""
    monitor = Monitor(model)
    monitor.learn_many(X, y)
    return monitor, monitor.pop_events()


def states(events):
    return [event["state"] for event in events if event["event"] == "state"]


def separable(stream):
    """Whether one linear score a label puts every record's own label first, by linear program."""
    rows = [
        {None: 1.0}
        | {
            (k, v) if isinstance(v, str) else k: 1.0 if isinstance(v, str) else v
            for k, v in x.items()
        }
        for x, _ in stream
    ]
    names, labels = list({name for row in rows for name in row}), list({y for _, y in stream})
    X = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    X /= np.maximum(np.abs(X).max(axis=0), 1e-300)
    unit = np.eye(len(labels))
    losses = [
        np.kron(unit[other] - unit[labels.index(y)], row)
        for row, (_, y) in zip(X, stream, strict=True)
        for other in range(len(labels))
        if labels[other] != y
    ]
    result = linprog(np.zeros(len(losses[0])), losses, -np.ones(len(losses)), bounds=(None, None))
    assert result.status in (0, 2), result.message
    return result.status == 0
