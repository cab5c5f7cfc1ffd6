"""A model's arrays: made blank or from saved state, saved again, and given more room."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from streamlearn.checkpoint.learner import SavedLearner, SavedWeights
from streamlearn.jit import Ints, Mask, grown
from streamlearn.learner.features_kernel import STATISTICS, Scaler, ScalerState
from streamlearn.learner.index_kernel import LAST_BUCKET_KEY, Index, IndexState
from streamlearn.learner.rule_kernel import Model, ModelState
from streamlearn.learner.weights_kernel import LANES, NO_ROW, Weights, WeightsState, vectors_for
from streamlearn.records.batch import Label
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER
from streamlearn.records.keys import category_name, number_key
from streamlearn.records.labels import Labels

NUMBERS_A_ROW, NUMBERS_A_WEIGHT = 2 + STATISTICS, 1 + LANES
"""What is saved for each row, with one number for its name, and for each of its weights."""

_SPARE = 64
_SAVED_COUNTS = ("leader", "seen", "updates", "temperature", "curvature")


def blank(
    *, standardize: bool, average: bool, hidden: int, seed: int, max_features: int
) -> SavedLearner:
    rows = 1 + hidden
    line = SavedWeights(
        table=np.zeros((rows, 1, LANES)),
        lag=np.ones(LANES),
        errors=np.zeros(LANES),
        margins=np.zeros(LANES),
        leader=0,
        seen=0,
        updates=0,
        temperature=1.0,
        curvature=0.0,
    )
    return SavedLearner(
        standardize=standardize,
        frozen=False,
        average=average,
        hidden=hidden,
        seed=seed,
        labels=[],
        names=["intercept", *(f"hidden unit {unit}" for unit in range(hidden))],
        keys=2 * np.arange(rows),
        limit=rows + max_features,
        buckets=max(max_features // 8, 1),
        hashing=False,
        statistics=np.zeros((rows, STATISTICS)),
        line=line,
        moved=np.zeros((rows, 1)),
        moved_weight=0.0,
    )


def saved(model: Model, labels: list[Label], names: list[Hashable]) -> SavedLearner:
    index, line = model.index.state, model.line
    used = np.s_[: index.size, : vectors_for(line.state.labels)]
    return SavedLearner(
        standardize=bool(model.scaler.state.standardize),
        frozen=bool(model.scaler.state.frozen),
        average=bool(line.state.average),
        hidden=model.state.hidden,
        seed=model.state.seed,
        labels=labels,
        names=names,
        keys=model.index.keys[: index.size],
        limit=index.limit,
        buckets=index.buckets,
        hashing=bool(index.hashing),
        statistics=model.scaler.statistics[: index.size],
        line=SavedWeights(
            table=line.table[used],
            lag=line.lag,
            errors=line.errors,
            margins=line.margins,
            **{name: getattr(line.state, name) for name in _SAVED_COUNTS},
        ),
        moved=model.moved[used],
        moved_weight=model.state.moved_weight,
    )


def restored(saved: SavedLearner) -> Model:
    size, labels, line = len(saved.keys), max(len(saved.labels), 2), saved.line
    room, counts = size + _SPARE, {name: getattr(line, name) for name in _SAVED_COUNTS}
    index = IndexState(size=size, limit=saved.limit, buckets=saved.buckets, hashing=saved.hashing)
    return Model(
        ModelState(saved.hidden, saved.seed, Labels(saved.labels).vacant, saved.moved_weight),
        _index(index, grown(saved.keys, room)),
        Scaler(ScalerState(saved.standardize, saved.frozen), grown(saved.statistics, room)),
        Weights(
            WeightsState(labels=labels, average=saved.average, **counts),
            grown(line.table, room),
            line.lag.copy(),
            line.errors.copy(),
            line.margins.copy(),
            inputs=np.zeros(_SPARE + saved.hidden),
            rows=np.zeros(_SPARE + saved.hidden, np.int64),
            scores=np.zeros((LANES, labels)),
        ),
        grown(saved.moved, room),
        np.zeros(labels),
    )


def only_rows(saved: SavedLearner, kept: Mask) -> SavedLearner:
    return structs.replace(
        saved,
        names=[saved.names[row] for row in np.flatnonzero(kept).tolist()],
        keys=saved.keys[kept],
        statistics=saved.statistics[kept],
        line=structs.replace(saved.line, table=saved.line.table[kept]),
        moved=saved.moved[kept],
    )


def without_field(saved: SavedLearner, field: str) -> SavedLearner:
    """Without the rows of a field's categories."""
    kept: Mask = (saved.keys & (FIELD_BITS | IS_NUMBER)) != (number_key(field) & FIELD_BITS)
    for row in np.flatnonzero(~kept):
        named = str(saved.names[row]).startswith(category_name(field, ""))
        kept[row] = saved.keys[row] <= LAST_BUCKET_KEY or not named
    return saved if kept.all() else only_rows(saved, kept)


def with_room(model: Model, features: int) -> Model:
    """The model, able to take a record of this many features, all of them new."""
    line, counts, inputs = model.line, model.index.state, 2 * features + model.state.hidden
    if inputs > len(line.inputs):
        line = replace(line, inputs=np.zeros(inputs), rows=np.zeros(inputs, np.int64))
    if (size := counts.size) + features <= len(model.index.keys):
        return replace(model, line=line)
    room = min(2 * size, max(size, counts.limit + 2 * counts.buckets)) + 2 * features
    return replace(
        model,
        index=_index(counts, grown(model.index.keys[:size], room)),
        scaler=replace(model.scaler, statistics=grown(model.scaler.statistics[:size], room)),
        line=replace(line, table=grown(line.table[:size], room)),
        moved=grown(model.moved[:size], room),
    )


def with_labels(model: Model, labels: int) -> Model:
    """The model with one label more, which makes three or more."""
    line, size = model.line, model.index.state.size

    def widened(array: NDArray[Any]) -> NDArray[Any]:
        if labels <= array.shape[1]:
            return array
        wider = np.zeros((len(array), labels + labels // 8, *array.shape[2:]))
        wider[:size, : labels - 1] = array[:size]
        if labels == 3:  # the shared vector has been the second label's, and minus the first's
            wider[:size, 0] *= -1
        return wider

    line = replace(
        line,
        state=line.state.but(labels=labels),
        table=widened(line.table),
        margins=line.margins * (2 if labels == 3 else 1),
        scores=np.zeros((LANES, labels)),
    )
    return replace(model, line=line, moved=widened(model.moved), probabilities=np.zeros(labels))


def _index(counts: IndexState, keys: Ints) -> Index:
    return Index(counts.but(entered=0), keys, np.full(2 << len(keys).bit_length(), NO_ROW))
