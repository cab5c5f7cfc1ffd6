"""The perceptron's rule. Every door predicts and learns through `step`.

Weights are kept at a learning rate of 1, so that the rate cannot tip a tie by rounding.

An average of the weights is the raw weights less a fading sum of past updates. The fading is
one factor for the whole model (`lag`), so a lane is written only on a mistake, and only at
that record's features. The factor restarts each era, before it can underflow, and a row
catches up on the eras that it missed when it is next used.
"""

import numpy as np

from streamlearn.jit import inner, word
from streamlearn.learner.calibration_kernel import (
    calibrate,
    fill_probabilities,
    until_calibration,
)
from streamlearn.learner.inputs_kernel import prepare, update_statistics
from streamlearn.learner.skim_kernel import can_skim, skim
from streamlearn.learner.table_kernel import (
    ERA,
    LANES,
    LONG,
    MOVED,
    NEW_LABEL,
    OVERALL,
    RAW,
    SERVED_LANES,
    SHORT,
    WEIGHTS,
    Outcomes,
    Weights,
    Workspace,
    add_row,
    index_new_rows,
)
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.dict_kernel import Reader, read_dict
from streamlearn.records.rows_kernel import NO_SLOT, Record, Rows, load

SHORT_FADE, LONG_FADE, ERROR_FADE = 1 - 1 / 30, 1 - 1 / 1000, 0.998
ERA_LENGTH = 4096
FADE_BY_ERAS = np.array([SHORT_FADE, LONG_FADE]) ** (ERA_LENGTH * np.arange(16)[:, None])
FADE_BY_ERAS[2:, 0] = FADE_BY_ERAS[-1] = 0.0

UNUSABLE, NEEDS_ROOM = -3, -4


@inner
def step(
    model: Weights,
    work: Workspace,
    record: Record,
    rows: Rows,
    row: int,
    label: int,
    weight: float,
    with_probabilities: bool,
) -> int:
    """Predict a row, then learn it if it has a label and a weight.

    Returns the served label or `NO_LABEL`; or, with nothing changed, `UNUSABLE` or `NEEDS_ROOM`.
    """
    if not load(record, rows, row):
        return UNUSABLE
    size = record.size + model.hidden
    learning = label >= 0 and weight > 0
    if size > len(work.inputs) or (learning and model.size + record.size > len(model.keys)):
        return NEEDS_ROOM
    index_new_rows(model, work)
    prepare(model, work, record)
    _score(model, work, size)
    best = _best(model, work, model.leader)
    calibrating = learning and not until_calibration(model)
    if with_probabilities or calibrating:
        fill_probabilities(model, work, best)
    work.rival = NO_LABEL
    if learning:
        if calibrating:
            calibrate(model, work, best, label)
        if model.standardize and not model.frozen:
            update_statistics(model, work, record)
        guess = _best(model, work, word(RAW)) if model.leader else best
        if guess != label:
            work.rival = guess
            _update(model, work, record, label, weight)
        model.seen += 1
        if model.average:
            _age_averages(model, work, label)
    return NO_LABEL if best == 0 and model.vacant else best


@inner
def _score(model: Weights, work: Workspace, size: int) -> None:
    table, inputs, slots, scores, era = model.table, work.inputs, work.slots, work.scores, model.era
    average = model.average
    first = int(model.labels == 2)
    for lane in range(SERVED_LANES):
        scores[lane, 0] = 0.0
    for label in range(first, model.labels):
        at = np.uint32(WEIGHTS + LANES * (label - first))
        raw = short = long = overall = 0.0
        for entry in range(size):
            if slots[entry] != NO_SLOT:
                row, value = np.uint64(slots[entry]), inputs[entry]
                raw += table[row, at + RAW] * value
                if average:
                    missed = np.uint64(min(era - int(table[row, ERA]), len(FADE_BY_ERAS) - 1))
                    short += table[row, at + SHORT] * FADE_BY_ERAS[missed, 0] * value
                    long += table[row, at + LONG] * FADE_BY_ERAS[missed, 1] * value
                    overall += table[row, at + OVERALL] * value
        scores[RAW, label] = raw
        scores[SHORT, label] = raw - model.lag[SHORT] * short
        scores[LONG, label] = raw - model.lag[LONG] * long
        scores[OVERALL, label] = raw - model.lag[OVERALL] * overall


