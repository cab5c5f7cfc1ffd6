"""The feature stage: from a record to the inputs that weights are applied to."""

import math

import numpy as np

from streamlearn.jit import FloatTable, State, Struct, inner, state, struct
from streamlearn.learner.index_kernel import Index, add_row
from streamlearn.learner.weights_kernel import NO_ROW, Weights
from streamlearn.records.hash_kernel import IS_NUMBER, scramble
from streamlearn.records.rows_kernel import Record

COUNT, MEAN, SQUARES = range(3)
STATISTICS = 3

BANDWIDTH = 2.2
"""The length of each hidden unit's direction, in radians for each standard deviation."""


@state
class ScalerState(State):
    standardize: int
    frozen: int
    """Whether the statistics stand still, because the records now only repeat."""


@struct
class Scaler(Struct):
    state: ScalerState
    statistics: FloatTable
    """By row."""


@inner
def scale(scaler: Scaler, record: Record, weights: Weights) -> None:
    """Fill the inputs with the record's values, whose rows have been found."""
    keys, values, statistics = record.keys, record.values, scaler.statistics
    inputs, rows, seen = weights.inputs, weights.rows, weights.state.seen
    standardize, moving = scaler.state.standardize, 1 - scaler.state.frozen
    for at in range(record.state.size):
        value = values[at]
        if standardize and keys[at] & IS_NUMBER:
            count = deviation = spread = 0.0
            if rows[at] != NO_ROW:
                # Moving statistics count this value too, which bounds how far out it can lie.
                row = np.uint64(rows[at])
                count, deviation = statistics[row, COUNT], value - statistics[row, MEAN]
                spread = statistics[row, SQUARES] * (count + moving) + deviation**2 * count * moving
            if spread > 0:
                value = deviation * count / math.sqrt(spread)
            elif value != 1 or count == seen:
                value = 0.0  # else it is 1 or absent: a tag, which centring would erase
        inputs[at] = value
    weights.state.size = record.state.size


@inner
def update_statistics(scaler: Scaler, index: Index, record: Record, weights: Weights) -> None:
    """Welford's running mean and sum of squares, for each of the record's numbers."""
    keys, values, rows, statistics = record.keys, record.values, weights.rows, scaler.statistics
    for at in range(record.state.size):
        if keys[at] & IS_NUMBER:
            if rows[at] == NO_ROW:
                rows[at] = add_row(index, keys[at])
            row = np.uint64(rows[at])
            count, deviation = statistics[row, COUNT] + 1, values[at] - statistics[row, MEAN]
            mean = statistics[row, MEAN] + deviation / count
            statistics[row, COUNT], statistics[row, MEAN] = count, mean
            statistics[row, SQUARES] += deviation * (values[at] - mean)


@inner
def add_hidden_units(record: Record, weights: Weights, hidden: int, seed: int) -> None:
    """Append random cosine features. Directions come from a hash, so no matrix is kept."""
    inputs, rows, size = weights.inputs, weights.rows, record.state.size
    for unit in range(hidden):
        inputs[size + unit], rows[size + unit] = 0.0, 1 + unit
    for at in range(size):
        # The bias gives the phase, uniform over a turn.
        reach = inputs[at] * BANDWIDTH * math.sqrt(3 / (size - 1)) if at else math.pi
        stream = scramble(record.keys[at] + scramble(seed))
        for unit in range(hidden):
            inputs[np.uint64(size + unit)] += scramble(stream + unit) * 2.0**-63 * reach
    for unit in range(hidden):
        inputs[size + unit] = math.cos(inputs[size + unit])
    weights.state.size = size + hidden
