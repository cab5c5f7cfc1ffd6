"""Records that wait for their labels, and labels that wait for their records."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from streamlearn.checkpoint.run import SavedLateLabels
from streamlearn.monitor.served import Answer
from streamlearn.records.batch import Label
from streamlearn.records.values import Value
from streamlearn.run.options import DEFAULT_LATE_MAX
from streamlearn.run.waiting import Waiting
from streamlearn.stream import Json

log = logging.getLogger(__name__)

_SavedLabel = str | int | float | bool
_RECORDS = msgspec.json.Decoder(tuple[dict[str, Value], Answer, int, int, tuple[str, ...], float])

_LOSSES = {
    "no_room": "Records given up unlearned, for lack of room: %s so far. If their labels are "
    "still to come, raise --late-max.",
    "too_late": "Labels that came too late, after their records were given up: %s so far. "
    "Raise --late-max, or --late-age if it is given.",
    "no_record": "Labels given up with no record to match: %s so far. Their records came before "
    "this run, or were given up long ago, or have another --id.",
}


@dataclass
class Predicted:
    """A record that has been predicted."""

    x: dict[str, Any]
    served: Answer
    partition: int
    offset: int
    withheld: tuple[str, ...] = ()
    """As in its batch."""
    weight: float = 1.0
    compared: Sequence[tuple[Any, Answer]] = ()
    """What each `--compare` model was given and said. They start afresh, so this is not saved."""

    def packed(self) -> "_Packed":
        fields = self.x, self.served, self.partition, self.offset, self.withheld, self.weight
        # The copy drops the encoder's spare room.
        return _Packed(bytes(memoryview(msgspec.json.encode(fields))), self.compared or ())


class _Packed(NamedTuple):
    """A waiting record. As JSON text it takes a fraction of the memory, and is quick to save."""

    text: bytes
    compared: Sequence[tuple[Any, Answer]]

    def unpacked(self) -> Predicted:
        return Predicted(*_RECORDS.decode(self.text), self.compared)


Pairs = Iterator[tuple[Predicted, Label]]
"""Records to learn now, each with its label."""


class LateLabels:
    """Pairs records with labels by id. Time is the messages' own, never the clock's.

    Every record offered is paired, waiting or `expired`; every label is paired, waiting or one of
    the `unmatched_labels`. Records and labels wait apart, so neither takes the other's room.
    `most` and `age` are None unless the user stated them. A record is learned as `expired_label`
    only at `age`, or, without one, when `most` later ones are waiting.
    """

    def __init__(self, most: int | None, age: float | None, expired_label: Label) -> None:
        self._age, self.expired_label = age, expired_label
        self._records = Waiting[_Packed](most or DEFAULT_LATE_MAX)
        self._labels = Waiting[Label](most or DEFAULT_LATE_MAX)
        self.expired = self.unmatched_labels = self.too_late = 0
        self.answering = expired_label is None
        """False until the expired label is learned: till then the model has met only the others."""
        self._losses = dict.fromkeys(_LOSSES, 0)

    def saved(self) -> SavedLateLabels:
        records = self._records.saved(lambda record: msgspec.Raw(record.text))
        labels = self._labels.saved(_same)
        counts = self.expired, self.unmatched_labels, self.too_late
        return SavedLateLabels(records, labels, *counts, self.answering)

    def load(self, saved: SavedLateLabels) -> None:
        self._records.load(saved.records, msgspec.Raw, _checked)
        self._labels.load(saved.labels, _SavedLabel, _same)
        self.expired, self.unmatched_labels = saved.expired, saved.unmatched_labels
        self.too_late, self.answering = saved.too_late, self.answering or saved.answering

    def counts(self) -> Json:
        return {
            "waiting": len(self._records.entries) + len(self._labels.entries),
            "expired": self.expired,
            "unmatched_labels": self.unmatched_labels,
            "too_late": self.too_late,
        }

    def awaits_label(self, name: str) -> bool:
        return name in self._records.entries

    def offer_record(self, name: str, time: float, record: Predicted) -> Pairs:
        records = self._records
        label = self._labels.match(name)
        if label and self._close_in_time(time, label.time):
            yield record, label.item
            return
        if label:
            self._lose_label()
        if records.entries.pop(name, None):
            self.expired += 1  # as a rule sent twice, which says nothing of its label
        records.add(name, record.packed(), time)
        if (label or self._labels.missed(name)) and self.expired_label is not None:
            records.give_up(name)  # it had a label, so it must not get the expired one
            self.expired += 1
        while len(records.entries) > records.most:
            if self.expired_label is not None and self._age is None:
                yield from self._expire(records.give_up(records.oldest))
                continue
            # Under an expired label, dropping the oldest would leave only the others to learn.
            unlucky = records.least_promising() if self.expired_label is None else records.newest
            records.give_up(unlucky)
            self.expired += 1
            self._log("no_room")

    def offer_label(self, name: str, time: float, label: Label) -> Pairs:
        records, labels = self._records, self._labels
        if self.awaits_label(name) and not self._close_in_time(time, records.entries[name].time):
            yield from self._expire(records.give_up(name))
        if record := records.match(name):
            yield record.item.unpacked(), label
        elif self.note_if_too_late(name):
            self.unmatched_labels += 1
        else:
            if labels.entries.pop(name, None):
                self.unmatched_labels += 1
            labels.add(name, label, time)
            while len(labels.entries) > labels.most:
                labels.give_up(labels.least_promising())
                self._lose_label()

    def note_if_too_late(self, name: str) -> bool:
        """A label has come for this id. Tells whether its record is known to have been given up."""
        if too_late := self._records.missed(name):
            self.too_late += 1
            self._log("too_late")
        return too_late

    def expire(self, now: float) -> Pairs:
        if self._age is not None:
            for record in self._records.expire(now, self._age):
                yield from self._expire(record)
            for _ in self._labels.expire(now, self._age):
                self._lose_label()

    def _close_in_time(self, time: float, other: float) -> bool:
        """True also if either time is unknown."""
        return self._age is None or not abs(time - other) > self._age

    def _expire(self, record: _Packed) -> Pairs:
        self.expired += 1
        if self.expired_label is not None:
            yield record.unpacked(), self.expired_label

    def _lose_label(self) -> None:
        self.unmatched_labels += 1
        self._log("no_record")

    def _log(self, loss: str) -> None:
        """At this process's first such loss, its tenth, its hundredth, and so on."""
        count = self._losses[loss] = self._losses[loss] + 1
        if str(count).rstrip("0") == "1":
            log.warning(_LOSSES[loss], f"{count:,}")


def _checked(text: msgspec.Raw) -> _Packed:
    _RECORDS.decode(text)
    return _Packed(bytes(text), ())


def _same(label: Label) -> Label:
    return label
