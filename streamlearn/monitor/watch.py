"""Joins the tally, the prover, the drift detector and the verdict, and turns them into events."""

import importlib
from collections import deque
from dataclasses import asdict
from typing import Any

import numpy as np

from streamlearn.jit import Kernel, compiled, grown
from streamlearn.learner.learner import Learner
from streamlearn.learner.lesson import Lesson
from streamlearn.learner.rule_kernel import step_rows
from streamlearn.monitor.drift import SHORTEST_BASELINE, DriftDetector
from streamlearn.monitor.figures import figures
from streamlearn.monitor.prover import Proof, Prover
from streamlearn.monitor.tally_kernel import (
    MISSES,
    TICK,
    Positions,
    Tally,
    count_one,
    count_rows,
)
from streamlearn.monitor.verdict import CONVERGED, CYCLING, STALLED, Verdict
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.dicts import DictDoor
from streamlearn.records.labels import Labels

KEPT_EVENTS = 1000
GRACE = 5000
"""Records in which a proof must be found again, after the error rate has fallen sharply."""


def warm_up() -> None:
    """Load now what would otherwise delay a live stream's first records, and its first proof."""
    compiled(step_rows)
    compiled(count_rows)
    importlib.import_module("scipy.optimize")


class Watch:
    """Everything that is known about a model's outcomes.

    `learner` is our perceptron, if the model is or ends in one. Outcomes are given as places
    in `labels`.
    """

    _count_one = Kernel(count_one)
    _count_rows = Kernel(count_rows)

    def __init__(
        self, window: int, labels: Labels, learner: Learner | None, prover: Prover
    ) -> None:
        self.labels, self.learner, self.prover = labels, learner, prover
        self.tally = Tally(
            previous=NO_LABEL,
            window=np.zeros((window, 3), np.int64),
            by_label=np.zeros((0, MISSES + 1)),
        )
        self.verdict = Verdict()
        self.detector = DriftDetector()
        self.passes = 0
        self.events: deque[dict[str, Any]] = deque(maxlen=KEPT_EVENTS)
        self._reviewed = self._label_room = 0

    def state(self) -> dict[str, Any]:
        return {
            "tally": Tally.restore(self.tally.fields()).fields(),
            "prover": self.prover.state(),
            "verdict": asdict(self.verdict),
            "drift": list(self.detector.history),
            "passes": self.passes,
        }

    def load(self, state: dict[str, Any]) -> None:
        self.tally, self.prover = Tally.restore(state["tally"]), Prover.restore(state["prover"])
        proof = state["verdict"]["proof"]
        self.verdict = Verdict(**state["verdict"] | {"proof": proof and Proof(**proof)})
        self.detector, self.passes = DriftDetector(state["drift"]), state["passes"]
        self._reviewed, self._label_room = self.tally.records, 0

    def __getstate__(self) -> tuple[Any, ...]:
        shared = self.learner is not None and self.labels is self.learner.labels
        return None if shared else self.labels, self.learner, self.state(), self.events

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        labels, learner, state, self.events = saved
        self.labels, self.learner = labels or learner.labels, learner
        self.load(state)

    def count(
        self,
        door: DictDoor,
        label: int,
        served: int,
        rival: int,
        partition: int,
        offset: int,
    ) -> None:
        """Count one record. The door holds it as the proof should see it.

        An offset below 0 stands for the record's number.
        """
        if len(self.labels.values) > self._label_room:
            self._make_label_room()
        sums = self.prover.sums
        if self._count_one(
            self.tally, sums, door.record, door.rows, label, served, rival, partition, offset
        ):
            self._review()

    def teach(self, lesson: Lesson, positions: Positions, start: int, stop: int) -> None:
        """Take the learner through these rows and count them, as if one at a time."""
        tally, record, rows, outcomes = self.tally, lesson.record, lesson.rows, lesson.outcomes
        while start < stop:
            # A review looks at the learner, which therefore must not run past the next tick.
            end = min(stop, start + TICK - tally.records % TICK)
            lesson.advance(start, end)
            if len(self.labels.values) > self._label_room:
                self._make_label_room()
            while start < end:
                sums = self.prover.sums
                start = self._count_rows(tally, sums, record, rows, outcomes, positions, start, end)
                self._review()

    def _make_label_room(self) -> None:
        self._label_room = max(len(self.labels.values), 2)
        self.tally.by_label = grown(self.tally.by_label, self._label_room)

    def _review(self, now: bool = False) -> None:
        tally, verdict, prover = self.tally, self.verdict, self.prover
        records, state = tally.records, verdict.state
        ticked = records % TICK == 0 and records != self._reviewed
        if ticked:
            self._reviewed = records
            self._detect_drift()
            verdict.tick(tally)
            if prover.sums.collecting:
                prover.thin()
        if prover.sums.collecting and self.learner and self.learner.model.hashing:
            prover.disable()
        # Once a drift can be told, a tick must rule one out: a change of concept contradicts too.
        may_prove = ticked or now or records - verdict.began < SHORTEST_BASELINE * TICK
        if may_prove and (proof := prover.look(records, now)):
            verdict.proved(proof, records)
        prover.make_room()
        if verdict.state != state:
            self._announce(state)

    def _detect_drift(self) -> None:
        tally = self.tally
        errors = tally.tick_errors, tally.most_in_short_burst, tally.most_in_long_burst
        tally.tick_errors = tally.most_in_short_burst = tally.most_in_long_burst = 0
        # Later passes over one file bring nothing new, however its errors rise and fall.
        if self.passes or not (shift := self.detector.update(*errors)):
            return
        if shift.after > shift.before:
            message = (
                f"The error rate rose from {shift.before:.1%} to {shift.after:.1%}, so the stream "
                "has changed: the model adapts by itself, but check what happened upstream."
            )
            self.events.append({"event": "drift", "records": tally.records, "message": message})
            self.verdict.restart(tally)
            self.prover.clear()
            if self.learner:
                self.learner.restart_margin_bound()
        elif proof := self.verdict.proof:
            proof.expires = min(proof.expires, tally.records + GRACE)
            self.prover.clear()

    def forget(self, field: str) -> None:
        """A field is left out from now on: drop its weights, and the sums that involve it."""
        if self.learner:
            self.learner.forget(field)
        if not self.prover.resting_until:
            self.prover.clear()

    def end_pass(self) -> None:
        self._review(now=self.verdict.state != CYCLING)
        state = self.verdict.state
        self.passes += 1
        self.verdict.end_pass(self.tally)
        if self.learner and self.verdict.state == CONVERGED:
            self.learner.serve_raw_weights()
        if self.verdict.state != state:
            self._announce(state)

    def _announce(self, previous: str) -> None:
        if previous == CYCLING and self.prover.resting_until:
            self.prover.clear()
        # Only `stalled` cites the bound. It comes on a tick, when learner and tally are level.
        stalled = self.verdict.state == STALLED
        bound = self._margin_bound() if stalled else None
        event = {"event": "state", "records": self.tally.records}
        cited = {"margin_bound": bound} if stalled else {}
        self.events.append(event | cited | self._finding(bound))

    def _margin_bound(self) -> float | None:
        return self.learner.margin_bound() if self.learner else None

    def _finding(self, margin_bound: float | None) -> dict[str, Any]:
        proof = self.verdict.proof
        return {
            "state": self.verdict.state,
            "message": self.verdict.sentence(margin_bound),
            "witness": proof and [dict(place) for place in proof.witness],
            "period": proof and proof.period,
        }

    def report(self) -> dict[str, Any]:
        bound = self._margin_bound()
        counted = figures(self.tally, self.labels.values)
        return counted | {"margin_bound": bound} | self._finding(bound)
