"""Takes a learner through a batch, one row at a time, in stretches of the caller's choosing."""

from collections.abc import Sequence

import numpy as np

from streamlearn.errors import BadRecord
from streamlearn.jit import Floats, Ints
from streamlearn.learner.learner import Learner
from streamlearn.learner.outcomes import NEW_LABEL, REFUSED, Outcomes
from streamlearn.records.batch import NO_LABEL, Features, Label
from streamlearn.records.rows_kernel import Rows


class BatchSteps:
    """A batch in progress. It must be finished, as leaving it as a context does.

    `codes` index `labels`, or are `NO_LABEL`. Without them, rows are only predicted.
    """

    def __init__(
        self,
        learner: Learner,
        features: Features,
        codes: Ints | None = None,
        labels: Sequence[Label] = (),
        weights: Floats | None = None,
        label_columns: int = 0,
    ) -> None:
        self._learner, self._labels = learner, labels
        learner.begin_batch(None if codes is None else features.names)
        self.rows, self.outcomes = Rows.of(features), Outcomes.blank(len(features), label_columns)
        self.refused: dict[int, BadRecord] = {}
        """The rows whose labels the model had no room for. They have changed nothing."""
        self._codes = self.outcomes.labels.copy() if codes is None else codes
        places = [learner.labels.places.get(label, NEW_LABEL) for label in labels]
        self.outcomes.labels[:] = np.array([*places, NO_LABEL])[self._codes]
        if weights is not None:
            self.outcomes.weights[:] = weights
        if learner.label_weights:
            by_label = [learner.label_weights.get(label, 1.0) for label in labels]
            self.outcomes.weights[:] *= np.array([*by_label, 1.0])[self._codes]

    def __enter__(self) -> "BatchSteps":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def finish(self) -> None:
        """Give the learner the names of the features that this batch brought it."""
        self._learner.end_batch()

    def advance(self, start: int, stop: int) -> None:
        learner, outcomes = self._learner, self.outcomes
        while (row := learner.advance(self.rows, outcomes, start, stop)) is not None:
            label, start = self._labels[self._codes[row]], row + 1
            if label in learner.labels.places:  # True has come along with False
                start = row
            else:
                try:
                    learner.learn_new_label(self.rows, outcomes, row, label)
                except BadRecord as error:
                    self.refused[row], outcomes.labels[row] = error, REFUSED
                    continue
            outcomes.labels[row:][self._codes[row:] == self._codes[row]] = learner.labels.places[
                label
            ]
