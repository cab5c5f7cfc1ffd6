"""Keeps the recent sums of updates, and decides, by counts alone, when to look for a proof."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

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


@dataclass
class Prover:
    enabled: bool
    sums_are_steps: bool
    """Whether the weights move by exactly these sums, so that a period can be told."""
    width: int = 0
    resting_until: int = 0
    sums: Sums = field(default_factory=Sums)

    def __post_init__(self) -> None:
        if not self.sums.due:
            self.clear()

    @property
    def life(self) -> int:
        """Records after which a sum or a proof is too old. Wide proofs cost more to renew."""
        return max(SHORTEST_LIFE, 200 * min(self.width, MAX_WIDTH) ** 2)

    def state(self) -> dict[str, Any]:
        sums = self.sums
        used = {
            "cells": sums.cells[: sums.size],
            "amounts": sums.amounts[: sums.size],
            "origins": sums.origins[: 2 * (sums.count - sums.dropped) + (sums.half_size > 0)],
            "half_keys": sums.half_keys[: sums.half_size],
            "half_values": sums.half_values[: sums.half_size],
        }
        return vars(self) | {"sums": Sums.restore(sums.fields() | used).fields()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Prover":
        fields: dict[str, Any] = state | {"sums": Sums.restore(state["sums"])}
        prover = cls(**fields)
        prover.make_room()
        return prover

    def clear(self, resting_until: int = 0) -> None:
        self.resting_until = resting_until
        self.sums = Sums(
            collecting=self.enabled and not resting_until,
            due=1,
            cells=np.zeros((0, 3)),
            amounts=np.zeros((0, 3)),
            origins=np.zeros((0, 3)),
        )
        self.make_room()

    def disable(self) -> None:
        self.enabled = False
        self.clear()

    def look(self, records: int, now: bool = False) -> Proof | None:
        """Look for a proof if that is due, or asked for `now`."""
        sums = self.sums
        if not sums.collecting:
            if self.resting_until and records >= self.resting_until:
                self.clear()
            return None
        if sums.count < sums.due and not now:
            return None
        # Looking at growing intervals keeps the cost small on data that has no proof.
        sums.due = sums.count + max(1, sums.count // 10, min(self.width, MAX_WIDTH) // 4)
        if proof := self._search(records):
            self.clear(resting_until=records + self.life // 4)
        return proof

    def thin(self) -> None:
        """Bound the sums between looks. Called by count, so that a resumed run drops the same."""
        held = self.sums.count - self.sums.dropped
        if held > 2 * self._wanted or self.sums.size > MAX_CELLS:
            self._drop(held // 2)

    def _search(self, records: int) -> Proof | None:
        sums = self.sums
        self._drop_old(records)
        if not sums.size:
            return None
        search = gordan.search(sums.cells[: sums.size], sums.amounts[: sums.size])
        self.width = search.width
        if search.width > 4 * MAX_WIDTH:  # only a coincidence would give a proof
            sums.due = 2 * sums.count
            if not search.candidates and sums.count >= SPARSE_TRIAL:
                self.clear(resting_until=records + SHORTEST_LIFE)
        if search.cancelling is None:
            return None
        rows = 2 * (search.cancelling - sums.dropped)
        places = np.unique(sums.origins[np.r_[rows, rows + 1]][:, [PARTITION, OFFSET]], axis=0)
        witness = [position(*place) for place in places.tolist()]
        return Proof(witness, self._period(), expires=records + self.life)

    def _period(self) -> int | None:
        """The fewest successive updates, among those kept, that add up to exactly nothing."""
        sums = self.sums
        if not self.sums_are_steps or self.width > MAX_WIDTH:
            return None
        cells, amounts = sums.cells[: sums.size], sums.amounts[: sums.size]
        column = np.unique(cells[:, 1:], axis=0, return_inverse=True)[1]
        steps = np.zeros((sums.count - sums.dropped + 1, column.max() + 1))
        steps[cells[:, SUM] - sums.dropped + 1, column] = amounts[:, 0]
        last_seen: dict[bytes, int] = {}
        periods = []
        for at, weights in enumerate(steps.cumsum(axis=0) + 0.0):
            if weights.tobytes() in last_seen:
                periods.append(2 * (at - last_seen[weights.tobytes()]))
            last_seen[weights.tobytes()] = at
        return min(periods, default=None)

    @property
    def _wanted(self) -> int:
        return max(64, 4 * (min(self.width, MAX_WIDTH) + 2))

    def _drop_old(self, records: int) -> None:
        sums = self.sums
        held = sums.count - sums.dropped
        began = sums.origins[: 2 * held : 2, RECORDS]
        self._drop(max(held - self._wanted, int(np.searchsorted(began, records - self.life))))

    def _drop(self, count: int) -> None:
        sums = self.sums
        sums.dropped += count
        first = int(np.searchsorted(sums.cells[: sums.size, SUM], sums.dropped))
        for table in (sums.cells, sums.amounts):
            table[: sums.size - first] = table[first : sums.size]
        sums.size -= first
        sums.origins[: len(sums.origins) - 2 * count] = sums.origins[2 * count :]

    def make_room(self) -> None:
        sums = self.sums
        if not sums.collecting:
            return
        held = sums.count - sums.dropped
        if sums.size + MOST_CELLS_A_SUM > len(sums.cells):
            room = 2 * sums.size + 2 * MOST_CELLS_A_SUM
            sums.cells, sums.amounts = grown(sums.cells, room), grown(sums.amounts, room)
        if 2 * (held + 1) > len(sums.origins):
            sums.origins = grown(sums.origins, 4 * held + 64)
        if len(sums.half_keys) <= MAX_WIDTH:
            sums.half_keys = grown(sums.half_keys, MAX_WIDTH + 1)
            sums.half_values = grown(sums.half_values, MAX_WIDTH + 1)
