"""Joins the tally, the prover, the drift detector and the verdict, and turns them into events."""

import importlib
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import convert, to_builtins
from msgspec.structs import asdict

from streamlearn.checkpoint.monitor import SavedTally, SavedVerdict, SavedWatch
from streamlearn.jit import compiled, grown
from streamlearn.learner.batches import BatchSteps
from streamlearn.learner.learner import Learner
from streamlearn.learner.model_kernel import step_rows
from streamlearn.learner.outcomes import CURVES, Outcomes
from streamlearn.monitor.advice import cure, sentence
from streamlearn.monitor.drift import SHORTEST_BASELINE, DriftDetector
from streamlearn.monitor.figures import figures, suspects
from streamlearn.monitor.prover import Prover
from streamlearn.monitor.served import Answer, likelihood_and_score
from streamlearn.monitor.tally_kernel import (
    LABEL_COUNTS,
    SCORE_BINS,
    SUSPECTS,
    TICK,
    Counting,
    Tally,
    TallyState,
    count_rows,
)
from streamlearn.monitor.verdict import CONVERGED, CYCLING, LEARNING, STALLED, Verdict
from streamlearn.records.batch import NO_LABEL, Label
from streamlearn.records.labels import Labels
from streamlearn.records.rows_kernel import Rows

_ARRAYS = ("window", "by_label", "scores", "suspects", "doubts")
KEPT_EVENTS = 1000
GRACE = 5000
"""Records in which a proof must be found again, after the error rate has fallen sharply."""
LONG_RUN, LONG_STRIDE = 100_000, 10_000


def _stride(records: int) -> int:
    """At each multiple of this the learner is level with the tally. Between them it may run ahead.

    Each stop takes Python's lock from the thread that reads, so a long run makes few.
    """
    return TICK if records < LONG_RUN else LONG_STRIDE


def warm_up() -> None:
    """Load now what would otherwise delay a live stream's first records, and its first proof."""
    compiled(step_rows, nogil=True)
    compiled(count_rows)
    importlib.import_module("scipy.optimize")


