"""Lets the plain perceptron pass over rows that it surely gets right, since they change nothing.

The rule adds up in key order, one term after another. Any order is much faster, and differs by no
more than a known rounding, so a score beyond that has the same sign. All other rows go to the rule.
"""

import numpy as np

from streamlearn.jit import in_any_order, inner
from streamlearn.learner.calibration_kernel import until_calibration
from streamlearn.learner.table_kernel import RAW, WEIGHTS, Outcomes, Weights, Workspace
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.rows_kernel import NO_SLOT, Record, Rows
from streamlearn.records.values import MAX_MAGNITUDE


@inner
def can_skim(model: Weights, outcomes: Outcomes) -> bool:
    extras = model.standardize + model.average + model.hidden + model.vacant
    return (
        not (extras or len(outcomes.weights) or len(outcomes.probabilities)) and model.labels == 2
    )


@inner
def skim(
    model: Weights,
    work: Workspace,
    record: Record,
    rows: Rows,
    outcomes: Outcomes,
    start: int,
    stop: int,
) -> int:
    """Follows a step on a complete row. Returns the next row that needs the rule."""
    weights, slots, order, table = work.inputs, work.slots, record.order, model.table
    largest = 0.0
    for at in range(rows.width):
        slot = slots[at + 1]
        weight = 0.0 if slot == NO_SLOT else table[np.uint64(slot), WEIGHTS + RAW]
        weights[np.uint64(order[at])] = weight
        largest = max(largest, abs(weight))
    intercept, rounding = table[0, WEIGHTS + RAW], (rows.width + 1) * 2.0**-51
    row, stop = start, min(stop, start + until_calibration(model))
    while row < stop and outcomes.labels[row] != NO_LABEL:
        label = outcomes.places[outcomes.labels[row]]
        score, size = _score_and_size(work, rows, row)
        doubt = rounding * (largest * size + abs(intercept)) + 1e-300
        if label < 0 or not (
            size <= MAX_MAGNITUDE and (2 * label - 1) * (score + intercept) > doubt
        ):
            break
        outcomes.served[row], outcomes.rivals[row] = label, NO_LABEL
        row += 1
    model.seen += row - start
    return row


@in_any_order
def _score_and_size(work: Workspace, rows: Rows, row: int) -> tuple[float, float]:
    weights, columns = work.inputs, rows.columns
    score = size = 0.0
    for column in range(rows.width):
        value = columns[np.uint64(row), column]
        score += weights[column] * value
        size += abs(value)
    return score, size
