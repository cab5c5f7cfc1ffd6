"""Two ways through a batch, with the same results: compiled, or record by record."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, StreamlearnError
from streamlearn.learner.lesson import Lesson
from streamlearn.monitor.classifier import Monitor
from streamlearn.monitor.tally_kernel import Positions
from streamlearn.records.batch import NO_LABEL, Batch, Label, describe, position
from streamlearn.run.late_labels import Asked, LateLabels
from streamlearn.run.rivals import Rival
from streamlearn.stream import Predictions


@dataclass
class Classroom:
    monitor: Monitor
    rivals: Sequence[Rival]
    late_labels: LateLabels | None
    own_model: bool
    """Whether the model is the user's, which takes records as they came, text unsplit."""
    with_predictions: bool
    reject: Callable[[int, str], None]
    """Takes the offset of a record that cannot be taught, and the cause."""

    def begin(self, batch: Batch, horizon: float) -> "InBulk | OneByOne":
        if self.own_model or self.late_labels:
            return OneByOne(self, batch, horizon)
        return InBulk(self, batch)


class InBulk:
    def __init__(self, room: Classroom, batch: Batch) -> None:
        self._room, self._batch, self._taught = room, batch, 0
        self._positions = Positions(partition=batch.partition, offsets=batch.offsets)
        self._lesson = Lesson(
            room.monitor.model.learner,
            batch.features,
            batch.labels,
            batch.label_values,
            with_probabilities=room.with_predictions,
        )

    def advance(self, start: int, stop: int) -> None:
        batch, self._taught = self._batch, stop
        self._room.monitor.watch.teach(self._lesson, self._positions, start, stop)
        for rival in self._room.rivals:
            for row in range(start, stop):
                if batch.labels[row] != NO_LABEL:
                    rival.learn(*rival.predict(batch, row), batch.label_values[batch.labels[row]])

    def finish(self) -> Predictions | None:
        lesson = self._lesson
        lesson.finish()
        if not self._room.with_predictions:
            return None
        labels = list(self._room.monitor.watch.labels.values)
        lesson.outcomes.served[self._taught :] = NO_LABEL  # --strict may stop short of the end
        served, probabilities = lesson.outcomes.served, lesson.served_probabilities()
        if self._taught == len(served):
            return Predictions(self._batch, served, labels, probabilities)
        rows = np.arange(self._taught)
        return Predictions(self._batch, served[rows], labels, probabilities[rows], rows)


class OneByOne:
    def __init__(self, room: Classroom, batch: Batch, horizon: float) -> None:
        self._room, self._batch, self._horizon = room, batch, horizon
        self._rows: list[int] = []
        self._served: list[Label] = []
        self._probabilities: list[float] = []

    def advance(self, start: int, stop: int) -> None:
        batch = self._batch
        for row in range(start, stop):
            x = batch.record(row) if self._room.own_model else batch.record_as_learned(row)
            label = None if batch.labels[row] == NO_LABEL else batch.label_values[batch.labels[row]]
            try:
                self._take(row, x, label)
            except BadRecord as error:
                self._room.reject(int(batch.offsets[row]), str(error))
            except (StreamlearnError, OSError):
                raise
            except Exception as error:
                where = position(batch.partition, batch.offsets[row])
                raise StreamlearnError(
                    f"The model failed at {describe(where)} with {error!r}. Check that it takes "
                    "these fields and labels; --positive makes the labels True and False."
                ) from error

    def _take(self, row: int, x: dict[str, Any], label: Label) -> None:
        batch, late = self._batch, self._room.late_labels
        if late is None or batch.ids is None or batch.ids[row] is None:
            if late and not x:
                raise BadRecord("it has neither features nor an id; give each label its --id")
            asked = self._ask(row, x)
            if label is None:
                self._room.monitor.watch.tally.unlabelled += 1
            else:
                self._learn(asked, label)
            return
        if label is None and not x:
            raise BadRecord("it has an id, but neither features nor a label; check the names")
        name = _id_text(batch.ids[row])
        time = math.nan if batch.times is None else float(batch.times[row])
        for lesson in late.expire(min(time, self._horizon)):
            self._learn(*lesson)
        if label is None:
            lessons = late.offer_record(name, time, self._ask(row, x))
        elif not x or late.awaits_label(name):
            lessons = late.offer_label(name, time, label)
        else:
            late.note_if_too_late(name)
            lessons = iter([(self._ask(row, x), label)])
        for lesson in lessons:
            self._learn(*lesson)

    def _ask(self, row: int, x: dict[str, Any]) -> Asked:
        room, batch = self._room, self._batch
        served, probability = room.monitor.answer(x, with_probability=room.with_predictions)
        if isinstance(served, np.generic):
            served = served.item()
        rivals = [rival.predict(batch, row) for rival in room.rivals]
        if room.late_labels and not room.late_labels.answering:
            served, probability, rivals = None, math.nan, [(given, None) for given, _ in rivals]
        self._rows.append(row)
        self._served.append(served)
        self._probabilities.append(probability)
        return Asked(x, served, batch.partition, int(batch.offsets[row]), rivals)

    def _learn(self, asked: Asked, label: Label) -> None:
        room = self._room
        room.monitor.learn_served(asked.x, label, asked.served, asked.partition, asked.offset)
        if room.late_labels and label == room.late_labels.expired_label:
            room.late_labels.answering = True
        for rival, (x, answer) in zip(room.rivals, asked.rivals, strict=False):
            rival.learn(x, answer, label)

    def finish(self) -> Predictions | None:
        if not self._room.with_predictions:
            return None
        places = {label: at for at, label in enumerate(dict.fromkeys(self._served))}
        served = np.array([places[label] for label in self._served], np.int64)
        rows = np.array(self._rows, np.int64)
        return Predictions(self._batch, served, list(places), np.array(self._probabilities), rows)


def _id_text(name: object) -> str:
    """7, 7.0 and "7" are one id: a record and its label often come from different programs."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
