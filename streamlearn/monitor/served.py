"""Remembers, by fingerprint, the predictions whose labels have not come yet."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

MAX_WAITING = 100_000
NOT_SERVED: Any = object()
_CONVINCING = 20
"""This many labels in a row are taken to show which prediction a label is for."""
KEPT_PROBABILITIES = 32

Answer = tuple[Any, list[tuple[Any, float]]]
"""A label, or None; and each label's probability, as far as the model gave any."""


def brief(answer: Answer) -> Answer:
    """As it is kept while it waits for its label: of very many labels, only the likeliest."""
    if len(answer[1]) <= KEPT_PROBABILITIES:
        return answer
    return answer[0], heapq.nlargest(KEPT_PROBABILITIES, answer[1], itemgetter(1))


def likelihood_and_score(
    answer: Answer, truth: Any, labels: Sequence[Any], has_two: bool
) -> tuple[float, float]:
    """The probabilities of the true label, and of the second of two; NaN where not known."""
    probabilities, rest = dict(answer[1]), math.nan
    if len(probabilities) == KEPT_PROBABILITIES < len(labels):  # the others share what is left
        rest = max(1 - sum(probabilities.values()), 0) / (len(labels) - KEPT_PROBABILITIES)
    second = labels[1] if len(labels) > 1 else None
    score = probabilities.get(second, math.nan) if has_two else math.nan
    return probabilities.get(truth, rest), score


class Served:
    """Decides which prediction a label is for, when equal records have had several.

    The very object that was just predicted gets that prediction. Otherwise equal records get their
    labels in the order of their predictions, whatever the delay. But where many never get one, the
    oldest would be ever staler, so the newest serves instead. Two things show that, if labels
    do not come in the order of all predictions: each is for the record just predicted, or the
    memory has filled up.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[int, tuple[int, Answer]] = OrderedDict()
        """Fingerprints and predictions, by their numbers."""
        self._numbers: dict[int, list[int]] = {}
        self._filed = 0
        self._latest: tuple[object, int, Answer, bool] | None = None
        self._prompt = self._in_order = 0
        """How many labels in a row were for the newest prediction, and for the oldest."""
        self._overflowed = False

    def __getstate__(self) -> dict[str, Any]:
        latest = self._latest and (None, *self._latest[1:])  # no record is saved
        return vars(self) | {"_latest": latest}

    def remember(self, x: object, mark: int, prediction: Answer, as_probabilities: bool) -> None:
        latest = self._latest
        # Asking for a record's probabilities and for its label is one prediction.
        if latest and (latest[0] is not x or latest[1] != mark or latest[3] == as_probabilities):
            self._file(latest[1], latest[2])
        elif latest and not prediction[1]:
            prediction = prediction[0], latest[2][1]
        self._latest = x, mark, prediction, as_probabilities

    def recall(self, x: object, mark: int) -> Any:
        """Take the prediction served for a record, or `NOT_SERVED`."""
        if latest := self._latest:
            self._latest = None
            if latest[1] == mark and (latest[0] is x or not self._waiting):
                return latest[2]
            self._file(latest[1], latest[2])
        if not (numbers := self._numbers.get(mark)):
            return NOT_SERVED
        self._prompt = self._prompt + 1 if numbers[-1] == self._filed else 0
        self._in_order = self._in_order + 1 if numbers[0] == next(iter(self._waiting), 0) else 0
        many_unlabelled = self._prompt >= _CONVINCING or self._overflowed
        return self._take(mark, newest=many_unlabelled and self._in_order < _CONVINCING)

    def recall_latest(self) -> tuple[Any, bool]:
        """Take the last prediction, or `NOT_SERVED`, and tell if no other record awaits a label."""
        latest, self._latest = self._latest, None
        lone = len(self._waiting) == bool(latest and latest[1] in self._numbers)
        if lone:
            self._waiting, self._numbers = OrderedDict(), {}
        return latest[2] if latest else NOT_SERVED, lone

    def _file(self, mark: int, prediction: Answer) -> None:
        self._filed += 1
        self._waiting[self._filed] = mark, brief(prediction)
        self._numbers.setdefault(mark, []).append(self._filed)
        if len(self._waiting) > MAX_WAITING:
            self._overflowed = True
            number, (oldest, _) = self._waiting.popitem(last=False)
            if number in self._numbers.get(oldest, ()):
                self._take(oldest, newest=False)

    def _take(self, mark: int, newest: bool) -> Any:
        numbers = self._numbers[mark]
        number = numbers.pop(-1 if newest else 0)
        if not numbers:
            del self._numbers[mark]
        return self._waiting.pop(number, (mark, NOT_SERVED))[1]
