"""Records as kernels see them, and the one order in which a record's features are taken."""

from typing import Self

import numpy as np

from streamlearn.jit import Floats, Ints, State, Struct, inner, opener, state, struct
from streamlearn.records.batch import Features
from streamlearn.records.hash_kernel import scramble
from streamlearn.records.values import MAX_MAGNITUDE

BIAS_KEY = 0


@state
class RecordState(State):
    size: int
    given_size: int


@struct
class Record(Struct):
    """The record that was loaded last: the bias, then its features by rising key.

    Floating-point sums depend on their order. Taking features by key makes them the same
    however the record was written.
    """

    state: RecordState
    keys: Ints
    values: Floats
    given_keys: Ints
    given_values: Floats
    order: Ints
    """Sorts the given features. Most streams repeat their fields, so the last order often fits."""

    @classmethod
    def with_room(cls, features: int) -> Self:
        keys, given_keys, order = np.zeros((3, features + 1), np.int64)
        values, given_values = np.ones((2, features + 1))
        return cls(RecordState(), keys, values, given_keys, given_values, order)


@state
class RowsState(State):
    row_step: int
    column_step: int


@struct
class Rows(Struct):
    """The arrays of a `Features`, and room for any one of its records."""

    state: RowsState
    column_keys: Ints
    columns: Floats
    """The table in memory order, in which `state` finds a cell."""
    starts: Ints
    keys: Ints
    values: Floats
    record: Record

    @classmethod
    def of(cls, features: Features) -> Self:
        entries = int(np.diff(features.starts).max(initial=0)) if len(features.keys) else 0
        columns, (count, width) = features.columns, features.columns.shape
        by_column = columns.strides[0] < columns.strides[1]
        return cls(
            RowsState(1, count) if by_column else RowsState(width, 1),
            np.require(features.column_keys, np.int64, "C"),
            np.require(columns.ravel("F" if by_column else "C"), np.float64, "A"),
            np.require(features.starts, np.int64, "C"),
            np.require(features.keys, np.int64, "C"),
            np.require(features.values, np.float64, "C"),
            Record.with_room(len(features.column_keys) + entries),
        )


@inner
def load(rows: Rows, row: int) -> bool:
    """Put a row in `rows.record`. False if one of its numbers is too large."""
    record = rows.record
    keys, values = record.given_keys, record.given_values
    column_keys, columns = rows.column_keys, rows.columns
    size = 0
    usable = True
    first, step = row * rows.state.row_step, rows.state.column_step
    for column in range(len(column_keys)):
        value = columns[np.uint64(first + column * step)]
        keys[np.uint64(size)], values[np.uint64(size)] = column_keys[column], value
        size += value == value
        usable &= not abs(value) > MAX_MAGNITUDE
    own_keys, own_values = rows.keys, rows.values
    if len(own_keys):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            value = own_values[np.uint64(entry)]
            keys[np.uint64(size)], values[np.uint64(size)] = own_keys[np.uint64(entry)], value
            size += value == value
            usable &= not abs(value) > MAX_MAGNITUDE

    order = record.order
    if size != record.state.given_size:
        record.state.given_size = size
        for at in range(size):
            order[at] = at
    while not _take_in_order(record):
        _sort(order, keys, size)
    return usable


@inner
def _take_in_order(record: Record) -> bool:
    given_keys, given_values, order = record.given_keys, record.given_values, record.order
    keys, values = record.keys, record.values
    size = 1
    previous = BIAS_KEY
    rising = True
    for at in range(record.state.given_size):
        source = np.uint64(order[at])
        key = given_keys[source]
        keys[np.uint64(size)], values[np.uint64(size)] = key, given_values[source]
        size += key > previous  # a repeated word counts once
        rising &= key >= previous
        previous = key
    record.state.size = size
    return rising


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


_open_rows = opener(Rows)


def fingerprint(addresses: Ints) -> int:
    """A hash of the first row, never negative; or -1 if one of its numbers is too large."""
    rows = _open_rows(addresses)
    if not load(rows, 0):
        return -1
    keys, values = rows.record.keys, rows.record.values
    total = 0
    for at in range(rows.record.state.size):
        total ^= scramble(keys[at] ^ np.float64(values[at]).view(np.int64))
    return total >> 1 & (1 << 62) - 1
