"""A record's way through the model. Every record is predicted and learned by `step_rows`."""

import math

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, State, Struct, inner, opener, state, struct
from streamlearn.learner.calibration_kernel import (
    VERY_RARE,
    answer,
    calibrate,
    fill_probabilities,
    judge,
    pace_of,
    sample_share,
)
from streamlearn.learner.hidden_kernel import add_hidden_units
from streamlearn.learner.index_kernel import Index, add_row, enter_new_rows, find_rows
from streamlearn.learner.outcomes import CURVES, LINE, NEW_LABEL, Outcomes
from streamlearn.learner.rule_kernel import adapt_step, rival_of, share_blame, update
from streamlearn.learner.scaler_kernel import Scaler, presence_key, scale, update_statistics
from streamlearn.learner.units_kernel import CELLS, Units, add_cells, renew
from streamlearn.learner.weights_kernel import NO_ROW, RAW, Weights, age, best, score
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.rows_kernel import Record, Rows, load

DONE, ADDED_ROWS, NEEDS_ROOM, NEEDS_LABEL, TOO_LARGE = range(5)

LABEL_FADE, FIRST_LABEL_COUNT = 1 - 1 / 20_000, 10.0
LEAD_FADING, MOST_IMPORTANCE = 0.001, 100.0
FEWEST_TESTS = 200
"""The records that it takes to compare the line with the curves."""
USUAL_HORIZON, LEAST_GAP, EVIDENCE = 20_000, 4.0, 4e6
"""The curves rest while they usually trail by that gap, and gap times records reaches this."""
TURN, TURNS = 128, 8
"""Resting curves take part in one run of `TURN` records in every `TURNS`."""
LOPSIDED = 4.0
"""Steps are balanced once one of two labels is this many times as common as the other."""


@state
class ModelState(State):
    hidden: int
    seed: int
    curves: int
    balance: int
    margin: float
    threshold: float
    """Above 0, the probability from which the second of two labels is served."""
    vacant: int
    known: int
    """Whether no label has place 0 yet, and how many places there are. Only labels are served."""
    moved_weight: float
    """The weight of the updates that `moved` has added up."""
    usual_weight: float
    """The sample weights' recent geometric mean. Only the line's steps depend on their scale."""
    negatives: float
    positives: float
    others: float
    """Fading counts of the first two labels, and of the rest."""
    lead: float
    """The fading sum of how much less the curves have erred than the line."""
    usual_lead: float


@struct
class Model(Struct):
    state: ModelState
    index: Index
    scaler: Scaler
    line: Weights
    moved: FloatTable
    """The sum of the line's recent updates, by row and vector: it bounds the margin."""
    present_in: Ints
    """For a row that says that a number is there, that number's row: only until it is named."""
    curves: Weights
    """Its rows are the units' cells, and then one for each of the line's."""
    squares: Floats
    """For each row of the curves, the sum of its squared inputs over their updates."""
    units: Units
    probabilities: Floats
    """Each label's, for the last record."""
    scratch: Floats


@struct
class Work(Struct):
    model: Model
    rows: Rows
    outcomes: Outcomes


_open_work = opener(Work)


def step_rows(addresses: Ints, start: int, stop: int) -> int:
    """Predict each row of a `Work`, then learn it if it has a label and a weight.

    Returns `DONE`, or `ADDED_ROWS` if there are new features to name. Any other status is about
    the row in `outcomes.state.row`, which has changed nothing; `NEEDS_LABEL` has predicted it.
    """
    work = _open_work(addresses)
    model, rows, outcomes = work.model, work.rows, work.outcomes
    index, record, size = model.index, rows.record, model.index.state.size
    enter_new_rows(index)
    enter_new_rows(model.units.fields)
    for row in range(start, stop):
        outcomes.state.row = row
        label, weight = outcomes.labels[row], outcomes.weights[row]
        learning = label >= 0 and weight > 0
        if not load(rows, row):
            return TOO_LARGE
        most = 2 * record.state.size
        if most + model.state.hidden > len(model.line.inputs) or (
            learning and index.state.size + most > len(index.keys)
        ):
            return NEEDS_ROOM
        with_curves = model.state.lead > 0 or (learning and _curves_take_part(model))
        _score(model, record, with_curves)
        _serve(model, outcomes, row)
        model.scaler.state.event = 0
        outcomes.rivals[row] = NO_LABEL
        outcomes.errors[row, LINE] = outcomes.errors[row, CURVES] = -1
        if learning:
            _learn(model, record, outcomes, row, with_curves)
        outcomes.events[row] = model.scaler.state.event + 4 * model.scaler.state.event_row
        if label == NEW_LABEL and weight > 0:
            return NEEDS_LABEL
    return ADDED_ROWS if index.state.size > size else DONE


