"""Association units, through which the second perceptron sees curves.

A unit picks one to four fields, and names the cell that a record falls in: a category as it is,
a number on a shifted grid. Each unit has `CELLS` rows of weights, among which cells are hashed.
Units that carry nothing are drawn again now and then, mostly from the fields of those that do.
"""

import math

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, IntTable, State, Struct, inner, state, struct
from streamlearn.learner.index_kernel import Index, add_row, enter_new_rows, find_row
from streamlearn.learner.weights_kernel import LONG, NO_ROW, Weights, clear, weight
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER, scramble
from streamlearn.records.rows_kernel import Record

MOST_UNITS, MOST_PICKS, MOST_FIELDS = 128, 4, 512
CELL_BITS = 7
CELLS = 1 << CELL_BITS
CELL_VALUE = 0.25
ABSENT, FIRST_CATEGORY, GRID_ORIGIN = -100.0, 100.0, 1024.0
"""Positions that no number has. The origin keeps all coordinates above 0."""
WIDTH = 0.4
"""Of a grid, for each field that its unit picks; times a random factor from a half to two."""
LEAST_COVERAGE = 0.04
"""A field becomes usable at twice this."""
REDRAWN_SHARE, FAVOURED_SHARE = 1 / 8, 0.6


@state
class UnitsState(State):
    count: int
    usable_fields: int
    draws: int
    """Numbers drawn so far: the state of the random generator."""
    redraw_at: int
    """In updates of the curves."""


@struct
class Units(Struct):
    state: UnitsState
    fields: Index
    """A field's row, by `field_key`. Row 0 stands for no field."""
    coverage: Floats
    """The share of recent mistakes in which a field had one value: not none, nor several words."""
    usable: Ints
    """Whether that is enough for units to pick it."""
    picks: IntTable
    """By unit and pick, as are the two tables below. The nth unit has `1 + n % 4` picks."""
    scales: FloatTable
    shifts: FloatTable
    drawn_at: Ints
    positions: Floats
    """Where the record at hand lies in each field."""
    picked: FloatTable
    """Those positions, by unit and pick."""
    merits: Floats
    ranking: Ints


