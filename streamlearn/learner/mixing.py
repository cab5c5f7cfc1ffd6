"""Averages of learners that see parts of one stream (iterative parameter mixing).

Everything is averaged and nothing is summed, the scalers' statistics included, so a record counts
once however often it has been mixed. The scalers then agree, and so the weights are comparable.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamlearn.checkpoint.learner import SavedCurves, SavedLearner, SavedWeights
from streamlearn.jit import FloatCube, Floats, FloatTable, Ints, Mask
from streamlearn.learner import scaler_kernel as scaler
from streamlearn.learner.calibration_kernel import ERRORS, INTERCEPT, MIXED_CURVATURE
from streamlearn.learner.index_kernel import FIRST_BUCKET_KEY
from streamlearn.learner.learner import Learner
from streamlearn.learner.scaler_kernel import COUNT, MEAN, SQUARES
from streamlearn.learner.storage import is_number
from streamlearn.learner.units_kernel import CELLS, MOST_FIELDS, units_for
from streamlearn.learner.weights_kernel import (
    LANES,
    LONG,
    OVERALL,
    all_lanes,
    as_stored,
    shift_average,
    vectors_for,
)
from streamlearn.records.batch import MAX_LABELS, Label
from streamlearn.records.labels import Labels

CLEARLY_FEWER_ERRORS = 0.8

Identity = Callable[[Label], Label]
"""The same for all spellings of one label."""
Relabel = Callable[[FloatCube, list[Label]], FloatCube]
InOrder = Callable[[SavedWeights, SavedLearner], SavedWeights]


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

    def relabel(weights: FloatCube, old: list[Label]) -> FloatCube:
        return _relabelled(weights, old, labels, identity)

    def in_order(weights: SavedWeights, learner: SavedLearner) -> SavedWeights:
        return _in_order(weights, learner, labels, identity)

    lanes = np.zeros((len(keys), vectors_for(len(labels.values)), LANES))
    for part in parts:
        own = all_lanes(part.learner.line.table[part.rows], part.learner.line.lag)
        lanes[part.targets] += part.share * relabel(own, part.learner.labels)
    names = [part.learner.names[row] for part in parts for row in part.rows.tolist()]
    counted = round(_average(learners, shares, "counted"))
    counts = [_label_counts(learner, labels, identity) for learner in learners]
    negatives, positives = (shares @ np.array(counts)).tolist()
    return replace(
        learners[0],
        labels=labels.values,
        names=[names[first] for first in firsts.tolist()],
        keys=keys,
        limit=min(learner.limit for learner in learners),
        buckets=buckets,
        hashing=any(learner.hashing for learner in learners),
        counted=counted,
        statistics=_statistics(parts, keys, counted),
        line=_mixed_weights([in_order(one.line, one) for one in learners], shares, lanes),
        moved=np.zeros(lanes.shape[:2]),
        moved_weight=0.0,
        negatives=negatives,
        positives=positives,
        others=_average(learners, shares, "others"),
        curves=_mixed_curves(parts, len(keys), max(len(labels.values), 2), relabel, in_order),
    )


def _average(items: Sequence[Any], shares: Floats, field: str) -> Any:
    average = np.tensordot(shares, np.array([getattr(item, field) for item in items]), 1)
    return average if average.ndim else float(average)


def _mixed_weights(all_: Sequence[SavedWeights], shares: Floats, lanes: FloatCube) -> SavedWeights:
    seen, updates = (round(_average(all_, shares, field)) for field in ("seen", "updates"))
    figures, gap = _average(all_, shares, "figures"), _average(all_, shares, "usual_gap")
    leader = all_[int(shares.argmax())].leader
    return SavedWeights(*as_stored(lanes, seen), figures, leader, seen, updates, gap)


def _mixed_curves(
    parts: list[_Part], size: int, labels: int, relabel: Relabel, in_order: InOrder
) -> SavedCurves | None:
    """Each unit is the newest draw of it, averaged among the learners that have that draw."""
    held = [(part, part.learner.curves) for part in parts if part.learner.curves]
    if not held:
        return None
    held.sort(key=lambda pair: -pair[0].share)
    all_, shares = [curves for _, curves in held], np.array([part.share for part, _ in held])
    shares, count = shares / shares.sum(), min(units_for(labels), *(len(c.picks) for c in all_))
    drawn_at = np.array([curves.drawn_at[:count] for curves in all_])
    newest = drawn_at.argmax(axis=0), np.arange(count)
    picked = np.array([curves.fields[curves.picks[:count]] for curves in all_])
    scales = np.array([curves.scales[:count] for curves in all_])
    shifts = np.array([curves.shifts[:count] for curves in all_])
    same = ((picked == picked[newest]) & (shifts == shifts[newest])).all(axis=2) * shares[:, None]
    cells = count * CELLS
    lanes, squares = np.zeros((cells + size, vectors_for(labels), LANES)), np.zeros(cells + size)
    for (part, curves), share, by_unit in zip(held, shares, same / same.sum(axis=0), strict=True):
        table, first = curves.weights.table, len(curves.picks) * CELLS
        for rows, targets, weight in (
            (slice(cells), slice(cells), np.repeat(by_unit, CELLS)),
            (first + part.rows, cells + part.targets, np.full(1, share)),
        ):
            own = relabel(all_lanes(table[rows], curves.weights.lag), part.learner.labels)
            lanes[targets] += weight[:, None, None] * own
            squares[targets] += weight * curves.squares[rows]
    coverage = Counter[int]()
    for curves, share in zip(all_, shares, strict=True):
        coverage.update(dict(zip(curves.fields.tolist(), share * curves.coverage, strict=True)))
    known = [
        0,
        *np.unique(picked[newest]).tolist(),
        *(field for field, _ in coverage.most_common()),
    ]
    fields = np.array(list(dict.fromkeys(known))[:MOST_FIELDS])
    usable = np.concatenate([curves.fields[curves.usable > 0] for curves in all_])
    order = fields.argsort()
    return SavedCurves(
        _mixed_weights([in_order(c.weights, part.learner) for part, c in held], shares, lanes),
        squares,
        _average(all_, shares, "lead"),
        fields,
        np.array([coverage[field] for field in fields.tolist()], np.float64),
        np.isin(fields, usable).astype(np.int64),
        order[fields[order].searchsorted(picked[newest])],
        scales[newest],
        shifts[newest],
        drawn_at[newest],
        max(curves.draws for curves in all_),
        max(curves.redraw_at for curves in all_),
        _average(all_, shares, "usual_lead"),
    )


def adopted(
    own: SavedLearner, source: SavedLearner, identity: Identity, most_labels: int
) -> SavedLearner:
    """A learner with another's weights and scaler.

    It keeps what describes its own records: the order and spelling of its labels, the line's count
    of updates, its margin bound, and how well each lane and each perceptron serves it.
    """
    labels = _joined(Labels(own.labels), source.labels, identity, most_labels)
    own_moved = _relabelled(own.moved[..., None], own.labels, labels, identity)[..., 0]
    moved = np.zeros((len(source.keys), own_moved.shape[1]))
    _, own_rows, rows = np.intersect1d(own.keys, source.keys, True, return_indices=True)
    bound_holds = not np.delete(own_moved, own_rows, axis=0).any()
    moved[rows] = own_moved[own_rows] * bound_holds

    def taken(ours: SavedWeights, theirs: SavedWeights) -> SavedWeights:
        table = _relabelled(theirs.table, source.labels, labels, identity)
        judged = ours if own.line.seen else _in_order(theirs, source, labels, identity)
        return replace(theirs, table=table, figures=judged.figures, leader=judged.leader)

    curves = source.curves
    if curves:
        ours = own.curves if own.curves and own.line.seen else curves
        leads = {"lead": ours.lead, "usual_lead": ours.usual_lead}
        curves = replace(curves, weights=taken(ours.weights, curves.weights), **leads)
    negatives, positives = _label_counts(source, labels, identity)
    return replace(
        source,
        balance=own.balance,
        labels=labels.values,
        line=replace(taken(own.line, source.line), updates=own.line.updates),
        moved=moved,
        moved_weight=own.moved_weight * bound_holds,
        usual_weight=own.usual_weight,
        negatives=negatives,
        positives=positives,
        curves=curves,
    )


def served_slowly(learner: SavedLearner, may_drift: bool) -> SavedLearner:
    """Serving slow averages: quick lanes win within a part by following its peculiarities."""

    def slow(weights: SavedWeights) -> SavedWeights:
        errors = weights.figures[ERRORS]
        drifting = may_drift and errors[LONG] < CLEARLY_FEWER_ERRORS * errors[OVERALL]
        return replace(weights, leader=LONG if drifting else OVERALL)

    curves = learner.curves
    if curves:  # the curves win where a part has one label, as they give in to it sooner
        curves = replace(curves, weights=slow(curves.weights), lead=curves.lead * may_drift)
    return replace(learner, line=slow(learner.line), curves=curves)


@contextmanager
def steady_average(learner: Learner) -> Iterator[None]:
    """Keep the overall average's line in place while the scaler's means move under it.

    Skewed labels pull the means aside, and that lane is too slow to follow by itself.
    """
    old = learner.saved()
    keys = old.keys[is_number(old.keys)]
    yield
    new = learner.saved()
    rows = np.flatnonzero(is_number(new.keys))
    _, before, after = np.intersect1d(keys, new.keys[rows], True, return_indices=True)
    varied = new.statistics[after, SQUARES] > 0
    before, after = before[varied], after[varied]
    count, mean, squares = new.statistics[after][:, [COUNT, MEAN, SQUARES]].T
    present = (count + new.statistics[after, scaler.UNCOUNTED]) / max(new.counted, 1)
    shift = (mean - old.statistics[before, MEAN]) / np.sqrt(squares / count) * present
    shift_average(learner.model.line, 0, OVERALL, shift @ learner.weights(OVERALL)[rows[after]])


def _statistics(parts: Sequence[_Part], keys: Ints, counted: int) -> FloatTable:
    """How often each number is present, and its mean and variance, in the mix of the parts.

    Where a part has started a field's statistics again, those of the others are out of date.
    """
    numbers = is_number(keys).cumsum() - 1
    tables = []
    for part in parts:
        own = is_number(part.learner.keys)
        rows = own[part.rows]
        table = part.learner.statistics[own.cumsum()[part.rows[rows]] - 1]
        tables.append((part, table, numbers[part.targets[rows]]))
    mix = np.zeros((numbers[-1] + 1, scaler.STATISTICS))
    for _, table, at in tables:
        mix[at, scaler.RESTARTS] = np.maximum(mix[at, scaler.RESTARTS], table[:, scaler.RESTARTS])
    present, weights = np.zeros((2, len(mix)))
    for part, table, at in tables:
        times = table[:, COUNT] + table[:, scaler.UNCOUNTED]
        present[at] += part.share * times / max(part.learner.counted, 1)
        fresh = (table[:, scaler.RESTARTS] == mix[at, scaler.RESTARTS]) & (table[:, COUNT] > 0)
        table, at = table[fresh], at[fresh]
        weight = part.share * table[:, COUNT] / max(part.learner.counted, 1)
        # In this form a constant keeps a variance of exactly 0, by which the scaler knows it.
        gap, fraction = table[:, MEAN] - mix[at, MEAN], weight / (weights[at] + weight)
        between = gap * weights[at] * fraction * gap
        mix[at, SQUARES] += weight * table[:, SQUARES] / table[:, COUNT] + between
        mix[at, MEAN] += gap * fraction
        for column in scaler.CHANGES, scaler.WITHIN, scaler.FAR_RUN:
            mix[at, column] += (table[:, column] - mix[at, column]) * fraction
        mix[at, scaler.LAST] = table[:, scaler.LAST]
        weights[at] += weight
    # The scaler asks whether a number is always there, so rounding must not say otherwise.
    present[np.abs(present - 1) < 1e-12] = 1.0
    mix[:, COUNT] = np.where(weights > 0, np.maximum(np.round(weights * counted), 1), 0)
    mix[:, SQUARES] *= mix[:, COUNT] / np.where(weights > 0, weights, 1)
    mix[:, scaler.UNCOUNTED] = present * counted - mix[:, COUNT]
    scaler.begin_blocks(mix)
    return mix


def _swapped(learner: SavedLearner, labels: Labels, identity: Identity) -> bool:
    """Whether it has the first two labels the other way round."""
    theirs, ours = ([identity(x) for x in one[:2]] for one in (learner.labels, labels.values))
    return any(x is not None and x in ours and ours.index(x) != at for at, x in enumerate(theirs))


def _label_counts(learner: SavedLearner, labels: Labels, identity: Identity) -> list[float]:
    counts = [learner.negatives, learner.positives]
    return counts[::-1] if _swapped(learner, labels, identity) else counts


def _in_order(
    weights: SavedWeights, learner: SavedLearner, labels: Labels, identity: Identity
) -> SavedWeights:
    """With a calibration for this order of the labels."""
    figures = weights.figures.copy()
    figures[[INTERCEPT, MIXED_CURVATURE]] *= -1 if _swapped(learner, labels, identity) else 1
    return replace(weights, figures=figures)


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
    elif len(old) == len(new.values) and all(moves.get(at) == at for at in range(len(old))):
        return weights
    by_label = np.zeros((len(weights), max(len(new.values), 2), weights.shape[2]))
    by_label[:, list(moves.values())] = weights[:, list(moves)]
    return by_label if len(new.values) > 2 else (by_label[:, 1:] - by_label[:, :1]) / 2


def _is_bucket(learner: SavedLearner) -> Mask:
    last = FIRST_BUCKET_KEY + 2 * learner.buckets
    return (learner.keys >= FIRST_BUCKET_KEY) & (learner.keys < last)
