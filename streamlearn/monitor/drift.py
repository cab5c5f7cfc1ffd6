"""Notices shifts in the error rate.

One that lasts, sudden or creeping, shows as a recent stretch of ticks whose rate differs from
that of all before it, by Bernstein's bound as ADWIN uses it. But a perceptron can relearn a
reversed concept within ten mistakes, so a burst of errors that chance cannot explain counts too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from streamlearn.monitor.tally_kernel import LONG_BURST, SHORT_BURST, TICK

SURPRISE = 15.0
"""Minus the logarithm of the odds that pass for a shift."""
BASELINE, SHORTEST_BASELINE = 20, 3
"""In ticks: what a burst is compared with."""
OLDEST, NEWEST = 512, 256
"""The ticks kept of a long history. The oldest stay, or a slow creep would never show."""
_STRETCHES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)


@dataclass(frozen=True)
class Shift:
    before: float
    after: float


class DriftDetector:
    """`history` has the errors of each tick since the rate last shifted."""

    def __init__(self, history: Sequence[int] = ()) -> None:
        self._start(history)

    def _start(self, history: Sequence[int]) -> None:
        totals, squares = [0, *accumulate(history)], sum(errors**2 for errors in history)
        self.history, self._totals, self._squares = list(history), totals, squares

    def update(self, errors: int, in_short_burst: int, in_long_burst: int) -> Shift | None:
        """Take a tick's errors, and the most that it had in a burst of each length.

        Gives a rise by half plus 3 points, and a fall to a third.
        """
        ticks, totals = len(self._totals) - 1, self._totals
        if ticks >= SHORTEST_BASELINE and (in_short_burst > 3 or in_long_burst > 6):
            recent = min(BASELINE, ticks)
            usual = (totals[-1] - totals[-1 - recent]) / (TICK * recent)
            # Mistakes breed mistakes, so the odds allow for far more than the usual rate.
            allowed = min(2 * usual + 0.01, 5 * (totals[-1] + 1) / (TICK * ticks))
            for count, length in (in_short_burst, SHORT_BURST), (in_long_burst, LONG_BURST):
                if count > allowed * length and _surprise(count, length, allowed) > SURPRISE:
                    self._start(())
                    return Shift(usual, count / length)
        self.history += [errors]
        totals += [totals[-1] + errors]
        self._squares += errors**2
        if ticks >= OLDEST + 2 * NEWEST:
            self._start(self.history[:OLDEST] + self.history[-NEWEST:])
        return self._lasting_shift()

    def _lasting_shift(self) -> Shift | None:
        totals, ticks = self._totals, len(self._totals) - 1
        for recent in _STRETCHES:
            if recent > ticks - 2:
                break
            if recent > 4 and ticks % (recent // 4):  # a long stretch hardly changes in a tick
                continue
            before = totals[-1 - recent] / (TICK * (ticks - recent))
            after = (totals[-1] - totals[-1 - recent]) / (TICK * recent)
            rose = after > 1.5 * before + 0.03
            if (rose or after < before - 0.01) and abs(after - before) > self._chance(recent):
                self._start(() if rose else self.history[-recent:])
                return Shift(before, after) if rose or before > 3 * after + 0.03 else None
        return None

    def _chance(self, recent: int) -> float:
        """The most by which chance makes the rate of the recent ticks differ from the rest's."""
        ticks = len(self._totals) - 1
        variance = max(self._squares / ticks - (self._totals[-1] / ticks) ** 2, 0.0)
        reach = SURPRISE * (1 / (recent - 1) + 1 / (ticks - recent - 1))
        return (math.sqrt(2 * reach * variance) + 2 / 3 * reach) / TICK


def _surprise(count: int, length: int, rate: float) -> float:
    """Minus the logarithm of Chernoff's bound on so many errors, which are more than the rate's."""
    share = count / length
    rest = (length - count) * math.log((1 - share) / (1 - rate)) if share < 1 else 0.0
    return count * math.log(share / rate) + rest
