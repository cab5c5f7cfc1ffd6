"""A perceptron's labels and named weights, with the upkeep that its kernels leave to Python."""

import copy
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.errors import BadRecord, quoted
from streamlearn.jit import FloatTable, Ints, compiled
from streamlearn.learner import storage
from streamlearn.learner.calibration_kernel import ERRORS, INTERCEPT, LOSS
from streamlearn.learner.index_kernel import FIRST_BUCKET_KEY, LAST_BUCKET_KEY
from streamlearn.learner.model_kernel import (
    ADDED_ROWS,
    NEEDS_ROOM,
    TOO_LARGE,
    Model,
    Work,
    step_rows,
)
from streamlearn.learner.outcomes import NEW_LABEL, Outcomes
from streamlearn.learner.weights_kernel import RAW, lane_weights, vectors_for
from streamlearn.records.batch import NO_LABEL, Label
from streamlearn.records.dicts import DictRow
from streamlearn.records.hash_kernel import IS_NUMBER
from streamlearn.records.labels import Labels
from streamlearn.records.rows_kernel import Rows
from streamlearn.records.values import flatten

MAX_WEIGHTS = 4_000_000
"""Features times weight vectors, the curves' too: with many labels, hashing starts sooner."""

Namer = Callable[[Ints], Sequence[Hashable]]


