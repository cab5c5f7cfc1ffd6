"""A perceptron's state, and the table that finds each feature's row by its key."""

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, Struct, inner, struct
from streamlearn.records.hash_kernel import IS_NUMBER, scramble
from streamlearn.records.rows_kernel import NO_SLOT, Record, Rows

# A row holds its feature's running statistics, then five lanes for each weight vector.
COUNT, MEAN, SQUARES, ERA, WEIGHTS = range(5)
RAW, SHORT, LONG, OVERALL, MOVED = range(5)
LANES = 5
SERVED_LANES = 4

NEW_LABEL = -2

# Keys below this are the bias and the hidden units; hash buckets follow it.
FIRST_BUCKET_KEY, LAST_BUCKET_KEY = 1 << 22, 1 << 32


@struct
class Weights(Struct):
    """Two labels share one weight vector, which scores the second. More have one each."""

    standardize: int
    frozen: int
    """Whether the statistics are final, because the records now only repeat."""
    average: int
    hidden: int
    seed: int
    labels: int
    vacant: int
    """Whether no label has place 0 yet, so that it cannot be served."""

    size: int
    keys: Ints
    table: FloatTable
    limit: int
    """Past this many rows, new features share `buckets` rows."""
    buckets: int
    hashing: int

    seen: int
    updates: int
    moved_weight: float
    """The sample weight of the updates that the MOVED lane has added up."""
    era: int
    lag: Floats
    """For each average: it is the raw weights, less this times its own lane."""
    errors: Floats
    leader: int

    margins: Floats
    temperature: float
    curvature: float


@struct
class Workspace(Struct):
    """What a learner can rebuild or lose without any effect on its results."""

    index: Ints
    """Open addressing, at most half full: the row of a key, or `NO_SLOT`."""
    indexed: int
    inputs: Floats
    slots: Ints
    scores: FloatTable
    probabilities: Floats
    rival: int
    """The label that the last record was mistaken for, if it caused an update."""


@struct
class Outcomes(Struct):
    """For each row of a batch: its label, and what the learner made of it."""

    labels: Ints
    places: Ints
    """The learner's place for each of the batch's labels, or `NEW_LABEL`."""
    weights: Floats
    """Empty when every row weighs 1."""
    served: Ints
    rivals: Ints
    probabilities: FloatTable
    """A column for each of the learner's places. Empty when not wanted."""


@inner
def _probe(model: Weights, work: Workspace, key: int) -> int:
    index, keys = work.index, model.keys
    mask = len(index) - 1
    at = scramble(key) & mask
    while index[at] != NO_SLOT and keys[index[at]] != key:
        at = (at + 1) & mask
    return at


@inner
def index_new_rows(model: Weights, work: Workspace) -> None:
    while work.indexed < model.size:
        work.index[_probe(model, work, model.keys[work.indexed])] = work.indexed
        work.indexed += 1


@inner
def _bucket_key(model: Weights, key: int) -> int:
    return FIRST_BUCKET_KEY + 2 * ((key >> 1) % model.buckets) + (key & IS_NUMBER)


@inner
def find_row(model: Weights, work: Workspace, key: int) -> int:
    row = int(work.index[_probe(model, work, key)])
    if row == NO_SLOT and model.hashing:
        return int(work.index[_probe(model, work, _bucket_key(model, key))])
    return row


@inner
def find_rows(model: Weights, work: Workspace, record: Record) -> None:
    """Fill in the record's slots, for the keys that have rows."""
    keys, slots, first_tries, index = record.keys, record.slots, work.slots, work.index
    unknown = 0
    for at in range(record.size):
        unknown += slots[at] == NO_SLOT
    if not unknown:
        return
    # Most keys are where they are first looked for. A loop with no branch waits for all that
    # memory at once, where probing would wait for each key in turn.
    for at in range(record.size):
        first_tries[at] = index[np.uint64(scramble(keys[at]) & len(index) - 1)]
    for at in range(record.size):
        slots[at] = first_tries[at] if model.keys[first_tries[at]] == keys[at] else NO_SLOT
    for at in range(record.size):
        if slots[at] == NO_SLOT:
            slots[at] = find_row(model, work, keys[at])


@inner
def add_row(model: Weights, work: Workspace, key: int) -> int:
    """A row for a feature that `find_row` did not find: its own, or its bucket's."""
    if model.hashing or model.size >= model.limit:
        model.hashing = 1
        key = _bucket_key(model, key)
    at = _probe(model, work, key)
    if work.index[at] == NO_SLOT:
        work.index[at], model.keys[model.size] = model.size, key
        model.size += 1
        work.indexed += 1
    return int(work.index[at])


def find_sources(model: Weights, work: Workspace, rows: Rows, first: int) -> None:
    """For each of the table's rows from `first` on, put the column that made it in `work.slots`."""
    for column in range(rows.width):
        row = find_row(model, work, rows.column_keys[column])
        if row >= first:
            work.slots[row - first] = column
