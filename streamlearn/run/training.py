"""Takes a model through a batch: compiled, or record by record where Python must see each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamlearn.errors import BadRecord, StreamlearnError
from streamlearn.learner.batches import BatchSteps
from streamlearn.learner.outcomes import REFUSED
from streamlearn.learner.reasons import Reason, reasons
from streamlearn.monitor.classifier import Monitor
from streamlearn.monitor.served import Answer, brief
from streamlearn.records.batch import (
    FIRST_LABELS_PARTITION,
    MAX_LABELS,
    NO_LABEL,
    Batch,
    Label,
    describe,
    position,
)
from streamlearn.records.values import plain
from streamlearn.run.compared import Compared
from streamlearn.run.late_labels import LateLabels, Predicted
from streamlearn.run.options import RunOptions
from streamlearn.run.scaling_notices import ScalingNotices
from streamlearn.stream import Predictions


@dataclass
class Training:
    monitor: Monitor
    compared: Sequence[Compared]
    late_labels: LateLabels | None
    own_model: bool
    """Whether the model is the user's, which takes records as they came, text unsplit."""
    run_options: RunOptions
    with_predictions: bool
    reject: Callable[[Batch, int, str], None]
    """Takes the row of a record that cannot be learned, and the cause."""
    scaling: ScalingNotices

    def begin(self, batch: Batch, horizon: float) -> "InBulk | OneByOne":
        self.monitor.watch.withhold(batch.withheld)
        if self.own_model or self.late_labels or self.run_options.explain:
            return OneByOne(self, batch, horizon)
        return InBulk(self, batch)


class InBulk:
    def __init__(self, training: Training, batch: Batch) -> None:
        self._training, self._batch, self._done = training, batch, 0
        learner = training.monitor.model.learner
        most_labels = max(len(learner.labels.values) + len(batch.label_values), 2)
        columns = min(most_labels, MAX_LABELS) if training.run_options.top else 0
        self._steps = BatchSteps(
            learner, batch.features, batch.labels, batch.label_values, batch.weights, columns
        )
        training.monitor.watch.prover.sums_are_steps &= batch.weights is None
        outcomes = self._steps.outcomes
        outcomes.partitions[:], outcomes.offsets[:] = batch.partitions, batch.offsets

    def advance(self, start: int, stop: int) -> None:
        batch, steps, self._done = self._batch, self._steps, stop
        self._training.monitor.watch.follow(steps, start, stop)
        for row in list(steps.refused):
            self._training.reject(batch, row, str(steps.refused.pop(row)))
        for other in self._training.compared:
            for row in range(start, stop):
                if steps.outcomes.labels[row] >= 0:
                    label, weight = batch.label_values[batch.labels[row]], _weight(batch, row)
                    other.learn(*other.predict(batch, row), label, weight)

    def finish(self) -> Predictions | None:
        training, outcomes = self._training, self._steps.outcomes
        self._steps.finish()
        training.scaling.tell(training.monitor.model.learner, outcomes)
        if not training.with_predictions:
            return None
        rows = np.flatnonzero(outcomes.labels[: self._done] != REFUSED)
        labels = training.monitor.watch.labels.values
        figures = outcomes.probabilities[rows], outcomes.scores[rows], outcomes.by_label[rows]
        served, top = outcomes.served[rows], training.run_options.top
        return Predictions(self._batch, rows, labels, served, *figures, top)


class _Given(NamedTuple):
    answer: Answer
    figures: tuple[float, float]
    """Its probability and its score."""
    reasons: list[Reason]


