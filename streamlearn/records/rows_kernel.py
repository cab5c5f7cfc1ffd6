"""Records as kernels see them, and the one order in which a record's features are taken."""

import numpy as np

from streamlearn.jit import Floats, Ints, StridedTable, Struct, inner, struct
from streamlearn.records.hash_kernel import scramble
from streamlearn.records.values import MAX_MAGNITUDE

BIAS_KEY = 0
NO_SLOT = -1


@struct
class Rows(Struct):
    """The arrays of a `Features`, of whose columns the first `width` count."""

    width: int
    steady: int
    """Whether all rows have the same keys, which never change."""
    column_keys: Ints
    columns: StridedTable
    starts: Ints
    keys: Ints
    values: Floats


@struct
class Record(Struct):
    """Scratch for the record at hand: the bias, then its features by rising key.

    Floating-point sums depend on their order. Taking features by key makes them the same
    however the record was written.
    """

    size: int
    keys: Ints
    values: Floats
    slots: Ints
    """A learner's row for each key, kept for as long as the key stays in its place."""
    given_size: int
    given_keys: Ints
    given_values: Floats
    order: Ints
    complete: int
    """Whether the last row was a steady one with no gap, so that `order` fits the columns."""

    def make_room(self, features: int) -> None:
        if features >= len(self.keys):
            room = 2 * features + 1
            for name in ("keys", "given_keys", "order"):
                setattr(self, name, np.zeros(room, np.int64))
            self.values, self.given_values = np.ones(room), np.ones(room)
            self.slots, self.given_size = np.full(room, NO_SLOT), 0


@inner
def load(record: Record, rows: Rows, row: int) -> bool:
    """Make a row the record at hand. False if one of its numbers is unusable."""
    if record.complete and _load_like_the_last(record, rows, row):
        return True
    keys, values, order = record.given_keys, record.given_values, record.order
    column_keys, columns = rows.column_keys, rows.columns
    size = 0
    usable = True
    for column in range(rows.width):
        value = columns[row, column]
        keys[size], values[size] = column_keys[column], value
        size += value == value
        usable &= not abs(value) > MAX_MAGNITUDE
    if len(rows.keys):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            value = rows.values[entry]
            keys[size], values[size] = rows.keys[entry], value
            size += value == value

    if size != record.given_size:
        record.given_size = size
        for at in range(size):
            order[at] = at
    # Most streams repeat their fields in one order, so the last record's order usually serves.
    while not _take_in_order(record):
        _sort(order, keys, size)
    record.complete = rows.steady and record.size == rows.width + 1
    return usable


@inner
def _load_like_the_last(record: Record, rows: Rows, row: int) -> bool:
    values, order, columns = record.values, record.order, rows.columns
    total = 0.0
    for at in range(rows.width):
        values[at + 1] = value = columns[np.uint64(row), np.uint64(order[at])]
        total += abs(value)
    return total <= MAX_MAGNITUDE  # not so after a NaN


@inner
def _take_in_order(record: Record) -> bool:
    given_keys, given_values, order = record.given_keys, record.given_values, record.order
    keys, values, slots = record.keys, record.values, record.slots
    size = 1
    previous = BIAS_KEY
    for at in range(record.given_size):
        source = np.uint64(order[at])
        key = given_keys[source]
        if key < previous:
            return False
        if key > previous:
            if key != keys[size]:
                keys[size], slots[size] = key, NO_SLOT
            values[size] = given_values[source]
            size += 1
            previous = key
    record.size = size
    return True


@inner
def _sort(order: Ints, keys: Ints, size: int) -> None:
    """numba's own sorts allocate, and take seconds to compile."""
    if size <= 256:  # counting each key's rank is quadratic, but free of branches
        for at in range(size):
            key, rank = keys[at], 0
            for other in range(size):
                rank += keys[other] - (other < at) < key
            order[rank] = at
        return
    gap = 1  # Shell sort
    while gap < size // 9:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, size):
            moving = order[at]
            key = keys[np.uint64(moving)]
            to = at
            while to >= gap and keys[np.uint64(order[np.uint64(to - gap)])] > key:
                order[np.uint64(to)] = order[np.uint64(to - gap)]
                to -= gap
            order[to] = moving
        gap //= 3


def fingerprint(record: Record) -> int:
    """A hash of the record at hand."""
    total = 0
    for at in range(record.size):
        total += scramble(record.keys[at] ^ int(np.float64(record.values[at]).view(np.int64)))
    return total
