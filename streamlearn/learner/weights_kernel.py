"""One perceptron's weights and their averages. No other module knows how they are stored.

Weights are kept at a learning rate of 1, so that the rate cannot tip a tie by rounding.

Each weight has four lanes: its raw value, and one for each average. An average is the raw weight
less a fading sum of past updates. The fading is one factor for the whole table (`lag`), so a
lane is written only on a mistake, and only at that record's features. Every `FOLD_EVERY` records
the factor is multiplied into the table and restarts, before it can underflow.
"""

import numpy as np

from streamlearn.jit import FloatCube, Floats, FloatTable, Ints, State, Struct, inner, state, struct

RAW, SHORT, LONG, OVERALL = range(4)
LANES = 4
NO_ROW = -1

SHORT_FADE, LONG_FADE = 1 - 1 / 30, 1 - 1 / 1000
FOLD_EVERY = 4096


@state
class WeightsState(State):
    labels: int
    """Two share one weight vector, which scores the second. More have one each."""
    average: int
    seen: int
    updates: int
    leader: int
    """The lane that is served."""
    usual_gap: float
    """The usual size of the gap between the raw scores of the true label and of the best other."""
    size: int
    """How many `inputs` the record at hand has."""


@struct
class Weights(Struct):
    state: WeightsState
    table: FloatCube
    """By row, vector and lane. It may have spare rows and vectors."""
    lag: Floats
    figures: FloatTable
    """How each lane has been doing, and its calibration: by figure and lane."""
    inputs: Floats
    scratch: Floats
    """As long as `inputs`."""
    rows: Ints
    """The table's row for each input, or `NO_ROW`."""
    sources: Ints
    """For an input that says that a number is there, that number's place among the inputs."""
    scores: FloatTable
    """By lane and label."""


def vectors_for(labels: int) -> int:
    return labels if labels > 2 else 1


def lane_weights(table: FloatCube, lag: Floats, lane: int) -> FloatTable:
    """The raw weights or one of their averages, by row and vector."""
    return table[..., RAW] - (float(lag[lane]) if lane != RAW else 0.0) * table[..., lane]


def all_lanes(table: FloatCube, lag: Floats) -> FloatCube:
    """`lane_weights` for each lane, along a third axis."""
    return np.stack([lane_weights(table, lag, lane) for lane in range(LANES)], axis=2)


def as_stored(lanes: FloatCube, seen: int) -> tuple[FloatCube, Floats]:
    """The table and the lag of which `all_lanes` gives these."""
    lag = np.ones(LANES)
    lag[OVERALL] = 1 / max(seen, 1)
    table = (lanes[..., RAW, None] - lanes) / lag
    table[..., RAW] = lanes[..., RAW]
    return table, lag


def shift_average(weights: Weights, row: int, lane: int, change: Floats) -> None:
    """Add to one row of an average, and to nothing else."""
    weights.table[row, : len(change), lane] -= change / weights.lag[lane]


@inner
def weight(weights: Weights, row: int, vector: int, lane: int) -> float:
    """One item of `lane_weights`."""
    raw: float = weights.table[row, vector, RAW]
    return raw - weights.lag[lane] * weights.table[row, vector, lane] if lane else raw


@inner
def clear(weights: Weights, row: int) -> None:
    for vector in range(weights.table.shape[1]):
        for lane in range(LANES):
            weights.table[row, vector, lane] = 0.0


@inner
def score(weights: Weights) -> None:
    """Fill `scores` from the inputs."""
    table, inputs, rows, scores = weights.table, weights.inputs, weights.rows, weights.scores
    lag, labels, size = weights.lag, weights.state.labels, weights.state.size
    first = int(labels == 2)
    for lane in range(LANES):
        scores[lane, 0] = 0.0
    for vector in range(labels - first):
        raw = short = long = overall = 0.0
        for at in range(size):
            if rows[at] != NO_ROW:
                row, value = np.uint64(rows[at]), inputs[at]
                raw += table[row, vector, RAW] * value
                short += table[row, vector, SHORT] * value
                long += table[row, vector, LONG] * value
                overall += table[row, vector, OVERALL] * value
        scores[RAW, vector + first] = raw
        scores[SHORT, vector + first] = raw - lag[SHORT] * short
        scores[LONG, vector + first] = raw - lag[LONG] * long
        scores[OVERALL, vector + first] = raw - lag[OVERALL] * overall


@inner
def best(weights: Weights, lane: int, other_than: int) -> int:
    """The label with the highest score. A tie goes to the first, so 0 scores as negative."""
    scores = weights.scores
    found = int(other_than == 0)
    top = scores[lane, found]
    for label in range(found + 1, weights.state.labels):
        if scores[lane, np.uint64(label)] > top and label != other_than:
            found, top = label, scores[lane, np.uint64(label)]
    return found


@inner
def add(weights: Weights, label: int, step: float) -> None:
    """Add the inputs, times `step`, to a label's weights."""
    table, inputs, rows, counts = weights.table, weights.inputs, weights.rows, weights.state
    vector = label - int(counts.labels == 2)
    short = long = overall = 0.0
    if counts.average:
        short, long, overall = 1 / weights.lag[SHORT], 1 / weights.lag[LONG], counts.seen
    for at in range(counts.size if vector >= 0 else 0):
        if rows[at] != NO_ROW:
            row, change = np.uint64(rows[at]), step * inputs[at]
            table[row, np.uint64(vector), RAW] += change
            table[row, np.uint64(vector), SHORT] += change * short
            table[row, np.uint64(vector), LONG] += change * long
            table[row, np.uint64(vector), OVERALL] += change * overall


@inner
def age(weights: Weights, used_rows: int) -> None:
    """Let a record pass."""
    lag, counts = weights.lag, weights.state
    counts.seen += 1
    if counts.average:
        lag[SHORT] *= SHORT_FADE
        lag[LONG] *= LONG_FADE
        lag[OVERALL] = 1 / counts.seen
        if counts.seen % FOLD_EVERY == 0:
            _fold_lag(weights, used_rows)


@inner
def _fold_lag(weights: Weights, used_rows: int) -> None:
    table, lag = weights.table, weights.lag
    short_lag, long_lag = lag[SHORT], lag[LONG]
    for row in range(used_rows):
        for vector in range(table.shape[1]):
            short, long = table[row, vector, SHORT] * short_lag, table[row, vector, LONG] * long_lag
            table[row, vector, SHORT] = short if abs(short) > 1e-200 else 0.0  # not subnormal
            table[row, vector, LONG] = long if abs(long) > 1e-200 else 0.0
    lag[SHORT] = lag[LONG] = 1.0