class OneByOne:
    def __init__(self, training: Training, batch: Batch, horizon: float) -> None:
        self._training, self._batch, self._horizon = training, batch, horizon
        self._given: dict[int, _Given] = {}
        """By row."""

    def advance(self, start: int, stop: int) -> None:
        batch, training = self._batch, self._training
        for row in range(start, stop):
            x = batch.record(row) if training.own_model else batch.record_as_learned(row)
            label = None if batch.labels[row] == NO_LABEL else batch.label_values[batch.labels[row]]
            try:
                self._take(row, x, label)
            except BadRecord as error:
                self._reject(row, str(error))
            except (StreamlearnError, OSError):
                raise
            except Exception as error:
                if training.own_model and training.monitor.watch.records:
                    self._reject(row, f"the model failed on it with {error!r}")
                    continue
                where = position(batch.partitions[row], batch.offsets[row])
                raise StreamlearnError(
                    f"The model failed at {describe(where)} with {error!r}. Check that it takes "
                    "these fields and labels; --positive makes the labels True and False."
                ) from error

    def _reject(self, row: int, cause: str) -> None:
        self._given.pop(row, None)  # a rejected record gets no prediction
        self._training.reject(self._batch, row, cause)

    def _take(self, row: int, x: dict[str, Any], label: Label) -> None:
        batch, late = self._batch, self._training.late_labels
        if batch.partitions[row] >= FIRST_LABELS_PARTITION:
            x = {}  # whatever else the message holds
        if late is None or batch.ids is None or batch.ids[row] is None:
            if late and not x:
                raise BadRecord("it has neither features nor an id; give each label its --id")
            self._learn(self._predict(row, x), label)
            return
        if label is None and not x:
            raise BadRecord("it has an id, but neither features nor a label; check the names")
        name = _id_text(batch.ids[row])
        time = math.nan if batch.times is None else float(batch.times[row])
        for pair in late.expire(min(time, self._horizon)):
            self._learn(*pair)
        if label is None:
            pairs = late.offer_record(name, time, self._predict(row, x))
        elif not x or late.awaits_label(name):
            pairs = late.offer_label(name, time, label)
        else:
            late.note_if_too_late(name)
            pairs = iter([(self._predict(row, x), label)])
        for pair in pairs:
            self._learn(*pair)

    def _predict(self, row: int, x: dict[str, Any]) -> Predicted:
        training, batch = self._training, self._batch
        label, probabilities = training.monitor.answer(x)
        labels, threshold = training.monitor.watch.labels.values, training.run_options.threshold
        if threshold and training.own_model and len(labels) == 2 and probabilities:
            label = labels[int(dict(probabilities).get(labels[1], 0.0) >= threshold)]
        answer = plain(label), [(plain(name), float(p)) for name, p in probabilities]
        others = [other.predict(batch, row) for other in training.compared]
        if training.late_labels and not training.late_labels.answering:
            answer, others = (None, []), [(given, (None, [])) for given, _ in others]
        most = training.run_options.explain * (answer[0] is not None)
        why = reasons(training.monitor.model.learner, most) if most else []
        self._given[row] = _Given(
            answer, training.monitor.watch.likelihood_and_score(answer, answer[0]), why
        )
        place, weight = (int(batch.partitions[row]), int(batch.offsets[row])), _weight(batch, row)
        kept = brief(answer) if training.late_labels else answer
        return Predicted(x, kept, *place, batch.withheld, weight, others)

    def _learn(self, record: Predicted, label: Label) -> None:
        training, withheld = self._training, self._batch.withheld
        monitor, late, weight = training.monitor, training.late_labels, record.weight
        if not training.own_model:
            weight *= monitor.model.learner.label_weights.get(label, 1.0)
        monitor.watch.withhold(withheld or record.withheld)  # it may have waited since then
        monitor.learn_served(
            record.x, label, weight, record.served, record.partition, record.offset
        )
        monitor.watch.withhold(withheld)
        if label is None:
            return
        if not training.own_model and monitor.model.learner.model.scaler.state.event:
            training.scaling.tell(monitor.model.learner, monitor.model.learner.outcome)
        if late and label == late.expired_label:
            late.answering = True
        for other, (x, answer) in zip(training.compared, record.compared, strict=False):
            other.learn(x, answer, label, record.weight)

    def finish(self) -> Predictions | None:
        training, given = self._training, self._given.values()
        if not training.with_predictions:
            return None
        answers = [one.answer for one in given]
        labels = training.monitor.watch.labels.values
        named = (name for label, pairs in answers for name in (label, *dict(pairs)))
        places = {label: at for at, label in enumerate(dict.fromkeys([*labels, *named, None]))}
        by_label = np.zeros((len(answers), len(places) if training.run_options.top else 0))
        for row, (_, pairs) in enumerate(answers if training.run_options.top else ()):
            by_label[row, [places[name] for name, _ in pairs]] = [p for _, p in pairs]
        served = np.array([NO_LABEL if a[0] is None else places[a[0]] for a in answers], np.int64)
        probabilities, scores = np.reshape([one.figures for one in given], (-1, 2)).T
        rows, top = np.fromiter(self._given, np.int64), training.run_options.top
        why = [one.reasons for one in given] if training.run_options.explain else None
        return Predictions(
            self._batch, rows, list(places), served, probabilities, scores, by_label, top, why
        )


def _weight(batch: Batch, row: int) -> float:
    return 1.0 if batch.weights is None else float(batch.weights[row])


def _id_text(name: object) -> str:
    """7, 7.0 and "7" are one id: a record and its label often come from different programs."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
