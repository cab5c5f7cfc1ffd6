"""How large a model may grow, given that its snapshot must fit one message."""

from dataclasses import dataclass

from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.errors import StreamlearnError
from streamlearn.learner.mixing import confined
from streamlearn.learner.storage import NUMBERS_A_ROW, NUMBERS_A_WEIGHT
from streamlearn.records.batch import MAX_LABELS
from streamlearn.run.options import Recipe

FEWEST_BYTES = 200_000
FEWEST_FEATURES = 100
"""Labels are limited so that there is room for this many."""
WINDOW_RECORD_BYTES = 6


@dataclass(frozen=True)
class Capacity:
    """Weights may not compress at all, so they are budgeted at their full size."""

    room: int
    """The bytes that a message can hold."""

    def rows(self, labels: int) -> int:
        vectors = labels if labels > 2 else 1
        return self._numbers // (NUMBERS_A_ROW + NUMBERS_A_WEIGHT * vectors)

    def labels(self, hidden: int) -> int:
        fitting = (self._numbers // (hidden + FEWEST_FEATURES) - NUMBERS_A_ROW) // NUMBERS_A_WEIGHT
        return min(max(fitting, 2), MAX_LABELS)

    def confined(self, learner: SavedLearner) -> SavedLearner:
        return confined(learner, self.rows(len(learner.labels)))

    def check(self, recipe: Recipe, labels: int, topic: str) -> None:
        if self.room < FEWEST_BYTES:
            what = "any model"
        elif recipe.window * WINDOW_RECORD_BYTES > self.room // 8:
            what = f"--window {recipe.window}"
        elif recipe.hidden + FEWEST_FEATURES > self.rows(2):
            what = f"--hidden {recipe.hidden}"
        elif labels > self.labels(recipe.hidden):
            what = f"a model with {labels:,} labels"
        else:
            return
        raise StreamlearnError(
            f"A message of topic {topic} holds {self.room:,} bytes, too few for a snapshot of "
            f"{what}. Raise that topic's max.message.bytes."
        )

    @property
    def _numbers(self) -> int:
        return self.room * 3 // 4 // 8