def lowered(limit: int, buckets: int, labels: int, curves: bool) -> tuple[int, int]:
    """The rows and buckets that a model with so many labels has room for."""
    if labels > 2:
        limit = min(limit, MAX_WEIGHTS * 3 // 4 // (1 + curves) // labels)
    return limit, min(buckets, limit // 2 + 1)


class Learner:
    """Callers that may run in several threads hold `lock`.

    An interrupt leaves it whole: kernels cannot be interrupted, and Python prepares each change
    aside and then makes it in one assignment.
    """

    model: Model
    labels: Labels
    names: list[Hashable]
    """One for each row: the bias, the hidden units, then the features."""

    def __init__(self, saved: SavedLearner) -> None:
        self.lock = threading.RLock()
        self.row, self.outcome = DictRow(), Outcomes.blank(1)
        """The record that was read last, and what became of it."""
        # Single items are quicker to reach through memory views.
        self._label, self._served = self.outcome.labels.data, self.outcome.served.data
        self._weight: Any = self.outcome.weights.data
        self.label_weights: dict[Label, float] = {}
        """Sample weights by label, for batches. They are not saved."""
        self.threshold = 0.0
        self.array_width: int | None = None
        """The columns of the arrays that it has learned from. Not saved either."""
        self.load(saved)
        self._step_rows = step_rows
        self._batch_namer: Namer | None = None
        self.end_batch()

    @classmethod
    def blank(cls, **options: Any) -> Self:
        return cls(storage.blank(**options))

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            return type(self), (copy.deepcopy(self.saved()),)

    def saved(self) -> SavedLearner:
        """It shares this learner's arrays, so it holds only until the next record is learned."""
        if self._batch_namer:
            self.name_new_rows(self._batch_namer)
        return storage.saved(self.model, self.labels.values, self.names)

    def load(self, saved: SavedLearner) -> None:
        """Become a copy of this state."""
        model, names = storage.restored(saved), list(saved.names)
        model.state.threshold = self.threshold
        self.model, self.labels, self.names = model, Labels(saved.labels), names

    @property
    def feature_limit(self) -> int:
        return self.model.index.state.limit - 1 - self.model.state.hidden

    @property
    def serving(self) -> str:
        return "curves" if self.model.state.lead > 0 else "line"

    def serve_from(self, threshold: float) -> None:
        """From now on, answer the second of two labels from this probability up."""
        self.threshold = self.model.state.threshold = threshold

    @property
    def has_two_labels(self) -> bool:
        """But for strays, as of the last single record."""
        return len(self.labels.values) <= 2 or not math.isnan(self.outcome.scores[0])

    def predict(self, x: Mapping[Any, Any]) -> Label:
        """The served label for `x`, which `row` has read; None while that label is unknown."""
        self._label[0], work = NO_LABEL, self._work
        if work.model is not self.model or work.rows is not self.row.rows:
            work = self._bind(self.row.rows, self.outcome)
        if status := self._step_rows(work.addresses, 0, 1):
            self._step_again(status, x)
        place = self._served[0]
        return None if place == NO_LABEL else self.labels.values[place]

    def probabilities(self, x: Mapping[Any, Any]) -> dict[Label, float]:
        """`predict`, but giving each known label's probability."""
        self.predict(x)
        return self.last_probabilities()

    def last_probabilities(self) -> dict[Label, float]:
        if len(self.labels.places) < 2:
            return dict.fromkeys(self.labels.places, 1.0)
        return dict(zip(self.labels.values, self.model.probabilities.tolist(), strict=False))

    def learn(self, x: Mapping[Any, Any], y: Label, weight: float) -> None:
        """Learn `x`, which `row` has read, and fill `outcome`."""
        place, work = self.labels.find(y), self._work
        self._label[0], self._weight[0] = NEW_LABEL if place is None else place, weight
        if work.model is not self.model or work.rows is not self.row.rows:
            work = self._bind(self.row.rows, self.outcome)
        try:
            if status := self._step_rows(work.addresses, 0, 1):
                self._step_again(status, x, y)
        except BaseException:
            self.name_new_rows(self.row.names)
            raise

    def _step_again(self, status: int, x: Mapping[Any, Any], y: Label = None) -> None:
        if status == TOO_LARGE:
            flatten(x)
        rows, outcome = self.row.rows, self.outcome
        if status != ADDED_ROWS and self.advance(rows, outcome, 0, 1) is not None:
            self.learn_new_label(rows, outcome, 0, y)
        self.name_new_rows(self.row.names)

    def _bind(self, rows: Rows, outcomes: Outcomes) -> Work:
        # Not sooner, so that opening a model compiles nothing. A batch lets other threads read on.
        if rows is self.row.rows:
            self.end_batch()  # in case an interrupt came before its end
        self._step_rows = compiled(step_rows, nogil=rows is not self.row.rows)
        self._work = Work(self.model, rows, outcomes)
        return self._work

    def begin_batch(self, namer: Namer | None) -> None:
        """A batch that is only predicted brings no features, and so needs no namer."""
        self.end_batch()
        self._batch_namer = namer

    def end_batch(self) -> None:
        """Name the features that the batch brought, and let go of its rows."""
        if self._batch_namer:
            self.name_new_rows(self._batch_namer)
        self._batch_namer = None
        self._work = Work(self.model, replace(self.row.rows), self.outcome)

    def advance(self, rows: Rows, outcomes: Outcomes, start: int, stop: int) -> int | None:
        """Step through these rows, or up to one with a new label, whose number is returned.

        For a batch, this is called between `begin_batch` and `end_batch`.
        """
        while True:
            work = self._work
            if work.model is not self.model or work.rows is not rows:
                work = self._bind(rows, outcomes)
            status = self._step_rows(work.addresses, start, stop)
            if status <= ADDED_ROWS:
                return None
            start = outcomes.state.row
            if status == TOO_LARGE:
                raise BadRecord(f"row {start} holds a number that is too large")
            if status != NEEDS_ROOM:
                return start
            self.model = storage.with_room(self.model, rows.record.state.size)

    def learn_new_label(self, rows: Rows, outcomes: Outcomes, row: int, label: Label) -> None:
        """Learn the row at which `advance` stopped. Raises `BadRecord` if the label cannot fit."""
        # What counts is the prediction made before the label was known.
        answers = outcomes.served, outcomes.probabilities, outcomes.scores, outcomes.by_label
        before = [np.copy(column[row]) for column in answers]
        self.add_label(label)
        outcomes.labels[row] = self.labels.places[label]
        self.advance(rows, outcomes, row, row + 1)
        for column, value in zip(answers, before, strict=True):
            column[row] = value
        outcomes.likelihoods[row] = np.nan

    def add_label(self, label: Label) -> None:
        labels, model = self.labels.including(label), self.model
        count, index = max(len(labels.values), 2), model.index.state.but()
        most = MAX_WEIGHTS // (1 + model.state.curves)
        if count > 2:
            if index.size * count > 4 * most:
                raise BadRecord(
                    f"the label {quoted(label)} would take the model past {4 * most:,} "
                    "weights; start again with a lower feature limit, or with fewer labels"
                )
            if not index.hashing:
                sizes = index.limit, index.buckets
                index.limit, index.buckets = lowered(*sizes, count, bool(model.state.curves))
            model = storage.with_labels(
                replace(model, index=replace(model.index, state=index)), count
            )
        counts = model.state.but(vacant=labels.vacant, known=len(labels.values))
        self.model, self.labels = replace(model, state=counts), labels

    def name_new_rows(self, namer: Namer) -> None:
        first, model = len(self.names), self.model
        if len(keys := model.index.keys[first : model.index.state.size]):
            numbers = model.present_in[first : first + len(keys)]
            own = keys[(keys > LAST_BUCKET_KEY) & (numbers == 0)]
            given, names = iter(namer(own) if len(own) else ()), list[Hashable]()
            for key, number in zip(keys.tolist(), numbers.tolist(), strict=True):
                if key <= LAST_BUCKET_KEY:
                    names.append(f"hashed #{key - FIRST_BUCKET_KEY}")
                elif number:
                    name = self.names[number] if number < first else names[number - first]
                    names.append(f"{name} (present)")
                else:
                    names.append(next(given))
            self.names += names

    def forget(self, field: str) -> None:
        """Drop the weights of a field's categories."""
        self.load(storage.without_field(self.saved(), field))

    def weights(self, lane: int = RAW) -> FloatTable:
        """The raw weights or one of their averages: a row a feature, a column a vector."""
        line = self.model.line
        table = line.table[: len(self.names), : vectors_for(line.state.labels)]
        return lane_weights(table, line.lag, lane)

    def by_label(self, weights: FloatTable) -> dict[Label, list[float]]:
        if vectors_for(len(self.labels.values)) == 1:
            weights = np.hstack([0.0 - weights, weights])
        return {label: weights[:, at].tolist() for label, at in self.labels.places.items()}

    def by_name(self, column: list[float]) -> dict[Hashable, float]:
        """Without the intercept. Where features share a name, all but the first get a number."""
        named = dict(zip(self.names[1:], column[1:], strict=True))
        if len(named) < len(column) - 1:
            named, keys = {}, self.model.index.keys
            for row in sorted(range(1, len(column)), key=lambda row: ~keys[row] & IS_NUMBER):
                name, number = self.names[row], 1
                while name in named:
                    name = f"{self.names[row]} ({(number := number + 1)})"
                named[name] = column[row]
        return named

    def votes(self) -> dict[Label, dict[Hashable, float]]:
        """For each label, the served weights that speak for it."""
        served = self.by_label(self.weights(self.model.line.state.leader))
        return {label: self.by_name(column) for label, column in served.items()}

    def serve_raw_weights(self) -> None:
        """They have just fitted a whole pass, which an average that trails them may not."""
        line = self.model.line
        line.figures[[ERRORS, LOSS, INTERCEPT], RAW] = 0.0
        line.state.leader, self.model.state.lead = RAW, 0.0

    def margin_bound(self) -> float | None:
        """No line separates the records behind the recent updates by more than this."""
        if not (weight := self.model.state.moved_weight):
            return None
        return float(
            np.sqrt(np.square(self.model.moved[: self.model.index.state.size] / weight).sum())
        )

    def restart_margin_bound(self) -> None:
        self.model.moved[: self.model.index.state.size], self.model.state.moved_weight = 0.0, 0.0
