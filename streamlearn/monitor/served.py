"""Remembers, by fingerprint, the predictions whose labels have not come yet."""

from collections import OrderedDict
from typing import Any

MAX_WAITING = 100_000
NOT_SERVED: Any = object()


class Served:
    """Decides which prediction a label is for, when a record has had several.

    The very object that was just predicted gets that prediction, however often it was asked for.
    Otherwise equal records get their labels in the order of their predictions; unless it is plain
    that many never get one, when the oldest would be ever staler, and the newest serves instead.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[int, list[Any]] = OrderedDict()
        self._count = 0
        self._latest: tuple[object, int, Any] | None = None
        self._filed = self._claimed = 0
        """Since the first label came. Under any steady delay the two keep pace."""

    def __getstate__(self) -> dict[str, Any]:
        latest = self._latest and (None, *self._latest[1:])  # no record is saved
        return vars(self) | {"_latest": latest}

    def remember(self, x: object, fingerprint: int, prediction: Any) -> None:
        latest = self._latest
        if latest and (latest[0] is not x or latest[1] != fingerprint):
            self._file(*latest[1:])
        self._latest = x, fingerprint, prediction

    def recall(self, x: object, fingerprint: int) -> Any:
        """Take the prediction served for a record, or `NOT_SERVED`."""
        if latest := self._latest:
            self._latest = None
            if latest[0] is x and latest[1] == fingerprint:
                return latest[2]
            self._file(*latest[1:])
        if fingerprint not in self._waiting:
            return NOT_SERVED
        self._claimed += 1
        return self._take(fingerprint, -1 if self._filed > 1.05 * self._claimed + 100 else 0)

    def recall_latest(self) -> tuple[Any, bool]:
        """Take the last prediction, or `NOT_SERVED`, and tell if no other record awaits a label."""
        latest, self._latest = self._latest, None
        # One more for the same record is usual: its probabilities, and then its label.
        lone = self._count == bool(latest and latest[1] in self._waiting)
        if lone:
            self._waiting.clear()
            self._count = 0
        return latest[2] if latest else NOT_SERVED, lone

    def _file(self, fingerprint: int, prediction: Any) -> None:
        self._waiting.setdefault(fingerprint, []).append(prediction)
        self._count += 1
        self._filed += self._claimed > 0
        if self._count > MAX_WAITING:
            self._take(next(iter(self._waiting)), 0)

    def _take(self, fingerprint: int, which: int) -> Any:
        predictions = self._waiting[fingerprint]
        if len(predictions) == 1:
            del self._waiting[fingerprint]
        self._count -= 1
        return predictions.pop(which)
