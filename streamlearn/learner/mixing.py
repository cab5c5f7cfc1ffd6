"""Averages of learners that see parts of one stream (iterative parameter mixing).

Everything is averaged and nothing is summed, the scalers' statistics included, so a record counts
once however often it has been mixed. The scalers then agree, and so the weights are comparable.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from streamlearn.checkpoint.learner import SavedLearner, SavedWeights
from streamlearn.jit import FloatCube, Floats, FloatTable, Ints, Mask
from streamlearn.learner.features_kernel import COUNT, MEAN, SQUARES, STATISTICS
from streamlearn.learner.index_kernel import FIRST_BUCKET_KEY
from streamlearn.learner.learner import Learner
from streamlearn.learner.storage import only_rows
from streamlearn.learner.weights_kernel import (
    LANES,
    LONG,
    OVERALL,
    RAW,
    all_lanes,
    as_stored,
    lane_weights,
    shift_average,
    vectors_for,
)
from streamlearn.records.batch import MAX_LABELS, Label
from streamlearn.records.hash_kernel import IS_NUMBER
from streamlearn.records.labels import Labels

CLEARLY_FEWER_ERRORS = 0.8

Identity = Callable[[Label], Label]
"""The same for all spellings of one label."""


@dataclass
class _Part:
    learner: SavedLearner
    share: float
    rows: Ints
    targets: Ints
    """Where those rows stand in the mix."""


def mixed(learners: Sequence[SavedLearner], shares: Floats, identity: Identity) -> SavedLearner:
    """The weighted average. A feature or label that a learner lacks has the weight 0 in it."""
    shares = shares / shares.sum()
    labels = Labels()
    for learner in learners:
        labels = _joined(labels, learner.labels, identity, MAX_LABELS)
    buckets = min(learner.buckets for learner in learners)
    # A bucket stands for other features in a model that has another number of them.
    usable = [np.flatnonzero(~_is_bucket(one) | (one.buckets == buckets)) for one in learners]
    all_keys = np.concatenate([one.keys[rows] for one, rows in zip(learners, usable, strict=True)])
    keys, firsts, targets = np.unique(all_keys, return_index=True, return_inverse=True)
    ends = np.cumsum([len(rows) for rows in usable])
    parts = list(map(_Part, learners, shares, usable, np.split(targets, ends[:-1])))

    lanes = np.zeros((len(keys), vectors_for(len(labels.values)), LANES))
    for part in parts:
        own = all_lanes(part.learner.line.table[part.rows], part.learner.line.lag)
        lanes[part.targets] += part.share * _relabelled(own, part.learner.labels, labels, identity)
    line = _mixed_weights([learner.line for learner in learners], shares, lanes)
    names = [part.learner.names[row] for part in parts for row in part.rows.tolist()]
    return replace(
        learners[0],
        labels=labels.values,
        names=[names[first] for first in firsts.tolist()],
        keys=keys,
        limit=min(learner.limit for learner in learners),
        buckets=buckets,
        hashing=any(learner.hashing for learner in learners),
        statistics=_statistics(parts, len(keys), line.seen),
        line=line,
        moved=np.zeros(lanes.shape[:2]),
        moved_weight=0.0,
    )


def _mixed_weights(all_: Sequence[SavedWeights], shares: Floats, lanes: FloatCube) -> SavedWeights:
    def average(field: str) -> Floats:
        return np.asarray(shares @ np.array([getattr(weights, field) for weights in all_]))

    seen = round(float(average("seen")))
    table, lag = as_stored(lanes, seen)
    return replace(
        all_[0],
        table=table,
        lag=lag,
        errors=average("errors"),
        margins=average("margins"),
        leader=int(average("errors").argmin()),
        seen=seen,
        temperature=float(average("temperature")),
    )


def adopted(
    own: SavedLearner, source: SavedLearner, identity: Identity, most_labels: int
) -> SavedLearner:
    """A learner with another's weights and scaler.

    It keeps what describes its own records: the order and spelling of its labels, its count of
    updates, its margin bound, and which lane serves it best.
    """
    labels = _joined(Labels(own.labels), source.labels, identity, most_labels)
    own_moved = _relabelled(own.moved[..., None], own.labels, labels, identity)[..., 0]
    moved = np.zeros((len(source.keys), own_moved.shape[1]))
    _, own_rows, rows = np.intersect1d(own.keys, source.keys, True, return_indices=True)
    bound_holds = not np.delete(own_moved, own_rows, axis=0).any()
    moved[rows] = own_moved[own_rows] * bound_holds
    line = replace(
        own.line if own.line.seen else source.line,
        table=_relabelled(source.line.table, source.labels, labels, identity),
        lag=source.line.lag,
        seen=source.line.seen,
        updates=own.line.updates,
    )
    return replace(
        source,
        labels=labels.values,
        line=line,
        moved=moved,
        moved_weight=own.moved_weight * bound_holds,
    )


def served_slowly(learner: SavedLearner, may_drift: bool) -> SavedLearner:
    """Serving a slow average: quick lanes win within a part by following its peculiarities."""
    errors = learner.line.errors
    drifting = may_drift and errors[LONG] < CLEARLY_FEWER_ERRORS * errors[OVERALL]
    return replace(learner, line=replace(learner.line, leader=LONG if drifting else OVERALL))


@contextmanager
def steady_average(learner: Learner) -> Iterator[None]:
    """Keep the overall average's line in place while the scaler's means move under it.

    Skewed labels pull the means aside, and that lane is too slow to follow by itself.
    """
    saved = learner.saved()
    keys, means = saved.keys.copy(), saved.statistics[:, MEAN].copy()
    yield
    saved = learner.saved()
    _, before, after = np.intersect1d(keys, saved.keys, True, return_indices=True)
    varied = saved.statistics[after, SQUARES] > 0
    before, after = before[varied], after[varied]
    count, mean, squares = saved.statistics[after][:, [COUNT, MEAN, SQUARES]].T
    shift = (mean - means[before]) / np.sqrt(squares / count) * count / max(saved.line.seen, 1)
    shift_average(learner.model.line, 0, OVERALL, shift @ learner.weights(OVERALL)[after])


def confined(learner: SavedLearner, rows: int) -> SavedLearner:
    """A learner whose table stays within so many rows, buckets included.

    If it is too large already, numbers stay first, and then the strongest weights.
    """
    is_bucket = _is_bucket(learner)
    # Each bucket has two rows: one for numbers, one for categories.
    buckets = min(learner.buckets, max((rows - 1 - learner.hidden) // 10, 1))
    kept = ~is_bucket | (buckets == learner.buckets)
    limit, named = min(learner.limit, rows - 2 * buckets), np.flatnonzero(~is_bucket)
    if overfull := len(named) > limit:
        keys, line = learner.keys[named], learner.line
        strength = np.abs(lane_weights(line.table[named], line.lag, RAW)).max(axis=1)
        order = np.lexsort((-strength, keys & IS_NUMBER == 0, keys >= FIRST_BUCKET_KEY))
        kept[named[order[limit:]]] = False
    learner = replace(learner, limit=limit, buckets=buckets, hashing=learner.hashing or overfull)
    if kept.all():
        return learner
    return only_rows(replace(learner, moved=np.zeros_like(learner.moved), moved_weight=0.0), kept)


def _statistics(parts: Sequence[_Part], size: int, seen: int) -> FloatTable:
    """How often each number is present, and its mean and variance, in the mix of the parts."""
    present, mean, squares = np.zeros((3, size))
    for part in parts:
        own = part.learner.statistics[part.rows]
        counted = own[:, COUNT] > 0
        own, at = own[counted], part.targets[counted]
        weight = part.share * own[:, COUNT] / max(part.learner.line.seen, 1)
        # In this form a constant keeps a variance of exactly 0, by which the scaler knows it.
        gap, fraction = own[:, MEAN] - mean[at], weight / (present[at] + weight)
        squares[at] += weight * own[:, SQUARES] / own[:, COUNT] + gap * present[at] * fraction * gap
        mean[at] += gap * fraction
        present[at] += weight
    present[np.abs(present - 1) < 1e-12] = 1.0  # the scaler asks whether a number is always there
    statistics = np.zeros((size, STATISTICS))
    statistics[:, COUNT], statistics[:, MEAN] = present * seen, mean
    statistics[:, SQUARES] = squares * seen
    return statistics


def _joined(labels: Labels, more: list[Label], identity: Identity, most: int) -> Labels:
    known = set(map(identity, labels.places))
    for label in more:
        if label is not None and identity(label) not in known and len(labels.places) < most:
            labels = labels.including(label)
            known.add(identity(label))
    return labels


def _relabelled(weights: FloatCube, old: list[Label], new: Labels, identity: Identity) -> FloatCube:
    """Weights by row, vector and lane, for another order or number of labels."""
    places = {identity(label): at for label, at in new.places.items()}
    moves = {
        at: places[same] for at, label in enumerate(old) if (same := identity(label)) in places
    }
    if len(old) <= 2:
        if len(new.values) <= 2:
            return -weights if any(at != to for at, to in moves.items()) else weights
        weights = np.concatenate([-weights, weights], axis=1)
    by_label = np.zeros((len(weights), max(len(new.values), 2), weights.shape[2]))
    by_label[:, list(moves.values())] = weights[:, list(moves)]
    return by_label if len(new.values) > 2 else (by_label[:, 1:] - by_label[:, :1]) / 2


def _is_bucket(learner: SavedLearner) -> Mask:
    return (learner.keys >= FIRST_BUCKET_KEY) & (
        learner.keys < FIRST_BUCKET_KEY + 2 * learner.buckets
    )
