"""The perceptron's rule, which the line and the curves both learn by, each from its own errors.

On a mistake, the inputs are added to the true label's weights and taken from its rival's. The
line does just that. The curves step less along inputs that have been in many mistakes; and with
many labels, they share the blame among all the rivals that scored high.
"""

import math

import numpy as np

from streamlearn.jit import Floats, inner
from streamlearn.learner.weights_kernel import NO_ROW, RAW, Weights, add, best
from streamlearn.records.batch import NO_LABEL

BLAME_SHARPNESS, LEAST_BLAME = 3.0, 0.01


@inner
def rival_of(weights: Weights, label: int, margin: float) -> int:
    """The label to move away from, or `NO_LABEL` if the raw weights are right by the margin."""
    rival, counts = best(weights, RAW, label), weights.state
    gap = weights.scores[RAW, label] - weights.scores[RAW, rival]
    wrong = gap < 0 or (gap == 0 and rival < label)
    narrow = gap < margin * counts.usual_gap
    counts.usual_gap += max(2 / (counts.seen + 2), 0.02) * (abs(gap) - counts.usual_gap)
    return rival if wrong or narrow else NO_LABEL


@inner
def update(weights: Weights, label: int, step: float, blame: Floats) -> None:
    """Move the label's weights towards the inputs, and each other's away by its share of blame."""
    for other in range(weights.state.labels):
        if other == label or blame[other]:
            add(weights, other, step if other == label else -step * blame[other])
    weights.state.updates += 1


@inner
def share_blame(weights: Weights, label: int, rival: int, spread: bool, blame: Floats) -> None:
    """All to the rival; or, if `spread`, by the softmax of the wrong labels' scores."""
    scores, usual, total = weights.scores, weights.state.usual_gap, 0.0
    for other in range(weights.state.labels):
        blame[other] = other == rival
        if spread and usual > 0 and other != label and other != rival:
            share = math.exp(BLAME_SHARPNESS * (scores[RAW, other] - scores[RAW, rival]) / usual)
            blame[other] = share if share > LEAST_BLAME else 0.0
        total += blame[other]
    for other in range(weights.state.labels):
        blame[other] /= total


@inner
def adapt_step(weights: Weights, label: int, rival: int, step: float, squares: Floats) -> float:
    """Shrink each input by its sum of squares over past updates. Returns the step, adapted.

    With two labels, a step of 1 becomes one that just mends the score. With more, it is shorter
    for a label that is behind by more than the usual gap, and so may well be wrong.
    """
    inputs, rows, many = weights.inputs, weights.rows, weights.state.labels > 2
    shrunk, size, length = weights.scratch, weights.state.size, 0.0
    for at in range(size):
        shrunk[at] = 0.0
        if rows[at] != NO_ROW:
            squares[np.uint64(rows[at])] += inputs[at] * inputs[at]
            shrunk[at] = squares[np.uint64(rows[at])]
    for at in range(size):  # by itself, this loop takes several roots at once
        root = math.sqrt(1 + shrunk[at])
        shrunk[at] = inputs[at] / (root if many else math.sqrt(root))
    for at in range(size):
        length += shrunk[at] * inputs[at] if rows[at] != NO_ROW else 0.0
        inputs[at] = shrunk[at]
    behind: float = max(weights.scores[RAW, rival] - weights.scores[RAW, label], 0.0)
    if not many:
        return (step + min(step, 1.0) * behind) / length  # overshooting would grow without end
    excess = max(behind / max(weights.state.usual_gap, 1e-300) - 1, 0.0)
    return step / math.sqrt(weights.state.size) / (1 + 2 * min(excess, 3.0) ** 2)
