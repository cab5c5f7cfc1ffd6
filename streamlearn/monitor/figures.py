"""A report's figures, from the tally. An undefined one is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamlearn.checkpoint.monitor import SavedTally
from streamlearn.monitor.tally_kernel import HITS, PREDICTED, SUPPORT, TESTED
from streamlearn.records.batch import NO_LABEL, Label


def figures(tally: SavedTally, labels: Sequence[Label]) -> dict[str, Any]:
    """As in river's metrics, a record for which the model had no answer is not scored."""
    truth, served, previous = tally.window[: tally.records].T
    right, answered = served == truth, served != NO_LABEL
    in_window = np.bincount(truth, minlength=1)
    scored = np.bincount(truth[answered], minlength=len(in_window))
    recalls = np.bincount(truth[right], minlength=len(in_window))[scored > 0] / scored[scored > 0]
    rolling, majority = _share(right.sum(), answered.sum()), _share(in_window.max(), len(truth))
    counts = tally.by_label[:, [SUPPORT, TESTED, PREDICTED, HITS]]
    return {
        "records": tally.records,
        "updates": tally.updates,
        "unlabelled": tally.unlabelled,
        "accuracy": _share(tally.by_label[:, HITS].sum(), tally.by_label[:, PREDICTED].sum()),
        "training_accuracy": _share(tally.repeat_hits, tally.repeats),
        "rolling_accuracy": rolling,
        "window": len(truth),
        "balanced_accuracy": _share(recalls.sum(), len(recalls)),
        "majority_accuracy": majority,
        "no_change_accuracy": _share((previous == truth).sum(), (previous != NO_LABEL).sum()),
        "majority_beaten": None if rolling is None or majority is None else rolling > majority,
        "labels": {
            label: {
                "support": support,
                "precision": _share(hits, predicted),
                "recall": _share(hits, tested),
            }
            for label, (support, tested, predicted, hits) in zip(
                labels, counts.tolist(), strict=False
            )
            if support
        },
    }


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
