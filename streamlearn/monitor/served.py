"""Remembers, by fingerprint, the predictions whose labels have not come yet."""

from collections import OrderedDict
from typing import Any

MAX_WAITING = 100_000
NOT_SERVED: Any = object()


class Served:
    """Equal records get their labels in the order of their predictions.

    But the very object that was just predicted gets that prediction, however often it was
    asked for: so predictions that are never followed by a label do not displace it.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[int, list[Any]] = OrderedDict()
        self._count = 0
        self._latest: tuple[object, int, Any] | None = None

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
        return self._take(fingerprint) if fingerprint in self._waiting else NOT_SERVED

    def _file(self, fingerprint: int, prediction: Any) -> None:
        self._waiting.setdefault(fingerprint, []).append(prediction)
        self._count += 1
        if self._count > MAX_WAITING:
            self._take(next(iter(self._waiting)))

    def _take(self, fingerprint: int) -> Any:
        predictions = self._waiting[fingerprint]
        if len(predictions) == 1:
            del self._waiting[fingerprint]
        self._count -= 1
        return predictions.pop(0)
