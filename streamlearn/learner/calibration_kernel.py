"""Probabilities from scores. Nothing here changes a prediction or a weight."""

import math

from streamlearn.jit import inner
from streamlearn.learner.table_kernel import SERVED_LANES, Weights, Workspace

MEMORY = 0.995


@inner
def until_calibration(model: Weights) -> int:
    """Records to go. One temperature needs few, so after the first ones only a sample is used."""
    if model.seen < 2000:
        return 0
    return -model.seen % 7 if model.average or model.seen < 20_000 else -model.seen % 61


@inner
def fill_probabilities(model: Weights, work: Workspace, best: int) -> None:
    """The softmax of the leading lane's scores, in units of their usual margin."""
    scores, probabilities, lane = work.scores, work.probabilities, model.leader
    total = 0.0
    for label in range(model.labels):
        behind = _behind(model, scores[lane, label] - scores[lane, best])
        probabilities[label] = math.exp(model.temperature * behind)
        total += probabilities[label]
    for label in range(model.labels):
        probabilities[label] /= total


@inner
def _behind(model: Weights, gap: float) -> float:
    """A gap to the best score, as 0 or less. Far gaps are compressed: outliers prove little."""
    usual = model.margins[model.leader]
    gaps = -gap / usual if usual > 0 else 0.0
    return float(-gaps if gaps < 2 else -2 * math.sqrt(gaps - 1))


@inner
def calibrate(model: Weights, work: Workspace, best: int, truth: int) -> None:
    """One Newton step on the temperature's recent log loss, from filled probabilities."""
    scores, lane = work.scores, model.leader
    mean = square = 0.0
    for label in range(model.labels):
        behind = _behind(model, scores[lane, label] - scores[lane, best])
        mean += work.probabilities[label] * behind
        square += work.probabilities[label] * behind * behind
    slope = _behind(model, scores[lane, truth] - scores[lane, best]) - mean
    model.curvature = MEMORY * model.curvature + square - mean * mean
    step = min(max(slope / (model.curvature + 1), -0.5), 0.5)
    model.temperature = min(max(model.temperature + step, 0.01), 30.0)

    share = max(2 / (model.seen + 2), 0.02)
    for lane in range(SERVED_LANES if model.average else 1):
        first = second = -math.inf
        for label in range(model.labels):
            second = max(second, min(first, scores[lane, label]))
            first = max(first, scores[lane, label])
        model.margins[lane] += share * (first - second - model.margins[lane])
