"""A perceptron's state, and the table that finds each feature's row by its key."""

from streamlearn.jit import Floats, FloatTable, Ints, Struct, inner, struct
from streamlearn.records.hash_kernel import IS_NUMBER, scramble
from streamlearn.records.rows_kernel import NO_SLOT

# A row holds its feature's running statistics, then five lanes for each weight vector.
COUNT, MEAN, SQUARES, ERA, WEIGHTS = range(5)
RAW, SHORT, LONG, OVERALL, MOVED = range(5)
LANES = 5
SERVED_LANES = 4

# Keys below this are the bias and the hidden units; hash buckets follow it.
FIRST_BUCKET_KEY = 1 << 22


@struct
class Weights(Struct):
    """Two labels share one weight vector, which scores the second. More have one each."""

    standardize: int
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
