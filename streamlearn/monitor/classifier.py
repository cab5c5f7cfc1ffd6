"""The monitor as a river classifier that wraps another."""

import copy
import hashlib
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from river import base

from streamlearn.errors import BadRecord, WrongCall, quoted
from streamlearn.jit import Kernel
from streamlearn.learner.lesson import Lesson
from streamlearn.learner.perceptron import Perceptron, check_count
from streamlearn.limits import WINDOW
from streamlearn.monitor.anatomy import Anatomy, called_behind_a_moving_step
from streamlearn.monitor.prover import Prover
from streamlearn.monitor.served import NOT_SERVED, Served
from streamlearn.monitor.tally_kernel import Positions
from streamlearn.monitor.watch import Watch
from streamlearn.records.batch import NO_LABEL, NO_PARTITION
from streamlearn.records.dicts import DictDoor
from streamlearn.records.frames import Frame
from streamlearn.records.labels import Labels, sample_weight
from streamlearn.records.rows_kernel import fingerprint
from streamlearn.records.values import unusable_number

MAX_WINDOW = 10_000_000


class Monitor(base.Wrapper[Any], base.Classifier):
    """Scores a classifier test-then-train, and says whether it can settle.

    It scores the prediction that it served for a record, or a fresh one if it served none.

    Parameters
    ----------
    model
        Any river classifier, or a pipeline that ends in one.
    window
        How many records the rolling figures cover.

    Examples
    --------
    >>> model = Monitor(Perceptron())
    >>> for a, b in [(0, 0), (0, 1), (1, 0), (1, 1)] * 5:
    ...     model.learn_one({"a": a, "b": b}, a != b)
    >>> model.report()["state"]
    'cycling'
    """

    _fingerprint_of = Kernel(fingerprint)

    def __init__(self, model: Any, window: int = WINDOW) -> None:
        check_count("window", window, 1, MAX_WINDOW)
        if not isinstance(model, base.Estimator) or not isinstance(
            base.unwrap_estimator(model), base.Classifier
        ):
            raise WrongCall(f"{quoted(model)} is not a river classifier, nor a pipeline of one")
        self.model: Any = model
        self.window = window
        self._anatomy = anatomy = Anatomy(model)
        learner = anatomy.perceptron.learner if anatomy.perceptron else None
        self._direct = learner if model is anatomy.perceptron else None
        self._door, self._served = DictDoor(), Served()
        self._behind_moving_step: bool | None = None
        prover = Prover(
            anatomy.provable,
            sums_are_steps=self._direct is not None and not self._direct.model.standardize,
        )
        self.watch = Watch(
            window, learner.labels if learner and self._direct else Labels(), learner, prover
        )

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": Perceptron()}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        # river would copy each attribute apart, and so part the monitor from its model.
        if include_attributes and not new_params:
            return copy.deepcopy(self)
        return super().clone(new_params)

    def report(self) -> dict[str, Any]:
        """The figures and the verdict. A bad record raises here, so `rejected` is always 0."""
        return self.watch.report() | {"rejected": 0}

    def pop_events(self) -> list[dict[str, Any]]:
        """The `state` and `drift` events since the last call, the latest thousand at most."""
        events = list(self.watch.events)
        self.watch.events.clear()
        return events

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        if learner := self._direct:
            place = learner.predict(x)
            prediction = None if place == NO_LABEL else learner.labels.values[place]
            mark = self._fingerprint_of(learner.door.record)
        else:
            clean, mark = self._checked(x)
            prediction = self.model.predict_one(self._anatomy.own(clean), **kwargs)
        self._served.remember(x, mark, prediction)
        return prediction

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        (clean, mark), own = self._checked(x), self._anatomy.own
        probabilities: dict[Any, float] = self.model.predict_proba_one(own(clean), **kwargs)
        if self._anatomy.perceptron:  # its probabilities can tie where its scores do not
            prediction = self.model.predict_one(own(clean), **kwargs)
        else:
            prediction = max(probabilities, key=probabilities.__getitem__, default=None)
        self._served.remember(x, mark, prediction)
        return probabilities

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, **kwargs: Any) -> None:
        """Score a record and learn it. With the weight 0 it is only scored."""
        watch, learner = self.watch, self._direct
        if self._behind_moving_step is None:
            self._find_place()
        if w != 1.0:
            w, watch.prover.sums_are_steps = sample_weight(w), False
        if learner and w and not self._behind_moving_step:  # `_teach`, with less to look up
            fresh, door, places = learner.learn(x, y, w), learner.door, learner.labels.places
            served = self._served.recall(x, self._fingerprint_of(door.record))
            place = fresh if served is NOT_SERVED else places.get(served, NO_LABEL)
            watch.count(door, places[y], place, learner.work.rival, NO_PARTITION, -1)
            return
        new_label = watch.labels.find(y) is None
        clean, mark = self._checked(x)
        served = (
            self._recall_blindly() if self._behind_moving_step else self._served.recall(x, mark)
        )
        if served is NOT_SERVED:
            served = self.model.predict_one(self._anatomy.own(clean))
        if w or not new_label:
            self._teach(clean, y, w, kwargs, served, NO_PARTITION, -1)

    def learn_many(self, X: Any, y: Any, w: Any = None, **kwargs: Any) -> None:
        """Predict, score and learn a table's rows, one after another."""
        frame = Frame(X)
        frame.check_numbers()
        labels, label_values, weights = frame.labelled(y, w, self.watch.labels)
        if self._behind_moving_step is None:
            self._find_place()
        if self._direct is None or weights is not None:
            for row, x in enumerate(frame.records()):
                weight = 1.0 if weights is None else weights[row]
                self.learn_one(x, label_values[labels[row]], weight, **kwargs)
            return
        lesson = Lesson(self._direct, frame.features, labels, label_values)
        numbers = self.watch.tally.records + 1 + np.arange(len(labels))
        try:
            positions = Positions(partition=NO_PARTITION, offsets=numbers)
            self.watch.teach(lesson, positions, 0, len(labels))
        finally:
            lesson.finish()

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        """The model's own. These predictions are not remembered, and so never scored."""
        return self.model.predict_many(X, **kwargs)

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        return self.model.predict_proba_many(X, **kwargs)

    def answer(self, x: dict[Any, Any], with_probability: bool) -> tuple[Any, float]:
        """A prediction that the caller will remember, and its probability or NaN."""
        if learner := self._direct:
            if (place := learner.predict(x, with_probability)) == NO_LABEL:
                return None, math.nan
            probability = learner.work.probabilities[place] if with_probability else math.nan
            return learner.labels.values[place], float(probability)
        clean, own = self._checked(x)[0], self._anatomy.own
        prediction = self.model.predict_one(own(clean))
        if with_probability and prediction is not None:
            with suppress(NotImplementedError):
                probabilities = self.model.predict_proba_one(own(clean))
                return prediction, probabilities.get(prediction, math.nan)
        return prediction, math.nan

    def learn_served(self, x: Any, y: Any, served: Any, partition: int, offset: int) -> None:
        """`learn_one` for a caller that knows the record's position, and what `answer` said."""
        self.watch.labels.find(y)
        self._teach(self._checked(x)[0], y, 1.0, {}, served, partition, offset)

    def _teach(
        self, x: Any, y: Any, w: float, kwargs: dict[str, Any], served: Any, *position: int
    ) -> None:
        """Let any model learn a checked record, and count the outcome."""
        labels, learner, anatomy = self.watch.labels, self.watch.learner, self._anatomy
        if learner:
            learner.work.rival = NO_LABEL  # a filter in the pipeline may hold the record back
        if w:
            weight = {"w": w} if w != 1 and anatomy.weighs else {}
            self.model.learn_one(anatomy.own(x), y, **kwargs, **weight)
        label = labels.place(y)
        place = NO_LABEL if served is None else labels.place(served)
        if learner is None:
            rival = place if w and place != label else NO_LABEL
        elif (rival := learner.work.rival) != NO_LABEL:
            mistaken_for = learner.labels.values[rival]
            rival = 0 if mistaken_for is None else labels.place(mistaken_for)
            if self.watch.prover.sums.collecting and anatomy.fixed_maps:
                self._door.load(anatomy.mapped(x))
        self.watch.count(self._door, label, place, rival, *position)

    def _find_place(self) -> None:
        self._behind_moving_step = called_behind_a_moving_step()
        if self._behind_moving_step:
            self.watch.prover.disable()

    def _recall_blindly(self) -> Any:
        """Behind a scaler a record looks different each time, so only a lone one is known again."""
        served, lone = self._served.recall_latest()
        if not lone:
            warnings.warn(
                "Behind a step that learns, Monitor cannot match labels to earlier predictions, "
                "so it scores fresh ones, which flatter. Wrap the whole pipeline in it instead.",
                stacklevel=3,
            )
        return served if lone else NOT_SERVED

    def _checked(self, x: Any) -> tuple[Any, int]:
        """A record fit for the model, and its fingerprint.

        A pipeline that raises has already half updated its scaler, so checks come first.
        """
        door, anatomy = self._door, self._anatomy
        try:
            door.load(x)
        except BadRecord:
            if self._direct or (anatomy.scaled and not anatomy.fixed_maps):
                raise
            mark, plain = _fingerprint_of_anything(x), False
        else:
            mark = self._fingerprint_of(door.record)
            plain = bool(door.reader.plain) and door.record.size > len(x)
        return anatomy.fit_for_scaler(x) if anatomy.scaled and not plain else x, mark


def _fingerprint_of_anything(x: Any) -> int:
    """For records that only the user's own model understands: dates, documents."""
    if isinstance(x, dict):
        for field, value in x.items():
            if isinstance(value, float) and math.isinf(value):
                raise unusable_number(field, value) from None
        x = sorted(map(repr, x.items()))
    return int.from_bytes(hashlib.blake2b(repr(x).encode(), digest_size=8).digest())
