"""Probabilities from scores, and which lane to serve. Nothing here changes a weight.

Each lane has a slope. Where one of two labels is rare, steps are balanced, so a score's sign is no
longer the answer: each lane then has an intercept too, and all horizons grow with the rarity.
`rarity` is 1 for a stream that is not lopsided.
"""

import math

from streamlearn.jit import Floats, inner
from streamlearn.learner.weights_kernel import LANES, Weights, best
from streamlearn.records.batch import NO_LABEL

# The rows of `figures`. MARGIN is the usual gap between the two best scores.
ERRORS, LOSS, MARGIN, SLOPE, INTERCEPT = range(5)
SLOPE_CURVATURE, MIXED_CURVATURE, INTERCEPT_CURVATURE = range(5, 8)
FIGURES = 8

MEMORY, ERROR_FADE = 0.995, 0.998
SAMPLED = 7
VERY_RARE = 4.0
"""From this rarity on, errors tell nothing, and the log loss decides what is served."""


@inner
def answer(weights: Weights, lane: int) -> int:
    """The likeliest label."""
    top, intercept = best(weights, lane, NO_LABEL), weights.figures[INTERCEPT, lane]
    if intercept != 0:
        other = best(weights, lane, 1)
        gap = _behind(weights, lane, 1, top) - _behind(weights, lane, other, top)
        return 1 if weights.figures[SLOPE, lane] * gap + intercept > 0 else other
    return top


@inner
def fill_probabilities(weights: Weights, lane: int, probabilities: Floats) -> None:
    """The softmax of a lane's scores, in units of their usual margin."""
    slope, top = weights.figures[SLOPE, lane], best(weights, lane, NO_LABEL)
    total = 0.0
    for label in range(weights.state.labels):
        exponent = slope * _behind(weights, lane, label, top)
        exponent += weights.figures[INTERCEPT, lane] if label == 1 else 0.0
        probabilities[label] = math.exp(exponent) if exponent else 1.0
        total += probabilities[label]
    for label in range(weights.state.labels):
        probabilities[label] /= total


@inner
def _behind(weights: Weights, lane: int, label: int, top: int) -> float:
    """A gap to the top score, as 0 or less. Far gaps are compressed: outliers prove little."""
    usual = weights.figures[MARGIN, lane]
    gaps = (weights.scores[lane, top] - weights.scores[lane, label]) / usual if usual > 0 else 0.0
    return float(-gaps if gaps < 2 else -2 * math.sqrt(gaps - 1))


@inner
def sample_share(weights: Weights, rarity: float, telling: bool) -> float:
    """How much a record counts for calibration. After the first ones, a sample is enough.

    In a lopsided stream, all `telling` records are in the sample.
    """
    seen = weights.state.seen
    if seen < 2000:
        return 1.0
    if telling and rarity > 1:
        return 1 / SAMPLED
    every = SAMPLED if weights.state.average or seen < 20_000 or rarity > 1 else 61
    return 1.0 * (seen % every == 0)


@inner
def pace_of(weights: Weights, rarity: float) -> float:
    """What to multiply rates of fading by. A young model changes fast, whatever its rarity."""
    return max(1 / rarity, min(4000 / (weights.state.seen + 1), 1))


@inner
def calibrate(weights: Weights, truth: int, share: float, rarity: float, scratch: Floats) -> float:
    """One Newton step on each lane's recent log loss. Returns the leader's loss before it."""
    figures, counts, leader_loss = weights.figures, weights.state, 0.0
    pace = share * pace_of(weights, rarity)
    memory = MEMORY if rarity == 1 else MEMORY**pace
    for lane in range(LANES if counts.average else 1):
        fill_probabilities(weights, lane, scratch)
        top = best(weights, lane, NO_LABEL)
        loss = -math.log(max(scratch[truth], 1e-15))
        leader_loss += loss * (lane == counts.leader)
        figures[LOSS, lane] = memory * figures[LOSS, lane] + share * loss
        mean = square = 0.0
        for label in range(counts.labels):
            behind = _behind(weights, lane, label, top)
            mean += scratch[label] * behind
            square += scratch[label] * behind * behind
        for_slope = share * (_behind(weights, lane, truth, top) - mean)
        by_slope = memory * figures[SLOPE_CURVATURE, lane] + share * square - share * mean * mean
        for_intercept = mixed = by_intercept = 0.0
        if rarity > 1:
            for_intercept = share * ((truth == 1) - scratch[1])
            mixed = share * scratch[1] * (_behind(weights, lane, 1, top) - mean)
            mixed += memory * figures[MIXED_CURVATURE, lane]
            by_intercept = memory * figures[INTERCEPT_CURVATURE, lane]
            by_intercept += share * (1 - scratch[1]) * scratch[1]
        figures[SLOPE_CURVATURE, lane], figures[MIXED_CURVATURE, lane] = by_slope, mixed
        figures[INTERCEPT_CURVATURE, lane] = by_intercept
        determinant = (by_slope + 1) * (by_intercept + 1) - mixed * mixed
        step = (for_slope * (by_intercept + 1) - for_intercept * mixed) / determinant
        figures[SLOPE, lane] = min(
            max(figures[SLOPE, lane] + min(max(step, -0.5), 0.5), 0.01), 30.0
        )
        step = (for_intercept * (by_slope + 1) - for_slope * mixed) / determinant
        intercept = figures[INTERCEPT, lane] + min(max(step, -0.5), 0.5)
        figures[INTERCEPT, lane] = min(max(intercept, -20.0), 20.0) if rarity > 1 else 0.0

        gap = weights.scores[lane, top] - weights.scores[lane, best(weights, lane, top)]
        moved = max(2 / (counts.seen + 2), min(0.02 * pace, 1.0))
        figures[MARGIN, lane] += moved * (gap - figures[MARGIN, lane])
    return leader_loss


@inner
def judge(weights: Weights, truth: int, importance: float, rarity: float) -> int:
    """Count each lane's error, and lead with the best. Returns 1 if the leader erred."""
    figures, counts = weights.figures, weights.state
    by, leader, erred = LOSS if rarity >= VERY_RARE else ERRORS, 0, 0
    for lane in range(LANES if counts.average else 1):
        wrong = int(answer(weights, lane) != truth)
        erred += wrong * (lane == counts.leader)
        # The floor keeps a long clean run from fading into slow subnormal numbers.
        figures[ERRORS, lane] = max(figures[ERRORS, lane] * ERROR_FADE, 1e-9) + importance * wrong
        if figures[by, lane] < figures[by, leader]:
            leader = lane
    counts.leader = leader
    return erred
