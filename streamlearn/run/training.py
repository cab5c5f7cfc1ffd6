"""Takes a model through a batch: compiled, or record by record where Python must see each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, StreamlearnError
from streamlearn.learner.batches import BatchSteps
from streamlearn.learner.outcomes import REFUSED
from streamlearn.monitor.classifier import Monitor
from streamlearn.records.batch import NO_LABEL, Batch, Label, describe, position
from streamlearn.run.compared import Compared
from streamlearn.run.late_labels import LateLabels, Predicted
from streamlearn.stream import Predictions


@dataclass
class Training:
    monitor: Monitor
    compared: Sequence[Compared]
    late_labels: LateLabels | None
    own_model: bool
    """Whether the model is the user's, which takes records as they came, text unsplit."""
    with_predictions: bool
    reject: Callable[[Batch, int, str], None]
    """Takes the row of a record that cannot be learned, and the cause."""

    def begin(self, batch: Batch, horizon: float) -> "InBulk | OneByOne":
        self.monitor.watch.withhold(batch.withheld)
        if self.own_model or self.late_labels:
            return OneByOne(self, batch, horizon)
        return InBulk(self, batch)


class InBulk:
    def __init__(self, training: Training, batch: Batch) -> None:
        self._training, self._batch, self._done = training, batch, 0
        learner = training.monitor.model.learner
        self._steps = BatchSteps(learner, batch.features, batch.labels, batch.label_values)
        outcomes = self._steps.outcomes
        outcomes.partitions[:], outcomes.offsets[:] = batch.partitions, batch.offsets
        outcomes.state.with_probabilities = training.with_predictions

    def advance(self, start: int, stop: int) -> None:
        batch, steps, self._done = self._batch, self._steps, stop
        self._training.monitor.watch.follow(steps, start, stop)
        for row in list(steps.refused):
            self._training.reject(batch, row, str(steps.refused.pop(row)))
        for other in self._training.compared:
            for row in range(start, stop):
                if steps.outcomes.labels[row] >= 0:
                    other.learn(*other.predict(batch, row), batch.label_values[batch.labels[row]])

    def finish(self) -> Predictions | None:
        self._steps.finish()
        if not self._training.with_predictions:
            return None
        outcomes, labels = self._steps.outcomes, self._training.monitor.watch.labels.values
        rows = np.flatnonzero(outcomes.labels[: self._done] != REFUSED)
        served = outcomes.served[rows]
        probabilities = np.where(served == NO_LABEL, np.nan, outcomes.probabilities[rows])
        every = len(rows) == len(self._batch)
        return Predictions(self._batch, served, labels, probabilities, None if every else rows)


class OneByOne:
    def __init__(self, training: Training, batch: Batch, horizon: float) -> None:
        self._training, self._batch, self._horizon = training, batch, horizon
        self._rows: list[int] = []
        self._served: list[Label] = []
        self._probabilities: list[float] = []

    def advance(self, start: int, stop: int) -> None:
        batch, training = self._batch, self._training
        for row in range(start, stop):
            x = batch.record(row) if training.own_model else batch.record_as_learned(row)
            label = None if batch.labels[row] == NO_LABEL else batch.label_values[batch.labels[row]]
            try:
                self._take(row, x, label)
            except BadRecord as error:
                if self._rows[-1:] == [row]:  # a rejected record gets no prediction
                    del self._rows[-1], self._served[-1], self._probabilities[-1]
                training.reject(batch, row, str(error))
            except (StreamlearnError, OSError):
                raise
            except Exception as error:
                where = position(batch.partitions[row], batch.offsets[row])
                raise StreamlearnError(
                    f"The model failed at {describe(where)} with {error!r}. Check that it takes "
                    "these fields and labels; --positive makes the labels True and False."
                ) from error

    def _take(self, row: int, x: dict[str, Any], label: Label) -> None:
        batch, late = self._batch, self._training.late_labels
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
        served, probability = training.monitor.answer(x, training.with_predictions)
        if isinstance(served, np.generic):
            served = served.item()
        others = [other.predict(batch, row) for other in training.compared]
        if training.late_labels and not training.late_labels.answering:
            served, probability, others = None, math.nan, [(given, None) for given, _ in others]
        place = int(batch.partitions[row]), int(batch.offsets[row])
        self._rows.append(row)
        self._served.append(served)
        self._probabilities.append(probability)
        return Predicted(x, served, *place, batch.withheld, others)

    def _learn(self, record: Predicted, label: Label) -> None:
        training, withheld = self._training, self._batch.withheld
        monitor, late = training.monitor, training.late_labels
        monitor.watch.withhold(withheld or record.withheld)  # it may have waited since then
        monitor.learn_served(record.x, label, record.served, record.partition, record.offset)
        monitor.watch.withhold(withheld)
        if label is None:
            return
        if late and label == late.expired_label:
            late.answering = True
        for other, (x, answer) in zip(training.compared, record.compared, strict=False):
            other.learn(x, answer, label)

    def finish(self) -> Predictions | None:
        if not self._training.with_predictions:
            return None
        places = {label: at for at, label in enumerate(dict.fromkeys(self._served))}
        served = np.array([places[label] for label in self._served], np.int64)
        rows = np.array(self._rows, np.int64)
        return Predictions(self._batch, served, list(places), np.array(self._probabilities), rows)


def _id_text(name: object) -> str:
    """7, 7.0 and "7" are one id: a record and its label often come from different programs."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
