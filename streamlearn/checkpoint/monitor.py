"""A saved monitor. `monitor/` says what the fields mean."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from streamlearn.checkpoint.learner import check_labels
from streamlearn.checkpoint.schema import (
    Amount,
    Array,
    Count,
    Position,
    Saved,
    require,
    require_floats,
    require_ints,
)

Place = Annotated[int, msgspec.Meta(ge=-1)]
_MOST_PENDING = 401
_LABEL_COUNTS, _SCORE_BINS, _SUSPECTS = 7, 1024, 20


class SavedTally(Saved):
    records: Count
    unlabelled: Count
    updates: Count
    changes: Count
    previous: Place
    window: Array
    by_label: Array
    last_update: Count
    last_failing: Count
    repeats: Count
    repeat_hits: Count
    scores: Array
    suspects: Array
    doubts: Array
    loss: Amount
    losses: Amount
    line_hits: Amount
    line_tests: Amount
    curves_hits: Amount
    curves_tests: Amount
    gain: float
    gain_variance: Amount
    least_doubt: Amount
    latest_errors: Count
    in_short_burst: Count
    in_long_burst: Count
    tick_errors: Count
    most_in_short_burst: Count
    most_in_long_burst: Count

    def check(self) -> None:
        labels = len(self.by_label)
        require_ints(self.by_label, (max(labels, 2), _LABEL_COUNTS), "the counts by label")
        require_floats(self.scores, (2, _SCORE_BINS), "the scores")
        require_ints(self.suspects, (_SUSPECTS, 2), "the suspects", -1)
        require_floats(self.doubts, (_SUSPECTS,), "the suspects")
        require_ints(
            self.window.astype(np.int64),
            (max(len(self.window), 1), 3),
            "the window",
            -1,
            max(labels - 1, 0),
        )
        require(
            (self.window[: self.records, 0] >= 0).all() and self.previous < labels, "the window"
        )


class SavedSums(Saved):
    count: Count
    dropped: Count
    due: Count
    cells: Array
    amounts: Array
    origins: Array
    pending_label: Count
    pending_rival: Count
    pending_keys: Array
    pending_values: Array

    def check(self) -> None:
        cells, pending = len(self.cells), len(self.pending_keys)
        require_ints(self.cells, (cells, 3), "the sums")
        require_ints(self.cells[:, 0], (cells,), "the sums", self.dropped, self.count - 1)
        require((np.diff(self.cells[:, 0]) >= 0).all() and pending <= _MOST_PENDING, "the sums")
        require_floats(self.amounts, (cells, 3), "the sums")
        updates = 2 * (self.count - self.dropped) + (pending > 0)
        require_ints(self.origins, (updates, 3), "the origins of the sums", -1)
        require_ints(self.pending_keys, (pending,), "the pending update")
        require_floats(self.pending_values, (pending,), "the pending update")


class SavedProver(Saved):
    enabled: bool
    sums_are_steps: bool
    width: Count
    resting_until: Count
    sums: SavedSums | None


class SavedProof(Saved):
    witness: list[Position]
    period: Count | None
    expires: Count


class SavedVerdict(Saved):
    state: Literal["learning", "converged", "cycling", "stalled"]
    proof: SavedProof | None
    by_pass: bool
    updates: Annotated[list[Count], msgspec.Meta(min_length=1)]
    changes: list[Count]
    began: Count
    marks: list[tuple[Count, Count]]
    stalled_rate: Amount
    span: Annotated[int, msgspec.Meta(ge=100)]
    cycling_since: Count
    pass_began: tuple[Count, Count]

    def check(self) -> None:
        require(len(self.updates) == len(self.changes), "the verdict")
        require((self.state == "cycling") == (self.proof is not None), "the verdict")


class SavedWatch(Saved):
    labels: list[Any]
    tally: SavedTally
    prover: SavedProver
    verdict: SavedVerdict
    drift: list[Count]
    passes: Count
    withheld: tuple[str, ...]

    def check(self) -> None:
        super().check()
        check_labels(self.labels)
        require(len(self.tally.by_label) <= max(len(self.labels), 2), "the counts by label")