@inner
def _curves_take_part(model: Model) -> bool:
    """Where a line does better, learning every record twice would more than double the cost."""
    seen, gap = model.line.state.seen, -model.state.usual_lead
    resting = gap > LEAST_GAP and gap * seen > EVIDENCE
    return bool(model.state.curves) and not (resting and seen // TURN % TURNS > 0)


@inner
def _score(model: Model, record: Record, with_curves: bool) -> None:
    """The feature stage, and then each perceptron's scores."""
    line, curves, standardize = model.line, model.curves, model.scaler.state.standardize
    find_rows(model.index, record, line.rows)
    # The curves always take standardized numbers, so a line that does not needs a second round.
    for turn in range(1 + (with_curves and not standardize)):
        for_curves = with_curves and not turn
        scale(model.scaler, model.index, record, line, bool(standardize or for_curves))
        if model.state.hidden:
            add_hidden_units(record, line, model.state.hidden, model.state.seed)
        if for_curves:
            curves.state.size = line.state.size
            for at in range(line.state.size):
                curves.inputs[at] = line.inputs[at]
            _share_rows(model, line.state.size)
    score(line)
    if with_curves:
        if model.units.state.usable_fields:
            add_cells(model.units, record, curves)
        score(curves)


@inner
def _share_rows(model: Model, count: int) -> None:
    rows, first = model.line.rows, model.units.state.count * CELLS
    for at in range(count):
        model.curves.rows[at] = NO_ROW if rows[at] == NO_ROW else first + rows[at]


@inner
def _serve(model: Model, outcomes: Outcomes, row: int) -> None:
    outcomes.served_by[row] = CURVES if model.state.lead > 0 else LINE
    weights = model.curves if model.state.lead > 0 else model.line
    served, probabilities = answer(weights, weights.state.leader), model.probabilities
    fill_probabilities(weights, weights.state.leader, probabilities)
    has_two = weights.state.labels == 2 or _others_are_strays(model)
    if model.state.threshold and has_two and model.state.known > 1:
        served = (
            1
            if probabilities[1] >= model.state.threshold
            else best(weights, weights.state.leader, 1)
        )
    outcomes.served[row] = NO_LABEL if served == 0 and model.state.vacant else served
    outcomes.probabilities[row] = probabilities[served]
    outcomes.scores[row] = probabilities[1] if has_two else math.nan
    outcomes.farthest[row], label = model.scaler.state.farthest, outcomes.labels[row]
    outcomes.likelihoods[row] = probabilities[label] if label >= 0 else math.nan
    for place in range(model.state.vacant, min(outcomes.by_label.shape[1], model.state.known)):
        outcomes.by_label[row, place] = probabilities[place]


@inner
def _learn(model: Model, record: Record, outcomes: Outcomes, row: int, with_curves: bool) -> None:
    counts, scaler, line = model.state, model.scaler, model.line
    label, weight = outcomes.labels[row], outcomes.weights[row]
    importance = _importance(model, weight)
    rarity, is_common = _count_label(model, label, importance)
    if (scaler.state.standardize or counts.curves) and not scaler.state.frozen:
        update_statistics(scaler, model.index, record, line)
    telling = not is_common or 2 * rarity * (1 - model.probabilities[label]) > 1
    share, by_loss = importance * sample_share(line, rarity, telling), rarity >= VERY_RARE
    guess = best(line, RAW, NO_LABEL)
    outcomes.rivals[row] = NO_LABEL if guess == label else guess
    lead = counts.lead * (1 - LEAD_FADING * (pace_of(line, rarity) if by_loss else 1))
    for which in range(1 + with_curves):
        weights = model.curves if which == CURVES else line
        loss = calibrate(weights, label, share, rarity, model.scratch) if share else 0.0
        erred = judge(weights, label, importance, rarity)
        rival = rival_of(weights, label, counts.margin)
        outcomes.errors[row, which] = erred
        lead += (1 - 2 * which) * (share * loss if by_loss else importance * erred)
        if rival != NO_LABEL:
            step = importance if which == CURVES else weight
            step *= scaler.state.caution * (rarity**-0.75 if is_common else 1.0)
            share_blame(weights, label, rival, which == CURVES, model.scratch)
            if which == CURVES:
                _share_rows(model, record.state.size)
                step = adapt_step(weights, label, rival, step, model.squares)
            else:
                _add_rows(model, record)
                _add_to_moved(model, label, rival, step)
            update(weights, label, step, model.scratch)
            if which == CURVES:
                renew(model.units, record, weights, model.squares)
        age(weights, model.index.state.size + which * model.units.state.count * CELLS)
    # Records that repeat would favour the curves for learning them by heart.
    if with_curves and not (scaler.state.frozen and scaler.state.counted >= FEWEST_TESTS):
        counts.lead = lead if abs(lead) > 1e-9 else 0.0
        counts.usual_lead += (lead - counts.usual_lead) / USUAL_HORIZON
    if rarity > 1:  # no record of a rare label can be spared
        counts.usual_lead = 0.0


@inner
def _importance(model: Model, weight: float) -> float:
    """A sample weight, as a multiple of the usual one."""
    counts = model.state
    if weight == counts.usual_weight:
        return 1.0
    rate = max(1 / (model.line.state.seen + 1), 0.001)
    counts.usual_weight = max(counts.usual_weight ** (1 - rate) * weight**rate, 1e-300)
    return min(weight / counts.usual_weight, MOST_IMPORTANCE)


@inner
def _count_label(model: Model, label: int, weight: float) -> tuple[float, bool]:
    """Returns the stream's rarity, and whether this is the common label."""
    counts = model.state
    if not counts.balance:
        return 1.0, False
    negatives, positives = counts.negatives, counts.positives
    counts.negatives = max(negatives * LABEL_FADE, 0.1) + weight * (label == 0)
    counts.positives = max(positives * LABEL_FADE, 0.1) + weight * (label == 1)
    counts.others = max(counts.others * LABEL_FADE, 1e-9) + weight * (label > 1)
    rarity = max(negatives, positives) / (LOPSIDED * min(negatives, positives))
    if rarity <= 1 or not _others_are_strays(model):
        return 1.0, False
    return rarity, label == (positives > negatives)


@inner
def _others_are_strays(model: Model) -> bool:
    """Whether labels past the first two, such as typing errors, are too few to count."""
    negatives, positives = model.state.negatives, model.state.positives
    most = min(negatives / 4, positives / 4, (negatives + positives) / 200)
    return bool(model.state.balance) and model.state.others <= most


@inner
def _add_rows(model: Model, record: Record) -> None:
    """Give each of the line's inputs a row."""
    line, index = model.line, model.index
    for at in range(line.state.size):
        if line.rows[at] == NO_ROW and at < record.state.size:
            line.rows[at] = add_row(index, record.keys[at])
        elif line.rows[at] == NO_ROW:
            number = line.sources[at]
            line.rows[at] = add_row(index, presence_key(record.keys[number]))
            model.present_in[line.rows[at]] = line.rows[number]


@inner
def _add_to_moved(model: Model, label: int, rival: int, step: float) -> None:
    moved, inputs, rows = model.moved, model.line.inputs, model.line.rows
    for side in range(2):
        vector = (rival if side else label) - int(model.line.state.labels == 2)
        for at in range(model.line.state.size if vector >= 0 else 0):
            moved[np.uint64(rows[at]), np.uint64(vector)] += (-step if side else step) * inputs[at]
    model.state.moved_weight += step
