"""What the weights are applied to: a record's standardized values, then its hidden units."""

import math

import numpy as np

from streamlearn.jit import inner
from streamlearn.learner.table_kernel import (
    COUNT,
    MEAN,
    SQUARES,
    Weights,
    Workspace,
    add_row,
    find_rows,
)
from streamlearn.records.hash_kernel import IS_NUMBER, scramble
from streamlearn.records.rows_kernel import NO_SLOT, Record

# The length of each hidden unit's direction, in radians for each standard deviation.
BANDWIDTH = 2.2


@inner
def prepare(model: Weights, work: Workspace, record: Record) -> None:
    """Fill the workspace's inputs and slots. The model does not change."""
    find_rows(model, work, record)
    keys, values, known = record.keys, record.values, record.slots
    inputs, slots, table = work.inputs, work.slots, model.table
    standardize, seen, moving = model.standardize, model.seen, not model.frozen
    for at in range(record.size):
        slot, value = known[at], values[at]
        if standardize and keys[at] & IS_NUMBER:
            count = deviation = spread = 0.0
            if slot != NO_SLOT:
                # Moving statistics count this value too, which bounds how far out it can lie.
                row = np.uint64(slot)
                count, deviation = table[row, COUNT], value - table[row, MEAN]
                spread = table[row, SQUARES] * (count + moving) + deviation**2 * count * moving
            if spread > 0:
                value = deviation * count / math.sqrt(spread)
            elif value != 1 or count == seen:
                value = 0.0  # else it is 1 or absent: a tag, which centring would erase
        inputs[at], slots[at] = value, slot
    if model.hidden:
        _hidden_units(model, work, record)


@inner
def _hidden_units(model: Weights, work: Workspace, record: Record) -> None:
    """Random cosine features. Directions come from a hash, so no matrix is kept."""
    inputs, size, hidden = work.inputs, record.size, model.hidden
    for unit in range(hidden):
        inputs[size + unit], work.slots[size + unit] = 0.0, 1 + unit
    for at in range(size):
        # The bias gives the phase, uniform over a turn.
        reach = inputs[at] * BANDWIDTH * math.sqrt(3 / (size - 1)) if at else math.pi
        stream = scramble(record.keys[at] + scramble(model.seed))
        for unit in range(hidden):
            inputs[np.uint64(size + unit)] += scramble(stream + unit) * 2.0**-63 * reach
    for unit in range(hidden):
        inputs[size + unit] = math.cos(inputs[size + unit])


@inner
def update_statistics(model: Weights, work: Workspace, record: Record) -> None:
    """Welford's running mean and sum of squares, for each of the record's numbers."""
    keys, values, slots, table = record.keys, record.values, work.slots, model.table
    for at in range(record.size):
        if keys[at] & IS_NUMBER:
            if slots[at] == NO_SLOT:
                slots[at] = add_row(model, work, keys[at])
            row = np.uint64(slots[at])
            count, deviation = table[row, COUNT] + 1, values[at] - table[row, MEAN]
            mean = table[row, MEAN] + deviation / count
            table[row, COUNT], table[row, MEAN] = count, mean
            table[row, SQUARES] += deviation * (values[at] - mean)
