"""Takes a learner through a batch, one row at a time, in stretches of the caller's choosing."""

from collections.abc import Sequence

import numpy as np

from streamlearn.errors import BadRecord
from streamlearn.jit import Floats, Ints, Kernel
from streamlearn.learner.learner import Learner
from streamlearn.learner.rule_kernel import NEEDS_ROOM, UNUSABLE, step_rows
from streamlearn.learner.table_kernel import LAST_BUCKET_KEY, NEW_LABEL, Outcomes
from streamlearn.records.batch import NO_LABEL, Features, Label
from streamlearn.records.rows_kernel import Record, Rows


class Lesson:
    """A batch in progress. Without `labels`, its rows are only predicted."""

    _step_rows = Kernel(step_rows)

    def __init__(
        self,
        learner: Learner,
        features: Features,
        labels: Ints | None = None,
        label_values: Sequence[Label] = (),
        *,
        weights: Floats | None = None,
        with_probabilities: bool = False,
    ) -> None:
        count = len(features)
        self._learner, self._features, self._label_values = learner, features, label_values
        self.rows = Rows(
            width=len(features.column_keys),
            steady=not len(features.keys),
            column_keys=features.column_keys,
            columns=features.columns,
            starts=features.starts,
            keys=features.keys,
            values=features.values,
        )
        self.record = Record()
        most_entries = np.diff(features.starts).max(initial=0) if len(features.keys) else 0
        self.record.make_room(self.rows.width + int(most_entries))
        if weights is None and labels is not None and learner.label_weights:
            by_label = [learner.label_weights.get(label, 1.0) for label in label_values]
            weights = np.array([*by_label, 1.0])[labels]
        places = self._places()
        most_labels = learner.model.labels + np.count_nonzero(places == NEW_LABEL)
        self.outcomes = Outcomes(
            labels=np.full(count, NO_LABEL) if labels is None else labels,
            places=places,
            weights=np.zeros(0) if weights is None else weights,
            served=np.empty(count, np.int64),
            rivals=np.empty(count, np.int64),
            probabilities=np.zeros((count if with_probabilities else 0, most_labels)),
        )

    def _places(self) -> Ints:
        places = self._learner.labels.places
        return np.array([places.get(label, NEW_LABEL) for label in self._label_values], np.int64)

    def advance(self, start: int, stop: int) -> None:
        learner, outcomes = self._learner, self.outcomes
        while True:
            start = self._step_rows(
                learner.model, learner.work, self.record, self.rows, outcomes, start, stop
            )
            if start == stop:
                return
            if outcomes.served[start] == NEEDS_ROOM:
                learner.make_room(self.record.size)
            elif outcomes.served[start] == UNUSABLE:
                raise BadRecord(f"row {start} holds an unusable number")
            else:
                self._learn_new_label(start)
                start += 1

    def _learn_new_label(self, row: int) -> None:
        outcomes, this = self.outcomes, slice(row, row + 1)
        served, probability = outcomes.served[row], outcomes.probabilities[this].copy()
        self._learner.add_label(self._label_values[outcomes.labels[row]])
        outcomes.places = self._places()
        self.advance(row, row + 1)
        # What counts is the prediction made before the label was known.
        outcomes.served[row], outcomes.probabilities[this] = served, probability

    def served_probabilities(self) -> Floats:
        served = self.outcomes.served
        chosen = self.outcomes.probabilities[np.arange(len(served)), served]
        return np.where(served == NO_LABEL, np.nan, chosen)

    def finish(self) -> None:
        """Give the learner the names of the features that this batch brought it."""
        keys = self._learner.unnamed_keys()
        if len(keys):
            own = keys > LAST_BUCKET_KEY
            names = iter(self._features.names(keys[own]) if own.any() else ())
            self._learner.name_new_rows(
                [next(names) if is_own else None for is_own in own.tolist()]
            )
