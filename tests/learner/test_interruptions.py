"""A model outlives Ctrl-C at any moment, and serves one thread while another teaches it."""

import os
import random
import signal
import threading
import time

import numba
import numpy as np
import pandas as pd
import pytest

from streamlearn import Monitor, Perceptron
from streamlearn.learner.batches import BatchSteps
from streamlearn.records.frames import Frame
from streamlearn.records.hash_kernel import IS_NUMBER
from streamlearn.records.keys import category_key, number_key
from tests.streams import default_model

INTERRUPTS = int(os.environ.get("STREAMLEARN_TESTS_INTERRUPTS", "150"))


def wordy(rng, labels):
    """Nearly every feature is new, so that rows are added and tables grow all the time."""
    x = {f"w{rng.randrange(10**7)}": rng.random() for _ in range(rng.randrange(1, 90))}
    return x | ({"town": f"t{rng.random()}"} if rng.random() < 0.5 else {}), rng.randrange(labels)


def key_of(name):
    if name.endswith(" (present)"):
        return number_key(name.removesuffix(" (present)")) ^ IS_NUMBER
    field, _, category = name.partition("=")
    return category_key(number_key(field), category) if category else number_key(field)


def teach(model, rng, count):
    for at in range(count):
        x, y = wordy(rng, 2 + at // 3)
        model.predict_one(x)
        model.learn_one(x, y)
        if at % 10 == 9:
            model.learn_many(pd.DataFrame([{f"c{rng.random()}": 1.0}] * 2), [y, y + 1])


@pytest.fixture
def alarm():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="only a compiled kernel runs to its end")
@pytest.mark.parametrize("monitored", [False, True])
def test_an_interrupt_leaves_each_weight_under_its_own_name(alarm, monitored):
    rng = random.Random(0)
    teach(Monitor(default_model()), rng, 12)
    began = time.perf_counter()
    teach(Monitor(default_model()), rng, 12)
    span, interrupted = time.perf_counter() - began, 0
    while interrupted < INTERRUPTS:
        perceptron = default_model()
        model = Monitor(perceptron) if monitored else perceptron
        try:
            alarm(rng.uniform(1e-6, span))
            teach(model, rng, 24)
            alarm(0)
        except KeyboardInterrupt:
            interrupted += 1
        teach(model, rng, 4)
        saved = perceptron.learner.saved()
        saved.check()
        assert saved.keys[1:].tolist() == list(map(key_of, saved.names[1:]))
        if monitored:
            model.watch.saved().check()


@pytest.mark.parametrize("wrap", [lambda model: model, Monitor])
def test_one_thread_predicts_while_another_learns(wrap):
    shared, alone, done, answers = wrap(default_model()), default_model(), threading.Event(), []

    def serve():
        rng = random.Random(1)
        while not done.is_set():
            answers.append(shared.predict_one(wordy(rng, 2)[0]))

    stream = [wordy(random.Random(at), 2 + at // 100) for at in range(600)]
    server = threading.Thread(target=serve, daemon=True)
    server.start()
    for x, y in stream:
        shared.learn_one(x, y)
        alone.learn_one(x, y)
    still_serving = server.is_alive()
    done.set()
    server.join()
    assert still_serving and set(answers) <= {None, *range(8)}
    assert (shared if isinstance(shared, Perceptron) else shared.model).weights == alone.weights


def test_a_batch_that_never_reached_its_end_still_names_its_features():
    model = default_model()
    model.learn_one({"a": 1.0}, False)
    features = Frame(pd.DataFrame({"b": [2.0]})).features
    BatchSteps(model.learner, features, np.zeros(1, int), [True]).advance(0, 1)
    model.learn_one({"c": 3.0}, False)
    assert model.weights.keys() >= {"a", "b", "c"}