def units_for(labels: int) -> int:
    """With many labels each unit costs more, so there are fewer."""
    return min(MOST_UNITS, max(16 * MOST_UNITS // labels // MOST_PICKS, 1) * MOST_PICKS)


@inner
def field_key(key: int) -> int:
    return key if key & IS_NUMBER else key & FIELD_BITS | 2


@inner
def add_cells(units: Units, record: Record, weights: Weights) -> None:
    """Append the record's cells to inputs that begin with its standardized values."""
    keys, inputs, rows, positions = record.keys, weights.inputs, weights.rows, units.positions
    for at in range(units.fields.state.size):
        positions[at] = ABSENT
    for at in range(1, record.state.size):
        field = np.uint64(max(find_row(units.fields, field_key(keys[at])), 0))
        if keys[at] & IS_NUMBER:  # cells widen away from the mean, where records are few
            positions[field] = math.copysign(2 * math.sqrt(1 + abs(inputs[at])) - 2, inputs[at])
        else:
            positions[field] = FIRST_CATEGORY + 16 * (keys[at] >> 1 & 0xFFFFF)
    positions[0] = ABSENT
    picks, picked, size = units.picks, units.picked, weights.state.size
    for first in range(0, units.state.count, MOST_PICKS):
        for extra in range(MOST_PICKS):
            for pick in range(1 + extra):
                picker = np.uint64(first + extra)
                picked[picker, pick] = positions[np.uint64(picks[picker, pick])]
    # With no lookups and a fixed stride, this loop runs on several units at once.
    flat, scales, shifts = picked.ravel(), units.scales.ravel(), units.shifts.ravel()
    for unit in range(units.state.count):
        cell = np.uint64(0)
        for pick in range(MOST_PICKS):
            own = np.uint64(MOST_PICKS * unit + pick)
            mixed = cell + np.uint64(np.int64(flat[own] * scales[own] + shifts[own]))
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            cell = mixed if pick <= unit & MOST_PICKS - 1 else cell
        place = np.uint64(size + unit)
        rows[place] = (unit << CELL_BITS) + np.int64(cell >> np.uint64(64 - CELL_BITS))
        inputs[place] = CELL_VALUE
    weights.state.size = size + units.state.count


@inner
def renew(units: Units, record: Record, weights: Weights, squares: Floats) -> None:
    """After a mistake: take note of new fields, and draw some units again if that is due."""
    counts, updates = units.state, weights.state.updates
    before, ranked = counts.usable_fields, 0
    new = _note_fields(units, record, max(1 / max(updates, 1), 0.01))
    changed = new > 0 or counts.usable_fields < before
    if not changed and updates >= counts.redraw_at:
        counts.redraw_at = updates + 30 + updates // 50
        _make_room_for_fields(units)
        if counts.usable_fields:
            ranked = counts.count
            _rank(units, weights, squares)
    left = int(ranked * REDRAWN_SHARE)
    for place in range(counts.count if changed else ranked // 2):
        unit = place if changed else units.ranking[place]
        due = left > 0 and updates - units.drawn_at[unit] >= 2 * (counts.redraw_at - updates)
        for pick in range(MOST_PICKS):
            due |= units.picks[unit, pick] > 0 and not units.usable[units.picks[unit, pick]]
        if _random(units) * counts.usable_fields < new or due:
            left -= 1
            _draw(units, unit, ranked)
            units.drawn_at[unit] = updates
            for row in range(unit * CELLS, (unit + 1) * CELLS):
                clear(weights, row)
                squares[row] = 0.0


@inner
def _note_fields(units: Units, record: Record, rate: float) -> int:
    """Update each field's coverage. Returns how many have just become usable."""
    keys, size, coverage, new = record.keys, record.state.size, units.coverage, 0
    for field in range(units.fields.state.size):
        coverage[field] = max(coverage[field] * (1 - rate), 1e-9)
    for at in range(1, size):
        key = field_key(keys[at])
        if key != field_key(keys[at - 1]) and (at + 1 == size or key != field_key(keys[at + 1])):
            field = find_row(units.fields, key)
            if field == NO_ROW and units.fields.state.size < MOST_FIELDS:
                field = add_row(units.fields, key)
            coverage[max(field, 0)] += rate
    coverage[0] = 0.0
    for field in range(units.fields.state.size):
        usable = int(coverage[field] > LEAST_COVERAGE * (2 - units.usable[field]))
        new += int(usable > units.usable[field])
        units.state.usable_fields += usable - units.usable[field]
        units.usable[field] = usable
    return new


@inner
def _make_room_for_fields(units: Units) -> None:
    """Seldom-seen fields, such as counts of words, must not keep a new field out for good."""
    fields, last = units.fields, 0
    if fields.state.size == MOST_FIELDS:
        for field in range(MOST_FIELDS):
            last = field if units.coverage[field] > LEAST_COVERAGE else last
        for unit in range(units.state.count):
            for pick in range(MOST_PICKS):
                last = max(last, units.picks[unit, pick])
        for field in range(last + 1, MOST_FIELDS):
            units.state.usable_fields -= units.usable[field]
            units.coverage[field], units.usable[field] = 0.0, 0
        for slot in range(len(fields.slots)):
            fields.slots[slot] = NO_ROW
        fields.state.size, fields.state.entered = last + 1, 0
        enter_new_rows(fields)


@inner
def _rank(units: Units, weights: Weights, squares: Floats) -> None:
    """Order the units by how much their votes vary among the records that were got wrong."""
    merits, ranking, count = units.merits, units.ranking, units.state.count
    for unit in range(count):
        merits[unit] = 0.0
        for vector in range(weights.state.labels if weights.state.labels > 2 else 1):
            total = mean = square = 0.0
            for row in range(unit * CELLS, (unit + 1) * CELLS):
                vote = weight(weights, row, vector, LONG)
                total += squares[row]
                mean, square = mean + squares[row] * vote, square + squares[row] * vote * vote
            merits[unit] += square / total - (mean / total) ** 2 if total > 0 else 0.0
        place = unit
        while place and merits[ranking[place - 1]] > merits[unit]:
            ranking[place] = ranking[place - 1]
            place -= 1
        ranking[place] = unit


@inner
def _draw(units: Units, unit: int, ranked: int) -> None:
    picks, wanted = units.picks, 1 + unit % MOST_PICKS
    found = 0
    for _ in range(8 * MOST_FIELDS if units.state.usable_fields else 0):
        field = 1 + int(_random(units) * (units.fields.state.size - 1))
        if ranked and _random(units) < FAVOURED_SHARE:
            good = units.ranking[ranked - 1 - int(ranked / 4 * _random(units) ** 2)]
            field = picks[good, int(_random(units) * (1 + good % MOST_PICKS))]
        fits = field > 0 and units.usable[field] > 0
        for earlier in range(found):
            fits &= picks[unit, earlier] != field
        if fits:
            picks[unit, found] = field
            found += 1
            if found == min(wanted, units.state.usable_fields):
                break
    for pick in range(wanted):
        picks[unit, pick] *= pick < found
        units.scales[unit, pick] = 2 ** (2 * _random(units) - 1) / (WIDTH * max(found, 1))
        units.shifts[unit, pick] = GRID_ORIGIN + _random(units)


@inner
def _random(units: Units) -> float:
    units.state.draws += 1
    return (scramble(scramble(units.state.draws)) >> 11) * 2.0**-53 + 0.5
