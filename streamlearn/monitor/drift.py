"""Notices shifts in the error rate.

river's ADWIN finds those that last. But a perceptron can relearn a reversed concept within ten
mistakes, which is too brief for ADWIN, so a burst of errors that chance cannot explain counts too.
"""

import functools
import importlib.machinery
import importlib.util
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import river

from streamlearn.monitor.tally_kernel import LONG_BURST, SHORT_BURST, TICK

CONFIDENCE = 1e-5
SURPRISE = 15.0
HISTORY, BASELINE, SHORTEST_BASELINE = 1000, 20, 3
"""In ticks: what ADWIN may remember, and what a burst is compared with."""


@functools.cache
def _adwin() -> Any:
    # `import river.drift` also loads scipy.stats, for another detector: half a second a run.
    folder = Path(river.__file__).parent / "drift"
    spec = importlib.machinery.PathFinder.find_spec("adwin", [str(folder)])
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN


@dataclass(frozen=True)
class Shift:
    before: float
    after: float


class DriftDetector:
    """ADWIN's state is private, so the state here is the history that rebuilds it."""

    def __init__(self, history: Sequence[int] = ()) -> None:
        self._rebuild(history)

    def _rebuild(self, history: Sequence[int]) -> None:
        self.history, self._errors = list(history), sum(history)
        self._detector = _adwin()(delta=CONFIDENCE, clock=1, min_window_length=2, grace_period=4)
        for errors in history:
            self._detector.update(errors)

    def update(self, errors: int, in_short_burst: int, in_long_burst: int) -> Shift | None:
        """Take a tick's errors, and the most that it had in a burst of each length."""
        history, detector = self.history, self._detector
        if len(history) >= SHORTEST_BASELINE and (in_short_burst > 3 or in_long_burst > 6):
            usual = _rate(history[-BASELINE:])
            # Mistakes breed mistakes, so the odds allow for far more than the usual rate.
            allowed = min(2 * usual + 0.01, 5 * (self._errors + 1) / (TICK * len(history)))
            for count, length in (in_short_burst, SHORT_BURST), (in_long_burst, LONG_BURST):
                if _surprise(count, length, allowed) > SURPRISE:
                    self._rebuild(())
                    return Shift(usual, count / length)
        history.append(errors)
        self._errors += errors
        detector.update(errors)
        if detector.drift_detected:
            recent = _ticks_since_change(history)
            shift = Shift(_rate(history[:-recent]), _rate(history[-recent:]))
            rose = shift.after > 1.5 * shift.before + 0.03
            self._rebuild(() if rose else history[-recent:])
            return shift if rose or shift.before > 3 * shift.after + 0.03 else None
        if len(history) >= HISTORY:
            self._rebuild(history[-HISTORY // 8 :])
        return None


def _ticks_since_change(errors: Sequence[int]) -> int:
    """Where a step fits the history best. ADWIN says only that there is one."""
    recent = np.arange(1, len(errors))
    excess = np.cumsum(errors[:0:-1]) - recent * np.mean(errors)
    return int(recent[np.argmax(excess**2 / (recent * (len(errors) - recent)))])


def _rate(errors: Sequence[int]) -> float:
    return sum(errors) / (TICK * len(errors))


def _surprise(count: int, length: int, rate: float) -> float:
    """Minus the logarithm of Chernoff's bound on so many errors at this rate."""
    share = count / length
    if share <= rate:
        return 0.0
    rest = (length - count) * math.log((1 - share) / (1 - rate)) if share < 1 else 0.0
    return count * math.log(share / rate) + rest
