"""Notices a rise in the error rate, with river's ADWIN."""

import functools
import importlib.machinery
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import river

from streamlearn.monitor.tally_kernel import BLOCK, TICK

CONFIDENCE = 1e-5
HISTORY = 4000
"""Blocks that the detector may remember."""


@functools.cache
def _adwin() -> Any:
    # `import river.drift` also loads scipy.stats, for another detector: half a second a run.
    folder = Path(river.__file__).parent / "drift"
    spec = importlib.machinery.PathFinder.find_spec("adwin", [str(folder)])
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN


class DriftDetector:
    """ADWIN's state is private, so the state here is the history that rebuilds it."""

    def __init__(self, history: Sequence[int] = ()) -> None:
        self._rebuild(history)

    def _rebuild(self, history: Sequence[int]) -> None:
        self.history = list(history)
        self._detector = _adwin()(
            delta=CONFIDENCE, clock=TICK // BLOCK, min_window_length=1, grace_period=TICK // BLOCK
        )
        for errors in history:
            self._detector.update(errors)

    def update(self, block_errors: list[int]) -> tuple[float, float] | None:
        """Take a tick's blocks. If the error rate has risen, return it before and after."""
        detector, history = self._detector, self.history
        history += block_errors
        for errors in block_errors:
            detector.update(errors)
        if detector.drift_detected:
            recent = history[-len(block_errors) * 2 :]
            kept = int(detector.width)
            before, after = _rate(history[: -max(kept, 1)]), _rate(recent)
            self._rebuild(())
            if after > 1.5 * before + 0.05:
                return before, after
        elif len(history) >= HISTORY:
            self._rebuild(history[-HISTORY // 8 :])
        return None


def _rate(blocks: Sequence[int]) -> float:
    return sum(blocks) / (BLOCK * max(len(blocks), 1))
