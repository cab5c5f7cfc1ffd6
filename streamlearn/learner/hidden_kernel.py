"""The hidden layer: fixed random cosine units, which the line takes as further inputs."""

import math

import numpy as np

from streamlearn.jit import inner
from streamlearn.learner.weights_kernel import Weights
from streamlearn.records.hash_kernel import scramble
from streamlearn.records.rows_kernel import Record

BANDWIDTH = 2.2
"""The length of each unit's direction, in radians for each standard deviation."""


@inner
def add_hidden_units(record: Record, weights: Weights, hidden: int, seed: int) -> None:
    """Append them to the inputs. Directions come from a hash, so no matrix is kept."""
    inputs, rows, size, first = weights.inputs, weights.rows, record.state.size, weights.state.size
    for unit in range(hidden):
        inputs[first + unit], rows[first + unit] = 0.0, 1 + unit
    for at in range(size):
        # The bias gives the phase, uniform over a turn.
        reach = inputs[at] * BANDWIDTH * math.sqrt(3 / (size - 1)) if at else math.pi
        stream = scramble(record.keys[at] + scramble(seed))
        for unit in range(hidden):
            inputs[np.uint64(first + unit)] += scramble(stream + unit) * 2.0**-63 * reach
    for unit in range(hidden):
        inputs[first + unit] = math.cos(inputs[first + unit])
    weights.state.size = first + hidden
