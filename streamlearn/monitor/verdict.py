"""The rules that choose among learning, converged, cycling and stalled, and their sentences."""

from dataclasses import dataclass, field

import numpy as np

from streamlearn.monitor.prover import Proof
from streamlearn.monitor.tally_kernel import LAST_SEEN, MISSES, RECENT, SUPPORT, TICK, Tally

LEARNING, CONVERGED, CYCLING, STALLED = "learning", "converged", "cycling", "stalled"

SHORTEST_SPAN, SHORTEST_LULL, LONGEST_SPAN = 500, 3000, 20_000
CONVERGED_RATE, UNSETTLED_RATE = 0.01, 0.04
"""Updates a record, to become converged and to stop being so. The gap prevents flapping."""
LABEL_CHANGES = 16
"""A span must hold this many changes of label, and at most an eighth as many updates."""
STALLED_RATIO, RECOVERED_RATIO, STALLED_UPDATES = 0.8, 0.5, 100


@dataclass
class Verdict:
    state: str = LEARNING
    proof: Proof | None = None
    by_pass: bool = False
    """Whether only a whole pass without an update counts as converged."""
    updates: list[int] = field(default_factory=lambda: [0])
    changes: list[int] = field(default_factory=lambda: [0])
    """The tally's two counts at each recent tick."""
    began: int = 0
    """The record count at the last drift. Progress is judged each time the run since doubles."""
    marks: list[tuple[int, int]] = field(default_factory=list)
    stalled_rate: float = 0.0
    span: int = SHORTEST_SPAN
    """The fewest records that `converged` is judged on. It grows each time that proves hasty."""
    cycling_since: int = 0
    pass_began: tuple[int, int] = (0, 0)
    """The records and updates when this pass began."""

    @property
    def next_mark(self) -> int:
        """The record count at which progress is judged next."""
        since = self.marks[-1][0] - self.began if self.marks else 0
        return self.began + max(2 * since, 2 * TICK)

    def proved(self, proof: Proof, records: int) -> None:
        if self.state != CYCLING:
            self.cycling_since = records
        self.state, self.proof = CYCLING, proof

    def restart(self, tally: Tally) -> None:
        """The stream has changed: what came before no longer counts."""
        self.state, self.proof, self.began, self.marks = LEARNING, None, tally.state.records, []
        self.updates, self.changes = [tally.state.updates], [tally.state.changes]

    def tick(self, tally: Tally) -> None:
        updates, records = self.updates, tally.state.records
        updates += [tally.state.updates]
        self.changes += [tally.state.changes]
        if len(updates) > 2 * LONGEST_SPAN // TICK:
            del updates[: LONGEST_SPAN // TICK - 1], self.changes[: LONGEST_SPAN // TICK - 1]
        if records >= self.next_mark:
            self.marks = [*self.marks[-3:], (records, tally.state.updates)]
            self._judge_progress()

        if self.by_pass:
            return
        if self.proof and records > self.proof.expires:
            self.state, self.proof = LEARNING, None
        if self.state == CONVERGED:
            if (
                self._rate(2 * self.span) > UNSETTLED_RATE
                or tally.state.last_failing > records - TICK
            ):
                self.state, self.span = LEARNING, min(8 * self.span, LONGEST_SPAN)
        elif (self.proof is None or self._lulled(tally)) and self._settled(tally):
            self.state, self.proof = CONVERGED, None

    def end_pass(self, tally: Tally) -> None:
        clean = (
            tally.state.updates == self.pass_began[1] and (tally.by_label[:, SUPPORT] > 0).sum() > 1
        )
        if clean:
            self.state, self.proof = CONVERGED, None
        elif self.state == CONVERGED:
            self.state = LEARNING
        self.pass_began = tally.state.records, tally.state.updates

    def _rate(self, span: int) -> float:
        ticks = min(span // TICK, LONGEST_SPAN // TICK, len(self.updates) - 1)
        return (self.updates[-1] - self.updates[-1 - ticks]) / (ticks * TICK)

    def _lulled(self, tally: Tally) -> bool:
        """Rare contradictions leave long lulls, so a lull must far outlast the trouble."""
        needed = max(SHORTEST_LULL, 20 * (tally.state.last_update - self.cycling_since))
        return tally.state.records - tally.state.last_update >= min(needed, LONGEST_SPAN)

    def _settled(self, tally: Tally) -> bool:
        if self._rate(self.span) > CONVERGED_RATE:
            return False
        ticks = self.span // TICK
        while ticks < len(self.changes) and ticks <= LONGEST_SPAN // TICK:
            changes = self.changes[-1] - self.changes[-1 - ticks]
            if changes >= LABEL_CHANGES:
                # The majority baseline errs at least once for every two changes of label.
                few = min(CONVERGED_RATE * ticks * TICK, changes / 8)
                return self.updates[-1] - self.updates[-1 - ticks] <= few and _labels_right(tally)
            ticks += max(1, ticks // 4)
        return False

    def _judge_progress(self) -> None:
        if len(self.marks) < 4 or self.state in (CYCLING, CONVERGED):
            return
        # Two doublings apart: one alone often hides steady progress in noise.
        (records, updates), _, (later_records, later_updates) = np.diff(self.marks, axis=0).tolist()
        earlier, later = updates / records, later_updates / later_records
        if self.state == STALLED:
            if later < RECOVERED_RATIO * self.stalled_rate:
                self.state = LEARNING
        elif later_updates >= STALLED_UPDATES and later > STALLED_RATIO * earlier:
            self.state, self.stalled_rate = STALLED, later


def _labels_right(tally: Tally) -> bool:
    """Whether each recent label has been met often, and lately missed once at most."""
    counts = tally.by_label
    recent = counts[
        (counts[:, SUPPORT] > 0) & (counts[:, LAST_SEEN] > tally.state.records - LONGEST_SPAN)
    ]
    return bool((recent[:, SUPPORT] >= RECENT).all() and (recent[:, MISSES] <= 1).all())
