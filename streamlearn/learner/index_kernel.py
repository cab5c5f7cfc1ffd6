"""Finds the row that a feature's key has in a model's tables."""

import numpy as np

from streamlearn.jit import Ints, State, Struct, inner, state, struct
from streamlearn.learner.weights_kernel import NO_ROW
from streamlearn.records.hash_kernel import IS_NUMBER, scramble
from streamlearn.records.rows_kernel import Record

# Keys below the first are the bias and the hidden units. Those up to the last are hash buckets.
FIRST_BUCKET_KEY, LAST_BUCKET_KEY = 1 << 22, 1 << 32


@state
class IndexState(State):
    size: int
    """How many rows are in use."""
    limit: int
    """Past this many rows, new features share `buckets` pairs of rows."""
    buckets: int
    hashing: int
    entered: int
    """How many rows `slots` knows of."""


@struct
class Index(Struct):
    state: IndexState
    keys: Ints
    """By row, with spare ones at the end."""
    slots: Ints
    """A hash table of rows with open addressing, at most half full."""


@inner
def _probe(index: Index, key: int) -> int:
    slots, keys = index.slots, index.keys
    mask = len(slots) - 1
    at = scramble(key) & mask
    while slots[at] != NO_ROW and keys[slots[at]] != key:
        at = (at + 1) & mask
    return at


@inner
def enter_new_rows(index: Index) -> None:
    counts = index.state
    while counts.entered < counts.size:
        index.slots[_probe(index, index.keys[counts.entered])] = counts.entered
        counts.entered += 1


@inner
def _bucket_key(index: Index, key: int) -> int:
    return FIRST_BUCKET_KEY + 2 * ((key >> 1) % max(index.state.buckets, 1)) + (key & IS_NUMBER)


@inner
def find_row(index: Index, key: int) -> int:
    row = int(index.slots[_probe(index, key)])
    if row == NO_ROW and index.state.hashing:
        return int(index.slots[_probe(index, _bucket_key(index, key))])
    return row


@inner
def find_rows(index: Index, record: Record, rows: Ints) -> None:
    """Set each feature's row, or `NO_ROW`. `rows` must still hold those of an earlier record."""
    wanted, keys, slots, size = record.keys, index.keys, index.slots, record.state.size
    moved = 0
    for at in range(size):
        moved += keys[np.uint64(max(rows[at], 0))] != wanted[at]
    if moved:
        # Most keys are where they are first looked for. A loop with no branch waits for all that
        # memory at once, where probing would wait for each key in turn.
        for at in range(size):
            rows[at] = slots[np.uint64(scramble(wanted[at]) & len(slots) - 1)]
        for at in range(size):
            rows[at] = rows[at] if keys[np.uint64(max(rows[at], 0))] == wanted[at] else NO_ROW
        for at in range(size):
            if rows[at] == NO_ROW:
                rows[at] = find_row(index, wanted[at])


@inner
def add_row(index: Index, key: int) -> int:
    """A row for a feature that `find_rows` did not find: its own, or its bucket's."""
    counts = index.state
    if counts.hashing or counts.size >= counts.limit:
        counts.hashing = 1
        key = _bucket_key(index, key)
    at = _probe(index, key)
    if index.slots[at] == NO_ROW:
        index.slots[at], index.keys[counts.size] = counts.size, key
        counts.size += 1
        counts.entered += 1
    return int(index.slots[at])