@inner
def _best(model: Weights, work: Workspace, lane: int) -> int:
    """The label with the highest score. A tie goes to the first, so 0 scores as negative."""
    best = 0
    for label in range(1, model.labels):
        if work.scores[lane, label] > work.scores[lane, best]:
            best = label
    return best


@inner
def _update(model: Weights, work: Workspace, record: Record, label: int, weight: float) -> None:
    """Move the true label's weights towards the record, and its rival's away."""
    table, inputs, slots, era, seen = model.table, work.inputs, work.slots, model.era, model.seen
    first = int(model.labels == 2)
    average = model.average
    short, long = 1 / model.lag[SHORT], 1 / model.lag[LONG]
    for entry in range(record.size + model.hidden):
        if slots[entry] == NO_SLOT:
            slots[entry] = add_row(model, work, record.keys[entry])
        row = np.uint64(slots[entry])
        if average and table[row, ERA] != era:
            missed = min(era - int(table[row, ERA]), len(FADE_BY_ERAS) - 1)
            table[row, ERA] = era
            for lanes in range(WEIGHTS, table.shape[1], LANES):
                table[row, lanes + SHORT] *= FADE_BY_ERAS[missed, 0]
                table[row, lanes + LONG] *= FADE_BY_ERAS[missed, 1]
    for side in range(2):
        vector = (work.rival if side else label) - first
        if vector >= 0:
            at, signed = np.uint32(WEIGHTS + LANES * vector), -weight if side else weight
            for entry in range(record.size + model.hidden):
                row, change = np.uint64(slots[entry]), signed * inputs[entry]
                table[row, at + RAW] += change
                table[row, at + MOVED] += change
                if average:
                    table[row, at + SHORT] += change * short
                    table[row, at + LONG] += change * long
                    table[row, at + OVERALL] += change * seen
    model.updates += 1
    model.moved_weight += weight


@inner
def _age_averages(model: Weights, work: Workspace, label: int) -> None:
    """Let one record pass, and serve next from the lane with the fewest recent errors."""
    lag, errors = model.lag, model.errors
    lag[SHORT] *= SHORT_FADE
    lag[LONG] *= LONG_FADE
    lag[OVERALL] = 1 / model.seen
    if model.seen % ERA_LENGTH == 0:
        model.era += 1
        lag[SHORT] = lag[LONG] = 1.0
    leader = 0
    for lane in range(SERVED_LANES):
        # The floor keeps a long clean run from fading into slow subnormal numbers.
        errors[lane] = max(errors[lane] * ERROR_FADE, 1e-9) + (_best(model, work, lane) != label)
        if errors[lane] < errors[leader]:
            leader = lane
    model.leader = leader


def step_one(
    model: Weights,
    work: Workspace,
    reader: Reader,
    record: Record,
    rows: Rows,
    address: int,
    label: int,
    weight: float,
    with_probabilities: bool,
) -> int:
    """`step` for the dict at an address, or with the address 0 for the first row as it is."""
    if address and not read_dict(reader, rows, address):
        return UNUSABLE
    return step(model, work, record, rows, word(0), label, weight, with_probabilities)


def step_rows(
    model: Weights,
    work: Workspace,
    record: Record,
    rows: Rows,
    outcomes: Outcomes,
    start: int,
    stop: int,
) -> int:
    """Take rows in turn. Returns the first that needs Python's help, or `stop`.

    A row with a new label is predicted, but not learned.
    """
    with_probabilities = len(outcomes.probabilities) > 0
    skimming, row = can_skim(model, outcomes), start
    while row < stop:
        label = outcomes.labels[row]
        if label != NO_LABEL:
            label = outcomes.places[label]
        weight = outcomes.weights[row] if len(outcomes.weights) else 1.0
        served = step(model, work, record, rows, row, label, weight, with_probabilities)
        outcomes.served[row], outcomes.rivals[row] = served, work.rival
        if with_probabilities:
            for place in range(model.labels):
                outcomes.probabilities[row, place] = work.probabilities[place]
        if served < NO_LABEL or (label == NEW_LABEL and weight > 0):
            return row
        row += 1
        if skimming and record.complete:
            row = skim(model, work, record, rows, outcomes, row, stop)
    return stop
