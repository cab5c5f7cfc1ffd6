"""Keeps the recent sums of updates, and decides, by counts alone, when to look for a proof."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamlearn.checkpoint.monitor import SavedProver, SavedSums
from streamlearn.jit import grown
from streamlearn.monitor import gordan
from streamlearn.monitor.sums_kernel import (
    MAX_WIDTH,
    MOST_CELLS_A_SUM,
    OFFSET,
    PARTITION,
    RECORDS,
    SUM,
    Sums,
    SumsState,
)
from streamlearn.records.batch import Position, position

MAX_CELLS = 1 << 20
SHORTEST_LIFE = 100_000
SPARSE_TRIAL = 200
"""If each of this many sums has a feature of its own, collecting more is of no use for now."""


@dataclass
class Proof:
    witness: list[Position]
    period: int | None
    """Updates after which the weights are exactly what they were."""
    expires: int
    """The record count after which it no longer speaks of the recent stream."""


class Prover:
    """`sums` is replaced, never changed in parts, so that an interrupt cannot leave a false one."""

    def __init__(self, saved: SavedProver) -> None:
        self.enabled, self.width = saved.enabled, saved.width
        self.sums_are_steps = saved.sums_are_steps
        """Whether the weights move by exactly these sums, so that a period can be told."""
        self.clear(saved.resting_until)
        if saved.sums and self.collecting:
            self.sums = _restored(saved.sums)

    @classmethod
    def blank(cls, enabled: bool, sums_are_steps: bool) -> Self:
        options = {"enabled": enabled, "sums_are_steps": sums_are_steps}
        return cls(SavedProver(**options, width=0, resting_until=0, sums=None))

    def saved(self) -> SavedProver:
        return SavedProver(
            enabled=self.enabled,
            sums_are_steps=self.sums_are_steps,
            width=self.width,
            resting_until=self.resting_until,
            sums=_saved(self.sums) if self.collecting else None,
        )

    @property
    def collecting(self) -> bool:
        return bool(self.sums.state.collecting)

    @property
    def life(self) -> int:
        """Records after which a sum or a proof is too old. Wide proofs cost more to renew."""
        return max(SHORTEST_LIFE, 200 * min(self.width, MAX_WIDTH) ** 2)

    def clear(self, resting_until: int = 0) -> None:
        """Drop the sums, and collect none until this many records have been counted."""
        sums = _restored(_NO_SUMS)
        sums.state.collecting = self.enabled and not resting_until
        self.sums, self.resting_until = sums, resting_until

    def disable(self) -> None:
        self.enabled = False
        self.clear()

    def look(self, records: int, now: bool = False) -> Proof | None:
        """Look for a proof if that is due, or asked for `now`."""
        counts = self.sums.state
        if not counts.collecting:
            if self.resting_until and records >= self.resting_until:
                self.clear()
            return None
        if counts.count < counts.due and not now:
            return None
        # Looking at growing intervals keeps the cost small on data that has no proof.
        counts.due = counts.count + max(1, counts.count // 10, min(self.width, MAX_WIDTH) // 4)
        if proof := self._search(records):
            self.clear(resting_until=records + self.life // 4)
        return proof

    def thin(self) -> None:
        """Bound the sums between looks. Called by count, so that a resumed run drops the same."""
        counts = self.sums.state
        held = counts.count - counts.dropped
        if held > 2 * self._wanted or counts.size > MAX_CELLS:
            self._drop(held // 2)

    def make_room(self) -> None:
        sums, counts = self.sums, self.sums.state
        origins_fit = 2 * (counts.count - counts.dropped + 1) <= len(sums.origins)
        if not origins_fit or counts.size + MOST_CELLS_A_SUM > len(sums.cells):
            self._drop(0)

    def _search(self, records: int) -> Proof | None:
        held = _saved(self.sums)
        too_old = int(np.searchsorted(held.origins[:-1:2, RECORDS], records - self.life))
        self._drop(max(held.count - held.dropped - self._wanted, too_old))
        held = _saved(self.sums)
        if not len(held.cells):
            return None
        search = gordan.search(held.cells, held.amounts)
        self.width = search.width
        if search.width > 4 * MAX_WIDTH:  # only a coincidence would give a proof
            self.sums.state.due = 2 * held.count
            if not search.candidates and held.count >= SPARSE_TRIAL:
                self.clear(resting_until=records + SHORTEST_LIFE)
        if search.cancelling is None:
            return None
        rows = 2 * (search.cancelling - held.dropped)
        places = np.unique(held.origins[np.r_[rows, rows + 1]][:, [PARTITION, OFFSET]], axis=0)
        witness = [position(*place) for place in places.tolist()]
        exact = self.sums_are_steps and self.width <= MAX_WIDTH
        period = _period(held) if exact else None
        return Proof(witness=witness, period=period, expires=records + self.life)

    @property
    def _wanted(self) -> int:
        return max(64, 4 * (min(self.width, MAX_WIDTH) + 2))

    def _drop(self, count: int) -> None:
        held = _saved(self.sums)
        held.dropped += count
        first = int(np.searchsorted(held.cells[:, SUM], held.dropped))
        held.cells, held.amounts = held.cells[first:], held.amounts[first:]
        held.origins = held.origins[2 * count :]
        self.sums = _restored(held)


def _period(held: SavedSums) -> int | None:
    """The fewest successive updates, among those held, that add up to exactly nothing."""
    column = np.unique(held.cells[:, 1:], axis=0, return_inverse=True)[1]
    steps = np.zeros((held.count - held.dropped + 1, column.max() + 1))
    steps[held.cells[:, SUM] - held.dropped + 1, column] = held.amounts[:, 0]
    last_seen: dict[bytes, int] = {}
    periods = []
    for at, weights in enumerate(steps.cumsum(axis=0) + 0.0):
        if weights.tobytes() in last_seen:
            periods.append(2 * (at - last_seen[weights.tobytes()]))
        last_seen[weights.tobytes()] = at
    return min(periods, default=None)


def _saved(sums: Sums) -> SavedSums:
    counts = sums.state
    return SavedSums(
        **{name: getattr(counts, name) for name in _SAVED_COUNTS},
        cells=sums.cells[: counts.size],
        amounts=sums.amounts[: counts.size],
        origins=sums.origins[: 2 * (counts.count - counts.dropped) + (counts.pending_size > 0)],
        pending_keys=sums.pending_keys[: counts.pending_size],
        pending_values=sums.pending_values[: counts.pending_size],
    )


def _restored(saved: SavedSums) -> Sums:
    """A copy that is collecting, with room for more."""
    counts = {name: getattr(saved, name) for name in _SAVED_COUNTS}
    size, pending = len(saved.cells), len(saved.pending_keys)
    room = 2 * size + 2 * MOST_CELLS_A_SUM
    return Sums(
        SumsState(collecting=True, size=size, pending_size=pending, **counts),
        grown(saved.cells, room),
        grown(saved.amounts, room),
        grown(saved.origins, 2 * len(saved.origins) + 64),
        grown(saved.pending_keys, MAX_WIDTH + 1),
        grown(saved.pending_values, MAX_WIDTH + 1),
    )


_SAVED_COUNTS = ("count", "dropped", "due", "pending_label", "pending_rival")
_NO_SUMS = SavedSums(
    **dict.fromkeys(_SAVED_COUNTS, 0) | {"due": 1},
    cells=np.zeros((0, 3), np.int64),
    amounts=np.zeros((0, 3)),
    origins=np.zeros((0, 3), np.int64),
    pending_keys=np.zeros(0, np.int64),
    pending_values=np.zeros(0),
)