class Watch:
    """Everything that is known about a model's outcomes, all of which come through `count`.

    `learner` is our perceptron, if the model is or ends in one. Outcomes are given as places in
    `labels`: the learner's own, unless `own_labels` are kept.
    """

    _bound: tuple[Counting | None, Callable[[int, int], int]] = None, max
    """The kernel, bound to what it was last called with."""

    def __init__(
        self, window: int, learner: Learner | None, prover: Prover, own_labels: Labels | None
    ) -> None:
        self.learner, self.prover, self.own_labels = learner, prover, own_labels
        self.tally = Tally(
            TallyState(previous=NO_LABEL),
            np.zeros((window, 3), np.int16),
            np.zeros((2, LABEL_COUNTS), np.int64),
            np.zeros((2, SCORE_BINS)),
            np.zeros((SUSPECTS, 2), np.int64),
            np.zeros(SUSPECTS),
        )
        self.verdict, self.detector = Verdict(), DriftDetector()
        self.passes = self._reviewed = 0
        self.withheld: tuple[str, ...] = ()
        self.left_out: tuple[str, ...] = ()
        """The fields that the records are read without for good, which a proof must mention."""
        self.events: deque[dict[str, Any]] = deque(maxlen=KEPT_EVENTS)

    @property
    def labels(self) -> Labels:
        return self.own_labels or self.learner.labels  # type: ignore[union-attr]

    @property
    def records(self) -> int:
        return self.tally.state.records

    def saved_tally(self) -> SavedTally:
        counts, tally = self.tally.state.fields(), self.tally
        del counts["repeating"], counts["served_by"]
        return SavedTally(**counts, **{name: getattr(tally, name) for name in _ARRAYS})

    def saved(self) -> SavedWatch:
        """It shares this watch's arrays, so it holds only until the next record is counted."""
        return SavedWatch(
            labels=self.labels.values,
            tally=self.saved_tally(),
            prover=self.prover.saved(),
            verdict=convert(self.verdict, SavedVerdict, from_attributes=True),
            drift=self.detector.history,
            passes=self.passes,
            withheld=self.withheld,
        )

    def load(self, saved: SavedWatch) -> None:
        counts = asdict(saved.tally)
        window, *arrays = (counts.pop(name).copy() for name in _ARRAYS)
        self.tally = Tally(TallyState(**counts), window.astype(np.int16), *arrays)
        self.verdict = convert(to_builtins(saved.verdict), Verdict)
        self.own_labels = self.own_labels and Labels(saved.labels)
        self.prover, self.detector = Prover(saved.prover), DriftDetector(saved.drift)
        self.passes, self.withheld, self._reviewed = saved.passes, saved.withheld, self.records

    def __getstate__(self) -> tuple[Any, ...]:
        return self.learner, self.own_labels, self.saved(), self.events

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        self.learner, self.own_labels, saved, self.events = pickled
        self.left_out = ()
        self.load(saved)

    def count(self, rows: Rows, outcomes: Outcomes, start: int, stop: int) -> None:
        """Count these outcomes. `rows` holds their records as a proof should see them."""
        if (labels := len(self.labels.values)) > len(self.tally.by_label):
            self.tally = replace(self.tally, by_label=grown(self.tally.by_label, labels))
        while start < stop:
            last, kernel = self._bound
            tally, sums = self.tally, self.prover.sums
            if not (last and last.rows is rows and last.tally is tally and last.sums is sums):
                counting = Counting(tally, sums, rows, outcomes)
                kernel = partial(compiled(count_rows), counting.addresses)
                self._bound = counting, kernel
            if (start := kernel(start, stop)) < 0:
                start = ~start
                self._review()

    def follow(self, steps: BatchSteps, start: int, stop: int) -> None:
        """Take the learner through these rows and count them, as if one at a time."""
        while start < stop:
            records, stride = self.records, _stride(self.records)
            ahead = min(stride - records % stride, self.verdict.next_mark - records)
            end = min(stop, start + max(ahead, 1))
            steps.advance(start, end)
            self.count(steps.rows, steps.outcomes, start, end)
            start = end
        self._bound = Watch._bound  # or the batch would stay in memory

    def withhold(self, fields: tuple[str, ...]) -> None:
        """The next records lack these fields, which may be used later and might separate them.

        So no proof is made or kept while there are any.
        """
        if fields != self.withheld:
            self.withheld, previous = fields, self.verdict.state
            self.prover.clear(resting_until=2**62 if fields else 0)
            if self.verdict.proof:
                self.verdict.state, self.verdict.proof = LEARNING, None
                self._announce(previous)

    def repeat(self, repeating: bool) -> None:
        """Say whether the next records have been learned before, in an earlier pass.

        The scaler then stands still: moving with a sorted file, it would give the labels away.
        """
        self.tally.state.repeating = repeating
        if self.learner:
            self.learner.model.scaler.state.frozen = repeating

    def begin_pass(self) -> None:
        counts = self.tally.state
        self.verdict.pass_began = counts.records, counts.updates
        counts.repeats = counts.repeat_hits = 0

    def end_pass(self) -> None:
        if self.learner:  # a resumed run may not have counted a record yet
            self.tally.state.served_by = int(self.learner.serving == "curves")
        self._review(now=self.verdict.state != CYCLING)
        previous = self.verdict.state
        self.passes += 1
        self.verdict.end_pass(self.tally)
        if self.learner and self.verdict.state == CONVERGED:
            self.learner.serve_raw_weights()
        if self.verdict.state != previous:
            self._announce(previous)

    def likelihood_and_score(self, answer: Answer, truth: Label) -> tuple[float, float]:
        labels, learner = self.labels.values, self.learner
        has_two = learner.has_two_labels if learner else len(labels) <= 2
        return likelihood_and_score(answer, truth, labels, has_two)

    def report(self) -> dict[str, Any]:
        tally, learner = self.saved_tally(), self.learner
        served = {"serving": learner and learner.serving, "suspects": suspects([tally])}
        finding = self.finding(served["serving"] == "curves")
        return figures(tally, self.labels.values) | served | finding

    def finding(self, serving_curves: bool) -> dict[str, Any]:
        """The verdict's fields of a report."""
        proof, learner = self.verdict.proof, self.learner
        left_out = (self.left_out if proof else self.withheld) if self.prover.enabled else ()
        bound, has_curves = None, bool(learner.model.state.curves) if learner else None
        # After a drift, the bound starts again only once the learner is level.
        if learner and self.verdict.began <= self.records - self.records % _stride(self.records):
            bound = learner.margin_bound()
        remedy = cure(self.saved_tally(), has_curves, serving_curves)
        return {
            "margin_bound": bound,
            "state": self.verdict.state,
            "message": sentence(self.verdict, bound, left_out, remedy),
            "witness": proof and [dict(place) for place in proof.witness],
            "period": proof and proof.period,
        }

    def _review(self, now: bool = False) -> None:
        verdict, prover = self.verdict, self.prover
        records, previous = self.records, verdict.state
        ticked = records % TICK == 0 and records != self._reviewed
        if ticked:
            self._reviewed = records
            self._detect_drift()
            verdict.tick(self.tally)
        stride = _stride(records - 1)
        learner = self.learner if stride == TICK or records % stride == 0 else None
        if learner and ticked and verdict.began > max(records - stride, 0):
            learner.restart_margin_bound()
        if prover.collecting:
            if learner and learner.model.index.state.hashing:
                prover.disable()
            if ticked:
                prover.thin()
            prover.make_room()
        # Once a drift can be told, a tick must rule one out: a change of concept contradicts too.
        may_prove = ticked or now or records - verdict.began < SHORTEST_BASELINE * TICK
        if may_prove and (proof := prover.look(records, now)):
            verdict.proved(proof, records)
        if verdict.state != previous:
            self._announce(previous)

    def _detect_drift(self) -> None:
        counts = self.tally.state
        errors = counts.tick_errors, counts.most_in_short_burst, counts.most_in_long_burst
        counts.tick_errors = counts.most_in_short_burst = counts.most_in_long_burst = 0
        # Later passes over one file bring nothing new, however its errors rise and fall.
        if counts.repeating or not (shift := self.detector.update(*errors)):
            return
        if shift.after > shift.before:
            message = (
                f"The error rate rose from {shift.before:.1%} to {shift.after:.1%}, so the stream "
                "has changed: the model adapts by itself, but check what happened upstream."
            )
            self.events.append({"event": "drift", "records": counts.records, "message": message})
            self.verdict.restart(self.tally)
            self.collect_anew()
        elif proof := self.verdict.proof:
            proof.expires = min(proof.expires, counts.records + GRACE)
            self.collect_anew()

    def collect_anew(self) -> None:
        """Drop the sums that a proof would be made from."""
        if not self.withheld:
            self.prover.clear()

    def _announce(self, previous: str) -> None:
        if previous == CYCLING and self.prover.resting_until:
            self.collect_anew()
        finding = self.finding(self.tally.state.served_by == CURVES)
        # Only `stalled` cites the bound. It comes at a mark, when learner and tally are level.
        if self.verdict.state != STALLED:
            del finding["margin_bound"]
        self.events.append({"event": "state", "records": self.records} | finding)
