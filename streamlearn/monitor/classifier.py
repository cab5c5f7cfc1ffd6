"""The monitor as a river classifier that wraps another."""

import copy
import hashlib
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import narwhals.stable.v2 as nw
from river import base

from streamlearn.errors import BadRecord, WrongCall, quoted
from streamlearn.learner.outcomes import Outcomes
from streamlearn.learner.perceptron import Perceptron, check_count
from streamlearn.learner.tables import learning_table
from streamlearn.limits import WINDOW
from streamlearn.monitor.pipelines import Steps
from streamlearn.monitor.placement import called_behind_a_moving_step
from streamlearn.monitor.prover import Prover
from streamlearn.monitor.served import NOT_SERVED, Answer, Served
from streamlearn.monitor.watch import Watch
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.dicts import DictRow
from streamlearn.records.frames import Frame, labelled
from streamlearn.records.labels import Labels, sample_weight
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

    def __init__(self, model: Any, window: int = WINDOW) -> None:
        check_count("window", window, 1, MAX_WINDOW)
        if not isinstance(model, base.Estimator) or not isinstance(
            base.unwrap_estimator(model), base.Classifier
        ):
            raise WrongCall(f"{quoted(model)} is not a river classifier, nor a pipeline of one")
        self.model: Any = model
        self.window = window
        self._steps = steps = Steps(model)
        learner = steps.perceptron.learner if steps.perceptron else None
        self._direct = learner if model is steps.perceptron else None
        """The learner, if the model is our perceptron with nothing round it."""
        self._served = Served()
        self._behind_moving_step: bool | None = None
        extras = "standardize", "curves", "balance", "margin"
        textbook = self._direct is not None and not any(getattr(model, name) for name in extras)
        prover = Prover.blank(steps.provable, sums_are_steps=textbook)
        self.watch = Watch(window, learner, prover, None if self._direct else Labels())
        self._make_scratch()

    def _make_scratch(self) -> None:
        learner = self._direct
        self._lock = learner.lock if learner else threading.RLock()
        self._row = learner.row if learner else DictRow()
        self._outcome = learner.outcome if learner else Outcomes.blank(1)

    def __getstate__(self) -> dict[str, Any]:
        scratch = "_lock", "_row", "_outcome"
        with self._lock:  # what is not copied here would be pickled while another thread learns
            return copy.deepcopy({k: v for k, v in vars(self).items() if k not in scratch})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_scratch()

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": Perceptron()}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """With attributes and new parameters, the model is kept and the figures start again."""
        if not include_attributes:
            return super().clone(new_params)
        # river would copy each attribute apart, and so part the monitor from its model.
        with self._lock:
            twin = copy.deepcopy(self)
        parameters = {"model": twin.model, "window": twin.window} | (new_params or {})
        if isinstance(parameters["model"], dict):
            parameters["model"] = twin.model.clone(parameters["model"], include_attributes=True)
        return type(self)(**parameters) if new_params else twin

    def report(self) -> dict[str, Any]:
        """The figures and the verdict. A bad record raises here, so `rejected` is always 0."""
        with self._lock:
            return self.watch.report() | {"rejected": 0}

    def save(self, path: str | os.PathLike[str]) -> None:
        """As `Perceptron.save`, with the figures and the verdict. The model must be that alone."""
        from streamlearn.persistence.library import save

        save(self, path)

    @property
    def weights(self) -> Any:
        return self.model.weights

    @property
    def intercept(self) -> Any:
        return self.model.intercept

    def explain_one(self, x: dict[Any, Any], *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return self.model.explain_one(x, *args, **kwargs)

    def debug_one(self, x: dict[Any, Any], *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return self.model.debug_one(x, *args, **kwargs)

    def pop_events(self) -> list[dict[str, Any]]:
        """The `state` and `drift` events since the last call, the latest thousand at most."""
        with self._lock:
            events = list(self.watch.events)
            self.watch.events.clear()
        return events

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        with self._lock:
            mark = self._read(x)
            answer = self._answer(x, kwargs, with_probabilities=False)
            self._served.remember(x, mark, answer, False)
        return answer[0]

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            mark = self._read(x)
            if self.watch.learner:  # its probabilities can tie where its scores do not
                answer = self._answer(x, kwargs, with_probabilities=True)
                probabilities = self.watch.learner.last_probabilities()
            else:
                probabilities = self._steps.guarded.predict_proba_one(self._steps.own(x), **kwargs)
                top = max(probabilities, key=probabilities.__getitem__, default=None)
                answer = top, list(probabilities.items())
            self._served.remember(x, mark, answer, True)
        return probabilities

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, **kwargs: Any) -> None:
        """Score a record and learn it. With the weight 0 it is only scored."""
        with self._lock:
            if self._behind_moving_step is None:
                self._find_place()
            known, mark = self.watch.labels.find(y) is not None, self._read(x)
            if w != 1.0:
                w = sample_weight(w)
            blind = self._behind_moving_step
            served = self._recall_blindly() if blind else self._served.recall(x, mark)
            if served is NOT_SERVED:
                served = self._answer(x, {}, with_probabilities=False)
            if w or known:
                self._learn(x, y, w, kwargs, served)

    def learn_many(self, X: Any, y: Any, w: Any = None, **kwargs: Any) -> None:
        """Predict, score and learn a table's rows, or a series of texts, one after another."""
        with self._lock:
            if self._behind_moving_step is None:
                self._find_place()
            if self._direct:
                with learning_table(self._direct, Frame(X), y, w) as steps:
                    self.watch.prover.sums_are_steps &= w is None
                    self.watch.follow(steps, 0, len(steps.outcomes.labels))
                return
            records = list(X) if nw.dependencies.is_into_series(X) else list(Frame(X).records())
            codes, labels, weights = labelled(len(records), y, w, self.watch.labels)
            for row, x in enumerate(records):
                self.learn_one(
                    x, labels[codes[row]], 1 if weights is None else weights[row], **kwargs
                )

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        """The model's own. These predictions are not remembered, and so never scored."""
        with self._lock:
            return self.model.predict_many(X, **kwargs)

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        with self._lock:
            return self.model.predict_proba_many(X, **kwargs)

    def answer(self, x: dict[Any, Any]) -> Answer:
        """For a caller that will remember it."""
        self._read(x)
        return self._answer(x, {}, with_probabilities=True)

    def learn_served(
        self, x: Any, y: Any, w: float, served: Answer, partition: int, offset: int
    ) -> None:
        """`learn_one` for a caller that knows the record's position, and what `answer` said.

        Without a label, the record is only counted.
        """
        self._outcome.partitions[0], self._outcome.offsets[0] = partition, offset
        if y is None:
            self._outcome.labels[0] = NO_LABEL
            self.watch.count(self._row.rows, self._outcome, 0, 1)
        elif self.watch.labels.find(y) is not None or w:
            self._read(x)
            self._learn(x, y, w, {}, served)

    def _read(self, x: Any) -> int:
        """Check a record, and give its fingerprint. The methods below need this first."""
        try:
            return self._row.fingerprint(x)
        except BadRecord:
            if self._direct:
                raise
            return _fingerprint_of_anything(x)

    def _answer(self, x: Any, kwargs: dict[str, Any], with_probabilities: bool) -> Answer:
        """Our perceptron's probabilities come free. Another model is asked only if wanted."""
        model, learner = self._steps.guarded, self.watch.learner
        if self._direct:
            label = self._direct.predict(x)
        else:
            label = model.predict_one(self._steps.own(x), **kwargs)
        if learner:  # a second label that is still to come has its share too
            labels = *learner.labels.values, None
            return label, list(zip(labels, learner.model.probabilities.tolist(), strict=False))
        if with_probabilities and label is not None:
            with suppress(NotImplementedError):
                return label, list(model.predict_proba_one(self._steps.own(x), **kwargs).items())
        return label, []

    def _learn(self, x: Any, y: Any, w: float, kwargs: dict[str, Any], served: Answer) -> None:
        self.watch.prover.sums_are_steps &= w == 1
        if self._direct:
            self._direct.learn(x, y, w)
        else:
            self._learn_through_river(x, y, w, kwargs, served[0])
        outcome, labels = self._outcome, self.watch.labels
        outcome.served[0] = labels.places.get(served[0], NO_LABEL)
        outcome.likelihoods[0], outcome.scores[0] = self.watch.likelihood_and_score(served, y)
        self.watch.count(self._row.rows, outcome, 0, 1)

    def _learn_through_river(
        self, x: Any, y: Any, w: float, kwargs: dict[str, Any], served: Any
    ) -> None:
        """Any model but our bare perceptron. The outcome and the row are filled as that would."""
        watch, steps, learner = self.watch, self._steps, self.watch.learner
        if learner:  # a filter in the pipeline may hold the record back
            learner.outcome.rivals[0], learner.outcome.errors[0] = NO_LABEL, -1
        if w:
            weight = {"w": w} if w != 1 and steps.takes_weights else {}
            steps.guarded.learn_one(steps.own(x), y, **kwargs, **weight)
        updated, rival = bool(w) and served is not None and served != y, served
        if learner:
            updated = (place := learner.outcome.rivals[0]) != NO_LABEL
            rival = learner.labels.values[place] if updated else None
            self._outcome.errors[0] = learner.outcome.errors[0]
            self._outcome.served_by[0] = learner.outcome.served_by[0]
            self._outcome.farthest[0] = learner.outcome.farthest[0]
            if updated and watch.prover.collecting:
                self._row.read(steps.mapped(x))
        for label in y, served, rival:
            if label is not None:
                watch.own_labels = watch.labels.including(label)
        self._outcome.labels[0] = watch.labels.places[y]
        self._outcome.rivals[0] = watch.labels.places.get(rival, 0) if updated else NO_LABEL

    def _find_place(self) -> None:
        behind_moving_step = called_behind_a_moving_step()
        if behind_moving_step:
            self.watch.prover.disable()
        self._behind_moving_step = behind_moving_step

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


def _fingerprint_of_anything(x: Any) -> int:
    """For records that only the user's own model understands: dates, documents."""
    if isinstance(x, dict):
        for field, value in x.items():
            if isinstance(value, float) and math.isinf(value):
                raise unusable_number(field, value) from None
        x = sorted(map(repr, x.items()))
    return int.from_bytes(hashlib.blake2b(repr(x).encode(), digest_size=8).digest())
