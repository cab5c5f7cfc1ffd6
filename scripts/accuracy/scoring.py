"""One way to score every model: each record is predicted, and only then learned."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

LEAST_PROBABILITY = 1e-6
"""Our predictions have six decimals, so no model's log loss counts finer than that."""

Figures = dict[str, Any]
Results = dict[str, dict[str, Figures]]
"""By model, then by stream."""


class Answer(NamedTuple):
    truth: object
    prediction: object
    probabilities: dict
    score: float
    """The probability of the label 1."""


def score(answers: Iterable[Answer], rare: bool) -> Figures:
    """Having no answer is a mistake, and an even chance, as is a label not yet met.

    Of a `rare` stream, whose positive label is 1, the second half is also ranked.
    """
    right, loss, met, truths, scores = 0, 0.0, set(), [], []
    for truth, prediction, probabilities, positive in answers:
        right += prediction == truth
        likelihood = probabilities.get(truth, 0.0) if truth in met else 0.5
        loss -= math.log(max(likelihood, LEAST_PROBABILITY))
        met.add(truth)
        truths.append(truth == 1)
        scores.append(positive)
    count = len(truths)
    figures = {"records": count, "accuracy": right / count, "log_loss": loss / count}
    return figures | (_ranking(truths[count // 2 :], scores[count // 2 :]) if rare else {})


def _ranking(truths: list[bool], scores: list[float]) -> Figures:
    from sklearn.metrics import average_precision_score, roc_auc_score

    return {
        "roc_auc": float(roc_auc_score(truths, scores)),
        "average_precision": float(average_precision_score(truths, scores)),
        "score_to_rate": float(np.mean(scores) / np.mean(truths)),
    }
