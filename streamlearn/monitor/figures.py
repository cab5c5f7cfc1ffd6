"""A report's figures, from the tally. An undefined one is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamlearn.checkpoint.monitor import SavedTally
from streamlearn.jit import FloatTable
from streamlearn.monitor.tally_kernel import HITS, PREDICTED, SUPPORT, TESTED
from streamlearn.records.batch import NO_LABEL, Label, Position, position


def figures(tally: SavedTally, labels: Sequence[Label]) -> dict[str, Any]:
    """As in river's metrics, a record for which the model had no answer is not scored."""
    truth, served, previous = tally.window[: tally.records].T
    right, answered = served == truth, served != NO_LABEL
    in_window = np.bincount(truth, minlength=1)
    scored = np.bincount(truth[answered], minlength=len(in_window))
    recalls = np.bincount(truth[right], minlength=len(in_window))[scored > 0] / scored[scored > 0]
    rolling, majority = _share(right.sum(), answered.sum()), _share(in_window.max(), len(truth))
    counts = tally.by_label[:, [SUPPORT, TESTED, PREDICTED, HITS]]
    has_two = len(labels) == 2 or tally.scores.sum() > 0.9 * tally.losses  # but for strays
    roc_auc, average_precision = _ranking(tally.scores) if has_two else (None, None)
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
        "roc_auc": roc_auc,
        "average_precision": average_precision,
        "log_loss": _share(tally.loss, tally.losses),
        "line_accuracy": _share(tally.line_hits, tally.line_tests),
        "curves_accuracy": _share(tally.curves_hits, tally.curves_tests),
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


def suspects(tallies: Sequence[SavedTally]) -> list[Position]:
    """The records whose labels the model most firmly contradicted, the firmest first."""
    places = np.concatenate([tally.suspects for tally in tallies])
    doubts = np.concatenate([tally.doubts for tally in tallies])
    firmest = np.argsort(-doubts, kind="stable")[: len(tallies[0].doubts)]
    return [position(*places[at]) for at in firmest if doubts[at] > 0]


def _ranking(scores: FloatTable) -> tuple[float | None, float | None]:
    """ROC AUC and average precision. The scores within a bin count as ties."""
    negatives, positives = scores[:, scores.any(axis=0)][:, ::-1]
    if not (negatives.any() and positives.any()):
        return None, None
    found, wrong = positives.cumsum(), negatives.cumsum()
    pairs_in_order = negatives @ (found - positives / 2)
    precision = positives @ (found / (found + wrong))
    return _share(pairs_in_order, found[-1] * wrong[-1]), _share(precision, found[-1])


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
