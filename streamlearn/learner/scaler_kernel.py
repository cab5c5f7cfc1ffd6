"""Standardizes numbers by running statistics that neither an outlier nor a change of unit spoils.

On clean data they are the plain mean and deviation of all values so far. A value that lies far
out is not counted, and is pulled in before it is used. A field's statistics start again when its
values have plainly moved: many in a row lie far out, or a whole block differs from those before.
Lengths are in changes of value, so that a field which is mostly 0 is judged by its other values.
"""

import math

import numpy as np

from streamlearn.jit import FloatTable, State, Struct, inner, state, struct
from streamlearn.learner.index_kernel import Index, add_row, find_row
from streamlearn.learner.weights_kernel import NO_ROW, Weights
from streamlearn.records.hash_kernel import IS_NUMBER
from streamlearn.records.rows_kernel import Record

# The columns of `statistics`. UNCOUNTED values were present, but are not in COUNT.
COUNT, MEAN, SQUARES, UNCOUNTED, CHANGES, LAST, BLOCK_END = range(7)
# The first three as they were when the block began, and the usual variance within a block.
OLD_COUNT, OLD_MEAN, OLD_SQUARES, WITHIN = range(7, 11)
FAR_RUN, LAST_FAR, RESTARTS = range(11, 14)
STATISTICS = 14

FAR = 8.0
"""In deviations. A value beyond it is pulled in to less than twice that; one beyond twice that is
not counted."""
SHORTEST_BLOCK, LONGEST_BLOCK, LONGEST_FAR_RUN = 16, 1024, 50
NOTHING, OUTLIER, RESTART = range(3)


@state
class ScalerState(State):
    standardize: int
    frozen: int
    """Whether the statistics stand still, because the records now only repeat."""
    counted: int
    """The records that the statistics cover."""
    caution: float
    """What to scale a step for the record at hand by: less than 1 if a value lies far out."""
    farthest: float
    """The largest size of its standardized values."""
    event: int
    event_row: int
    """What last happened to a field that its user should hear of."""


@struct
class Scaler(Struct):
    state: ScalerState
    statistics: FloatTable
    """By row. Only numbers have any."""


def begin_blocks(statistics: FloatTable) -> None:
    """For statistics that were not counted here, and so have no block under way."""
    statistics[:, [OLD_COUNT, OLD_MEAN, OLD_SQUARES]] = statistics[:, [COUNT, MEAN, SQUARES]]
    changes = statistics[:, CHANGES]
    statistics[:, BLOCK_END] = changes + np.minimum(changes, LONGEST_BLOCK)
    statistics[:, LAST_FAR] = statistics[:, COUNT]


@inner
def scale(scaler: Scaler, index: Index, record: Record, weights: Weights, wanted: bool) -> None:
    """Fill the inputs with the record's values, whose rows have been found; standardized if wanted.

    A number that is sometimes absent then gets a second input, after those, that says it is there.
    """
    keys, values, statistics = record.keys, record.values, scaler.statistics
    inputs, rows, size = weights.inputs, weights.rows, record.state.size
    counted, moving, caution, farthest = scaler.state.counted, 1 - scaler.state.frozen, 1.0, 0.0
    for at in range(record.state.size):
        value = values[at]
        if wanted and keys[at] & IS_NUMBER:
            row = np.uint64(max(rows[at], 0))  # the bias has no statistics
            count, squares = statistics[row, COUNT], statistics[row, SQUARES]
            deviation, present = value - statistics[row, MEAN], count + statistics[row, UNCOUNTED]
            # Moving statistics count this value too, which bounds how far out it can lie.
            spread = squares * (count + moving) + deviation**2 * count * moving
            is_tag = value == 1 and not spread > 0  # 1 or absent, which centring would erase
            value = deviation * count / math.sqrt(spread) if spread > 0 else 0.0
            farthest = max(farthest, abs(value))
            if abs(value) > FAR:
                reach = abs(value) * math.sqrt(statistics[row, CHANGES] / count)
                if reach > FAR:
                    value *= (2 - FAR / reach) * FAR / reach
                    caution = min(caution, 9 / (2 * FAR - FAR * FAR / reach) ** 2)
            if present < counted and is_tag:
                value = 1.0
            elif present < counted:
                value = _uncentred(scaler, row, value, present / counted)
                inputs[size], rows[size] = 1.0, find_row(index, presence_key(keys[at]))
                weights.sources[size] = at
                size += 1
        inputs[at] = value
    weights.state.size, scaler.state.caution, scaler.state.farthest = size, caution, farthest


