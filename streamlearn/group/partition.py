"""One partition's learning in the worker that owns it."""

import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from msgspec import convert

from streamlearn.checkpoint.run import SavedPartition, SavedReport
from streamlearn.fields.labels import identity
from streamlearn.group.balance import balancing_weights
from streamlearn.group.mix import Mix, PartitionState, widened
from streamlearn.group.snapshot import Snapshot, judged_fields, pack
from streamlearn.learner.learner import Learner
from streamlearn.learner.mixing import adopted, steady_average
from streamlearn.records.batch import Label, Reject
from streamlearn.run.options import RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Json, Messages, Predictions, Sink

log = logging.getLogger(__name__)

ONE_SIDED_RECORDS = 1000


class Partition:
    """Goes on from a snapshot: its own, or the group's origin."""

    def __init__(
        self,
        number: int,
        offset: int,
        snapshot: Snapshot,
        run_options: RunOptions,
        sinks: Sequence[Sink],
    ) -> None:
        self.number, self.offset = number, offset
        self.last = snapshot.place.last
        """What tells the message before `offset` from one that has replaced it."""
        self.in_labels = snapshot.place.labels
        # Reports are about the whole group, so a partition's own are never due.
        quiet = replace(run_options, every=sys.maxsize)
        relays = [_Relay(sink, number) for sink in sinks]
        self.session = Session(snapshot.model_options, quiet, relays, snapshot.checkpoint)
        self.learner: Learner = self.session.monitor.model.learner
        self._known, self._clock = widened(snapshot.place.known, number + 2), snapshot.place.clock
        self._left_out = snapshot.state.left_out
        self._report: SavedReport | None = None
        self.one_sided = self._warned = False

    def take(self, *chunks: Messages) -> None:
        """Its own messages, and those of the labels topic's partition of the same number."""
        records = self.session.records
        balanced = len(self.learner.label_weights) > 1
        with steady_average(self.learner) if balanced else nullcontext():
            self.session.take(*chunks)
        if chunks[0].partition == self.number:
            self.offset = chunks[0].offsets[-1] + 1
        if self.session.records > records:
            self._known[self.number + 1] += self.session.records - records
            self._clock = int(self._known.sum())
        self._report = None

    def adopt(self, mix: Mix) -> None:
        if np.array_equal(self._known, widened(mix.known, len(self._known))):
            return
        labels = self.session.decoder.labels
        learner = adopted(self.learner.saved(), mix.learner, identity, labels.limit)
        self.learner.load(learner)
        for label in self.learner.labels.places:
            labels.adopt(label)
        self._known = widened(mix.known, len(self._known))
        # The weights no longer move by this partition's updates alone, so they have no period.
        self.session.watch.prover.sums_are_steps = False

    def balance(self, shares: dict[Label, float]) -> None:
        """Learn as if labels came in these shares."""
        weights = self.learner.label_weights = balancing_weights(self.state(), shares)
        self.one_sided = len(weights) == 1
        if self.one_sided and self.session.records >= ONE_SIDED_RECORDS and not self._warned:
            self._warned = True
            log.warning(
                "Partition %d holds a single label, so it learns slowly and its accuracy says "
                "nothing. If you can, key the records by something other than their label.",
                self.number,
            )

    def state(self) -> PartitionState:
        """It holds only until the next messages are taken."""
        self._report = self._report or convert(self.session.report(), SavedReport)
        learner, tally = self.learner.saved(), self.session.watch.saved_tally()
        return PartitionState(self._place(), learner, tally, self._report, self._left_out)

    def pack(self) -> bytes:
        self._left_out = judged_fields(self.session.decoder.state())
        return pack(self.session, self._place())

    def _place(self) -> SavedPartition:
        return SavedPartition(
            self.number, self.offset, self.last, self._known, self._clock, self.in_labels
        )


class _Relay(Sink):
    """Names the partition in each of its events."""

    def __init__(self, sink: Sink, partition: int) -> None:
        self._sink, self._partition = sink, partition
        self.wants_predictions = sink.wants_predictions

    def event(self, event: Json) -> None:
        message = f"Partition {self._partition}: {event['message']}"
        self._sink.event(event | {"partition": self._partition, "message": message})

    def predictions(self, predictions: Predictions) -> None:
        self._sink.predictions(predictions)

    def reject(self, reject: Reject) -> None:
        self._sink.reject(reject)

    def counted(self, counts: Mapping[str, int]) -> None:
        self._sink.counted(counts)
