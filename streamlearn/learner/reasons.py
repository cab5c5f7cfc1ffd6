"""Why a label was served: each feature's and each cell's vote, in the record's own terms.

Votes are in log odds of the served label against the likeliest other, and add up to just that.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamlearn.jit import Floats, Ints
from streamlearn.learner.calibration_kernel import INTERCEPT, MARGIN, SLOPE
from streamlearn.learner.index_kernel import LAST_BUCKET_KEY
from streamlearn.learner.learner import Learner
from streamlearn.learner.scaler_kernel import COUNT, SQUARES
from streamlearn.learner.units_kernel import ABSENT, FIRST_CATEGORY, MOST_FIELDS, MOST_PICKS, Units
from streamlearn.learner.weights_kernel import NO_ROW, Weights, lane_weights
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER

Reason = dict[str, Any]
_DIGITS = MOST_FIELDS ** np.arange(MOST_PICKS)


def reasons(learner: Learner, most: int | None = None) -> list[Reason]:
    """For the record that the learner has just predicted, the strongest first."""
    model, record = learner.model, learner.row.rows.record
    if (served := int(learner.outcome.served[0])) < 0:
        return []
    weights = model.curves if learner.serving == "curves" else model.line
    keys, size = record.keys[: record.state.size], record.state.size
    has_cells = weights is model.curves and model.units.state.usable_fields > 0
    first_cell = weights.state.size - has_cells * model.units.state.count
    ends = [size, first_cell - model.state.hidden, first_cell]
    own, presence, hidden, cells = np.split(_votes(weights, model.probabilities, served), ends)
    own += np.bincount(model.line.sources[size : ends[1]], presence, size)
    group, by_group = _grouped(model.units, cells, keys, own)
    votes = np.concatenate([own, [hidden.sum()], by_group])
    names = ["intercept", *learner.row.names(keys[1:]), "hidden units"]
    found: list[Reason] = []
    for at in np.argsort(-np.abs(votes), kind="stable")[: np.count_nonzero(votes)][:most].tolist():
        members = np.flatnonzero(group == at - len(names))
        name = _cell(learner, members, np.abs(cells[members]), names) if len(members) else names[at]
        found.append({"feature": name, "vote": float(votes[at])})
        if at < size and keys[at] & IS_NUMBER:
            found[-1]["value"] = float(record.values[at])
    return found


def _grouped(units: Units, cells: Floats, keys: Ints, own: Floats) -> tuple[Ints, Floats]:
    """Units that pick the same fields make one reason. Gives each unit's group, and their votes.

    A group that says no more than the bias or one category does is added to that in `own`.
    """
    picks = units.picks[: len(cells)]
    fields = np.sort(picks, axis=1)[:, ::-1] @ _DIGITS
    fields, group = np.unique(fields, return_inverse=True)
    votes = np.bincount(group, cells, len(fields)).astype(np.float64)
    for at in np.flatnonzero(fields < MOST_FIELDS).tolist():
        if not (field := fields[at]) or units.positions[field] >= FIRST_CATEGORY:
            own[_places_of(keys, units.fields.keys[field])[-1] if field else 0] += votes[at]
            votes[at] = 0.0
    return group, votes


def _votes(weights: Weights, probabilities: Floats, served: int) -> Floats:
    """One for each input. The first, the bias's, includes what calibration adds."""
    lane, size = weights.state.leader, weights.state.size
    rival = next(at for at in np.argsort(-probabilities, kind="stable").tolist() if at != served)
    rows = weights.rows[:size]
    if weights.state.labels > 2:
        pair = lane_weights(weights.table[rows[:, None], [served, rival]], weights.lag, lane)
        difference = pair[:, 0] - pair[:, 1]
    else:
        difference = lane_weights(weights.table[rows], weights.lag, lane)[:, 0] * (served - rival)
    votes: Floats = difference * weights.inputs[:size] * (rows != NO_ROW)
    base = weights.figures[INTERCEPT, lane] * ((served == 1) - (rival == 1))
    ours, theirs = (math.log(max(probabilities[at], 1e-300)) for at in (served, rival))
    total, usual = votes.sum(), weights.figures[MARGIN, lane]
    if abs(total) > 1e-6 * usual:
        votes *= (ours - theirs - base) / total
    else:  # a tie, where that quotient would be one of rounding errors
        votes *= weights.figures[SLOPE, lane] / usual if usual else 0.0
    votes[0] += base
    return votes


def _cell(learner: Learner, members: Ints, shares: Floats, names: Sequence[Hashable]) -> str:
    """The average of the cells of these units, which pick the same fields."""
    model, record = learner.model, learner.row.rows.record
    units, keys = model.units, record.keys[: record.state.size]
    picks, parts = units.picks[members], []
    for field in picks[0].tolist():
        if not field:
            continue
        key, position = int(units.fields.keys[field]), units.positions[field]
        if position == ABSENT:
            parts.append(f"{_field_name(learner, key)} missing")
            continue
        at = int(_places_of(keys, key)[-1])
        if not key & IS_NUMBER:
            parts.append(str(names[at]))
            continue
        scales, shifts = (
            units.scales[members][picks == field],
            units.shifts[members][picks == field],
        )
        lows = (np.floor(position * scales + shifts) - shifts) / scales
        count, squares = model.scaler.statistics[max(model.line.rows[at], 0), [COUNT, SQUARES]]
        deviation, here = math.sqrt(squares / max(count, 1)), model.curves.inputs[at]
        low, high = (
            record.values[at] + (_standardized_at(edge) - here) * deviation
            for edge in np.array([lows, lows + 1 / scales]) @ shares / shares.sum()
        )
        parts.append(f"{names[at]} {_range(low, high)}")
    return " and ".join(sorted(parts))


def _standardized_at(position: float) -> float:
    """The inverse of how `add_cells` places a number."""
    return math.copysign((abs(position) / 2 + 1) ** 2 - 1, position)


def _places_of(keys: Ints, field: int) -> Ints:
    """Where the field's number, or its categories, are among these keys."""
    mask = -1 if field & IS_NUMBER else FIELD_BITS | IS_NUMBER
    return np.flatnonzero((keys & mask == field & mask) & (keys > LAST_BUCKET_KEY))


def _field_name(learner: Learner, field: int) -> str:
    for row in _places_of(learner.model.index.keys[: len(learner.names)], field).tolist():
        name = str(learner.names[row])
        if field & IS_NUMBER or "=" in name:
            return name if field & IS_NUMBER else name.partition("=")[0]
    return "a field"


def _range(low: float, high: float) -> str:
    """Rounded outwards, to two digits of its width."""
    if not high > low:
        return f"is {low:g}"
    decimals = 1 - math.floor(math.log10(high - low))
    step = 10.0**-decimals
    ends = math.floor(low / step) * step, math.ceil(high / step) * step
    return " to ".join(f"{end:.{max(decimals, 0)}f}" for end in ends)