@inner
def presence_key(key: int) -> int:
    return key ^ IS_NUMBER


@inner
def _uncentred(scaler: Scaler, row: np.uint64, value: float, share: float) -> float:
    """A number that is seldom there, such as a word's count, means most by being there."""
    if share >= 0.2 or not scaler.statistics[row, SQUARES] > 0:
        return value
    deviation = math.sqrt(scaler.statistics[row, SQUARES] / scaler.statistics[row, COUNT])
    offset = min(max(scaler.statistics[row, MEAN] / deviation, -3), 3) * min(2 - 10 * share, 1)
    return float((value + offset) / math.sqrt(1 + offset**2))


@inner
def update_statistics(scaler: Scaler, index: Index, record: Record, weights: Weights) -> None:
    """Welford's running mean and sum of squares, for each of the record's numbers."""
    keys, values, rows, statistics = record.keys, record.values, weights.rows, scaler.statistics
    scaler.state.counted += 1
    for at in range(record.state.size):
        if keys[at] & IS_NUMBER:
            if rows[at] == NO_ROW:
                rows[at] = add_row(index, keys[at])
            row, value = np.uint64(rows[at]), values[at]
            count, deviation = statistics[row, COUNT] + 1, value - statistics[row, MEAN]
            changes, squares = statistics[row, CHANGES], statistics[row, SQUARES]
            if deviation**2 * changes > (2 * FAR) ** 2 * squares and _is_far(
                scaler, row, deviation
            ):
                continue
            mean = statistics[row, MEAN] + deviation / count
            statistics[row, COUNT], statistics[row, MEAN] = count, mean
            statistics[row, SQUARES] = squares + deviation * (value - mean)
            changes += value != statistics[row, LAST]
            statistics[row, CHANGES], statistics[row, LAST] = changes, value
            if changes >= max(statistics[row, BLOCK_END], SHORTEST_BLOCK):
                _end_block(scaler, row)


@inner
def _is_far(scaler: Scaler, row: np.uint64, deviation: float) -> bool:
    """For a value beyond twice `FAR`. The first few values must show far more to be sure of it."""
    statistics = scaler.statistics
    changes, squares = statistics[row, CHANGES], statistics[row, SQUARES]
    if not squares > 0 or (changes < 10 and deviation**2 * changes < 1e8 * squares):
        return False
    since = statistics[row, COUNT] - statistics[row, LAST_FAR]
    statistics[row, FAR_RUN] = max(statistics[row, FAR_RUN] - since / 4, 0) + 1
    statistics[row, LAST_FAR] = statistics[row, COUNT]
    statistics[row, UNCOUNTED] += 1
    if statistics[row, FAR_RUN] >= min(changes + 2, LONGEST_FAR_RUN):
        _restart(scaler, row)
    elif deviation**2 * changes > (4 * FAR) ** 2 * squares:
        scaler.state.event, scaler.state.event_row = OUTLIER, int(np.int64(row))
    return True


@inner
def _end_block(scaler: Scaler, row: np.uint64) -> None:
    statistics = scaler.statistics
    count, old_count = statistics[row, COUNT], statistics[row, OLD_COUNT]
    length, old_squares = count - old_count, statistics[row, OLD_SQUARES]
    shift = (statistics[row, MEAN] - statistics[row, OLD_MEAN]) * count / length
    variance = (statistics[row, SQUARES] - old_squares) / length - shift**2 * old_count / count
    within, changes = statistics[row, WITHIN], statistics[row, CHANGES]
    ratio = (3 + 200 / min(changes / 2, LONGEST_BLOCK)) ** 2  # a short block proves less
    if within > 0 and (
        not within / ratio < variance < within * ratio
        or shift**2 * old_count > 3 * ratio * old_squares
    ):
        _restart(scaler, row)
        return
    statistics[row, WITHIN] += (variance - within) * (length / count if within > 0 else 1)
    statistics[row, BLOCK_END] = changes + min(changes, LONGEST_BLOCK)
    statistics[row, OLD_COUNT], statistics[row, OLD_MEAN] = count, statistics[row, MEAN]
    statistics[row, OLD_SQUARES] = statistics[row, SQUARES]


@inner
def _restart(scaler: Scaler, row: np.uint64) -> None:
    statistics = scaler.statistics
    present = statistics[row, COUNT] + statistics[row, UNCOUNTED]
    for column in range(RESTARTS):
        statistics[row, column] = 0.0
    statistics[row, UNCOUNTED] = present
    statistics[row, RESTARTS] += 1
    scaler.state.event, scaler.state.event_row = RESTART, int(np.int64(row))
