"""The perceptron's rule. Every record is predicted and learned by `step_rows`."""

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, State, Struct, inner, opener, state, struct
from streamlearn.learner.calibration_kernel import calibrate, calibration_is_due, fill_probabilities
from streamlearn.learner.features_kernel import Scaler, add_hidden_units, scale, update_statistics
from streamlearn.learner.index_kernel import Index, add_row, enter_new_rows, find_rows
from streamlearn.learner.outcomes import NEW_LABEL, Outcomes
from streamlearn.learner.weights_kernel import NO_ROW, RAW, Weights, add, age, best, score
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.rows_kernel import Record, Rows, load

DONE, ADDED_ROWS, NEEDS_ROOM, NEEDS_LABEL, TOO_LARGE = range(5)


@state
class ModelState(State):
    hidden: int
    seed: int
    vacant: int
    """Whether no label has place 0 yet, so that it cannot be served."""
    moved_weight: float
    """The sample weight of the updates that `moved` has added up."""


@struct
class Model(Struct):
    state: ModelState
    index: Index
    scaler: Scaler
    line: Weights
    moved: FloatTable
    """The sum of the recent updates, by row and vector: it bounds the margin."""
    probabilities: Floats
    """Each label's, for the last record that they were needed for."""


@struct
class Work(Struct):
    model: Model
    rows: Rows
    outcomes: Outcomes


_open_work = opener(Work)


def step_rows(addresses: Ints, start: int, stop: int) -> int:
    """Predict each row, then learn it if it has a label and a weight.

    Returns `DONE`, or `ADDED_ROWS` if there are new features to name. Any other status is about
    the row in `outcomes.state.row`, which has changed nothing; `NEEDS_LABEL` has predicted it.
    """
    work = _open_work(addresses)
    model, rows, outcomes = work.model, work.rows, work.outcomes
    index, record, size = model.index, rows.record, model.index.state.size
    enter_new_rows(index)
    for row in range(start, stop):
        outcomes.state.row = row
        label, weight = outcomes.labels[row], outcomes.weights[row]
        learning = label >= 0 and weight > 0
        if not load(rows, row):
            return TOO_LARGE
        if record.state.size + model.state.hidden > len(model.line.inputs) or (
            learning and index.state.size + record.state.size > len(index.keys)
        ):
            return NEEDS_ROOM
        served = _predict(model, record)
        calibrating = learning and calibration_is_due(model.line)
        if calibrating or outcomes.state.with_probabilities:
            fill_probabilities(model.line, served, model.probabilities)
            outcomes.probabilities[row] = model.probabilities[served]
            for place in range(min(outcomes.by_label.shape[1], model.line.state.labels)):
                outcomes.by_label[row, place] = model.probabilities[place]
        if calibrating:
            calibrate(model.line, served, label, model.probabilities)
        outcomes.served[row] = NO_LABEL if served == 0 and model.state.vacant else served
        outcomes.rivals[row] = _learn(model, record, label, weight) if learning else NO_LABEL
        if label == NEW_LABEL and weight > 0:
            return NEEDS_LABEL
    return ADDED_ROWS if index.state.size > size else DONE


@inner
def _predict(model: Model, record: Record) -> int:
    line = model.line
    find_rows(model.index, record, line.rows)
    scale(model.scaler, record, line)
    if model.state.hidden:
        add_hidden_units(record, line, model.state.hidden, model.state.seed)
    score(line)
    return best(line, line.state.leader)


@inner
def _learn(model: Model, record: Record, label: int, weight: float) -> int:
    """Returns the label that the raw weights mistook the record for, or `NO_LABEL`."""
    line, index = model.line, model.index
    if model.scaler.state.standardize and not model.scaler.state.frozen:
        update_statistics(model.scaler, index, record, line)
    rival = best(line, RAW)
    if rival != label:
        rows = line.rows
        for at in range(record.state.size):
            if rows[at] == NO_ROW:
                rows[at] = add_row(index, record.keys[at])
        for side in range(2):
            moving, step = (rival, -weight) if side else (label, weight)
            add(line, moving, step)
            _add_to_moved(model, moving, step)
        line.state.updates += 1
        model.state.moved_weight += weight
    age(line, label, index.state.size)
    return NO_LABEL if rival == label else rival


@inner
def _add_to_moved(model: Model, label: int, step: float) -> None:
    moved, inputs, rows = model.moved, model.line.inputs, model.line.rows
    vector = label - int(model.line.state.labels == 2)
    for at in range(model.line.state.size if vector >= 0 else 0):
        moved[np.uint64(rows[at]), np.uint64(vector)] += step * inputs[at]
