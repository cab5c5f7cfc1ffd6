"""Records that wait for their labels, and labels that wait for their records."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from streamlearn.records.batch import Label
from streamlearn.records.values import Value
from streamlearn.stream import Json

_SavedRecord = tuple[dict[str, Value], Any, int, int]
_Saved = list[tuple[str, float | None, _SavedRecord | None, Any]]


@dataclass
class Asked:
    """A record that has been predicted."""

    x: dict[str, Any]
    served: Label
    partition: int
    offset: int
    rivals: list[tuple[Any, Label]] = field(default_factory=list)
    """What each `--compare` model was given and said. They start afresh, so this is not saved."""

    def saved(self) -> _SavedRecord:
        return self.x, self.served, self.partition, self.offset


@dataclass
class _Waiting:
    time: float
    record: Asked | None
    label: Label


class LateLabels:
    """Pairs records with labels by id. Time is the messages' own, never the clock's."""

    def __init__(self, most: int, age: float, expired_label: Label, saved: Json | None) -> None:
        self._most, self._age, self._expired_label = most, age, expired_label
        self._waiting: OrderedDict[str, _Waiting] = OrderedDict()
        self.expired = self.unmatched_labels = 0
        if saved:
            self.expired, self.unmatched_labels = saved["expired"], saved["unmatched_labels"]
            waiting = msgspec.json.decode(saved["waiting"].data, type=_Saved)
            for name, time, record, label in waiting:
                asked = None if record is None else Asked(*record)
                self._waiting[name] = _Waiting(math.nan if time is None else time, asked, label)

    def state(self) -> Json:
        waiting = [
            (name, item.time, item.record and item.record.saved(), item.label)
            for name, item in self._waiting.items()
        ]
        # As bytes: the checkpoint's own encoder would take seconds over a full buffer.
        return self.counts() | {"waiting": np.frombuffer(msgspec.json.encode(waiting), np.uint8)}

    def counts(self) -> Json:
        return {
            "waiting": len(self._waiting),
            "expired": self.expired,
            "unmatched_labels": self.unmatched_labels,
        }

    def awaits_label(self, name: str) -> bool:
        return name in self._waiting and self._waiting[name].record is not None

    def offer(
        self, name: str, time: float, record: Asked | None, label: Label
    ) -> Iterator[tuple[Asked, Label]]:
        """Take a record or a label. Yields what can be learned as a result."""
        new = _Waiting(time, record, label)
        if old := self._waiting.pop(name, None):
            asked, answer = record or old.record, old.label if label is None else label
            if asked and answer is not None and not abs(time - old.time) > self._age:
                yield asked, answer
                return
            yield from self._give_up(old)
        self._waiting[name] = new
        while len(self._waiting) > self._most:
            yield from self._give_up(self._waiting.popitem(last=False)[1])

    def expire(self, now: float) -> Iterator[tuple[Asked, Label]]:
        skipped = False
        while self._waiting:
            name, oldest = next(iter(self._waiting.items()))
            if math.isnan(oldest.time) and math.isfinite(now):
                oldest.time = now  # it came without a time, and must not hold up the others
            if oldest.time - now > self._age and not skipped:
                self._waiting.move_to_end(name)  # nor must one from a clock that is far ahead
                skipped = True
            elif now - oldest.time > self._age:
                yield from self._give_up(self._waiting.pop(name))
            else:
                return

    def _give_up(self, item: _Waiting) -> Iterator[tuple[Asked, Label]]:
        if item.record is None:
            self.unmatched_labels += 1
            return
        self.expired += 1
        if self._expired_label is not None:
            yield item.record, self._expired_label
