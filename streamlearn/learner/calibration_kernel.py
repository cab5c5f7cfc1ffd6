"""Probabilities from scores. Nothing here changes a prediction or a weight."""

import math

from streamlearn.jit import Floats, inner
from streamlearn.learner.weights_kernel import LANES, Weights

MEMORY = 0.995


@inner
def calibration_is_due(weights: Weights) -> bool:
    """One temperature needs few records, so after the first ones only a sample is used."""
    seen = weights.state.seen
    return seen < 2000 or seen % (7 if weights.state.average or seen < 20_000 else 61) == 0


@inner
def fill_probabilities(weights: Weights, best: int, probabilities: Floats) -> None:
    """The softmax of the leading lane's scores, in units of their usual margin."""
    counts = weights.state
    total = 0.0
    for label in range(counts.labels):
        probabilities[label] = math.exp(counts.temperature * _behind(weights, label, best))
        total += probabilities[label]
    for label in range(counts.labels):
        probabilities[label] /= total


@inner
def _behind(weights: Weights, label: int, best: int) -> float:
    """A gap to the best score, as 0 or less. Far gaps are compressed: outliers prove little."""
    lane = weights.state.leader
    usual = weights.margins[lane]
    gaps = (weights.scores[lane, best] - weights.scores[lane, label]) / usual if usual > 0 else 0.0
    return float(-gaps if gaps < 2 else -2 * math.sqrt(gaps - 1))


@inner
def calibrate(weights: Weights, best: int, truth: int, probabilities: Floats) -> None:
    """One Newton step on the temperature's recent log loss, from filled probabilities."""
    counts, scores = weights.state, weights.scores
    mean = square = 0.0
    for label in range(counts.labels):
        behind = _behind(weights, label, best)
        mean += probabilities[label] * behind
        square += probabilities[label] * behind * behind
    slope = _behind(weights, truth, best) - mean
    counts.curvature = MEMORY * counts.curvature + square - mean * mean
    step = min(max(slope / (counts.curvature + 1), -0.5), 0.5)
    counts.temperature = min(max(counts.temperature + step, 0.01), 30.0)

    share = max(2 / (counts.seen + 2), 0.02)
    for lane in range(LANES if counts.average else 1):
        first = second = -math.inf
        for label in range(counts.labels):
            second = max(second, min(first, scores[lane, label]))
            first = max(first, scores[lane, label])
        weights.margins[lane] += share * (first - second - weights.margins[lane])
