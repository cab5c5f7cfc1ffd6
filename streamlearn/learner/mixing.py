"""Averages of learners that see parts of one stream (iterative parameter mixing).

Everything is averaged and nothing is summed, the scalers' statistics included, so a record counts
once however often it has been mixed. The scalers then agree, and so the weights are comparable.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints
from streamlearn.learner.learner import Learner
from streamlearn.learner.table_kernel import (
    COUNT,
    FIRST_BUCKET_KEY,
    LANES,
    MEAN,
    MOVED,
    OVERALL,
    RAW,
    SERVED_LANES,
    SQUARES,
    WEIGHTS,
    Weights,
)
from streamlearn.records.batch import MAX_LABELS, Label
from streamlearn.records.hash_kernel import IS_NUMBER
from streamlearn.records.labels import Labels

Identity = Callable[[Label], Label]
"""The same for all spellings of one label."""


def mixed(learners: Sequence[Learner], shares: Floats, identity: Identity) -> Learner:
    """The weighted average. A feature or label that a learner lacks has the weight 0 in it."""
    shares = shares / shares.sum()
    labels, spellings = Labels(), dict[Label, Label]()
    for label in (label for learner in learners for label in learner.labels.places):
        if len(labels.places) < MAX_LABELS:
            labels.place(spellings.setdefault(identity(label), label))
    models = [learner.model for learner in learners]
    buckets = min(model.buckets for model in models)
    # A bucket stands for other features in a model that has another number of them.
    usable = [np.flatnonzero(~_is_bucket(model) | (model.buckets == buckets)) for model in models]
    all_keys = np.concatenate([m.keys[rows] for m, rows in zip(models, usable, strict=True)])
    keys, firsts, targets = np.unique(all_keys, return_index=True, return_inverse=True)
    ends = np.cumsum([len(rows) for rows in usable])
    parts = list(map(_Part, learners, shares, usable, np.split(targets, ends[:-1])))

    def average(field: str) -> Floats:
        return np.asarray(shares @ np.array([getattr(model, field) for model in models]))

    seen = round(float(average("seen")))
    weights = np.zeros((len(keys), _vectors(labels), SERVED_LANES))
    for part in parts:
        served = np.stack([part.learner.lane(lane) for lane in range(SERVED_LANES)], axis=2)
        relabelled = _relabelled(served[part.rows], part.learner.labels, labels, identity)
        weights[part.targets] += part.share * relabelled
    lag = np.ones(SERVED_LANES)
    lag[OVERALL] = 1 / max(seen, 1)
    lanes = np.zeros((*weights.shape[:2], LANES))
    lanes[..., :SERVED_LANES] = (weights[..., RAW, None] - weights) / lag
    lanes[..., RAW] = weights[..., RAW]
    model = Weights.restore(
        models[0].fields()
        | {
            "labels": max(len(labels.values), 2),
            "vacant": labels.vacant,
            "size": len(keys),
            "keys": keys,
            "table": np.hstack([_statistics(parts, len(keys), seen), lanes.reshape(len(keys), -1)]),
            "limit": min(model.limit for model in models),
            "buckets": buckets,
            "hashing": any(model.hashing for model in models),
            "seen": seen,
            "moved_weight": 0.0,
            "era": 0,
            "lag": lag,
            "errors": average("errors"),
            "leader": int(average("errors").argmin()),
            "margins": average("margins"),
            "temperature": float(average("temperature")),
        }
    )
    names = [part.learner.names[row] for part in parts for row in part.rows.tolist()]
    return Learner(model, labels, [names[first] for first in firsts.tolist()])


def adopt(learner: Learner, source: Learner, identity: Identity, most_labels: int) -> None:
    """Take over another's weights and scaler.

    The learner keeps what describes its own records: the order and spelling of its labels, its
    count of updates, its margin bound, and which lane serves it best.
    """
    model, given = learner.model, source.model
    for label in source.labels.places:
        known = set(map(identity, learner.labels.places))
        if identity(label) not in known and len(known) < most_labels:
            learner.add_label(label)
    keys, table = given.keys[: given.size], given.table[: given.size]
    lanes = table[:, WEIGHTS:].reshape(given.size, -1, LANES)
    lanes = _relabelled(lanes, source.labels, learner.labels, identity)
    moved = model.table[: model.size, WEIGHTS + MOVED :: LANES]
    _, own_rows, rows = np.intersect1d(model.keys[: model.size], keys, True, return_indices=True)
    lanes[..., MOVED] = 0.0
    lanes[rows, :, MOVED] = moved[own_rows]
    bound_holds = not np.delete(moved, own_rows, axis=0).any()
    if not model.seen:
        model.errors, model.margins = given.errors.copy(), given.margins.copy()
        model.leader, model.temperature = given.leader, given.temperature
    model.seen, model.era, model.lag = given.seen, given.era, given.lag.copy()
    model.limit, model.buckets, model.hashing = given.limit, given.buckets, given.hashing
    learner.names = list(source.names)
    learner.replace_rows(keys, np.hstack([table[:, :WEIGHTS], lanes.reshape(given.size, -1)]))
    if not bound_holds:
        learner.restart_margin_bound()


@contextmanager
def steady_average(learner: Learner) -> Iterator[None]:
    """Keep the overall average's line in place while the scaler's means move under it.

    Skewed labels pull the means aside, and that lane is too slow to follow by itself.
    """
    model = learner.model
    keys, means = model.keys[: model.size].copy(), model.table[: model.size, MEAN].copy()
    yield
    _, before, after = np.intersect1d(keys, model.keys[: model.size], True, return_indices=True)
    varied = model.table[after, SQUARES] > 0
    before, after = before[varied], after[varied]
    count, mean, squares = model.table[after][:, [COUNT, MEAN, SQUARES]].T
    shift = (mean - means[before]) / np.sqrt(squares / count) * count / max(model.seen, 1)
    intercepts = shift @ learner.lane(OVERALL)[after]
    model.table[0, WEIGHTS + OVERALL :: LANES] -= intercepts / model.lag[OVERALL]


def confine(learner: Learner, rows: int) -> None:
    """Keep the table within so many rows from now on, buckets included.

    If it is too large already, numbers stay first, and then the strongest weights.
    """
    model = learner.model
    kept = np.ones(model.size, bool)
    is_bucket = _is_bucket(model)
    # Each bucket has two rows: one for numbers, one for categories.
    if model.buckets > (buckets := max((rows - 1 - model.hidden) // 10, 1)):
        model.buckets, kept = buckets, ~is_bucket
    model.limit = min(model.limit, rows - 2 * model.buckets)
    named = np.flatnonzero(~is_bucket)
    if len(named) > model.limit:
        keys, strength = model.keys[named], np.abs(learner.lane(RAW)[named]).max(axis=1)
        order = np.lexsort((-strength, keys & IS_NUMBER == 0, keys >= FIRST_BUCKET_KEY))
        kept[named[order[model.limit :]]] = False
        model.hashing = 1
    if not kept.all():
        learner.names = [learner.names[row] for row in np.flatnonzero(kept).tolist()]
        learner.replace_rows(model.keys[: model.size][kept], model.table[: model.size][kept])
        learner.restart_margin_bound()


@dataclass
class _Part:
    learner: Learner
    share: float
    rows: Ints
    targets: Ints
    """Where those rows stand in the mix."""


def _statistics(parts: Sequence[_Part], size: int, seen: int) -> FloatTable:
    """How often each number is present, and its mean and variance, in the blend of the parts."""
    present, mean, squares = np.zeros((3, size))
    for part in parts:
        own = part.learner.model.table[part.rows, :WEIGHTS]
        counted = own[:, COUNT] > 0
        own, at = own[counted], part.targets[counted]
        weight = part.share * own[:, COUNT] / max(part.learner.model.seen, 1)
        # In this form a constant keeps a variance of exactly 0, by which the scaler knows it.
        gap, fraction = own[:, MEAN] - mean[at], weight / (present[at] + weight)
        squares[at] += weight * own[:, SQUARES] / own[:, COUNT] + gap * present[at] * fraction * gap
        mean[at] += gap * fraction
        present[at] += weight
    present[np.abs(present - 1) < 1e-12] = 1.0  # the scaler asks whether a number is always there
    statistics = np.zeros((size, WEIGHTS))
    statistics[:, COUNT], statistics[:, MEAN] = present * seen, mean
    statistics[:, SQUARES] = squares * seen
    return statistics


def _relabelled(weights: FloatTable, old: Labels, new: Labels, identity: Identity) -> FloatTable:
    """A copy of weights, by row, vector and lane, for another order or number of labels."""
    places = {identity(label): at for label, at in new.places.items()}
    moves = {
        at: places[same] for name, at in old.places.items() if (same := identity(name)) in places
    }
    if _vectors(old) == 1:
        if _vectors(new) == 1:
            return -weights if any(at != to for at, to in moves.items()) else weights.copy()
        weights = np.concatenate([-weights, weights], axis=1)
    by_label = np.zeros((len(weights), max(len(new.values), 2), weights.shape[2]))
    by_label[:, list(moves.values())] = weights[:, list(moves)]
    return by_label if _vectors(new) > 1 else (by_label[:, 1:] - by_label[:, :1]) / 2


def _vectors(labels: Labels) -> int:
    return len(labels.values) if len(labels.values) > 2 else 1


def _is_bucket(model: Weights) -> np.typing.NDArray[np.bool_]:
    keys = model.keys[: model.size]
    return (keys >= FIRST_BUCKET_KEY) & (keys < FIRST_BUCKET_KEY + 2 * model.buckets)
