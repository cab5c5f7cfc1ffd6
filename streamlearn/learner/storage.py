"""A model's arrays: made blank or from saved state, saved again, and given more room."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from streamlearn.checkpoint.learner import SavedCurves, SavedLearner, SavedWeights
from streamlearn.jit import Ints, Mask, grown
from streamlearn.learner.calibration_kernel import FIGURES, MARGIN, SLOPE
from streamlearn.learner.index_kernel import LAST_BUCKET_KEY, Index, IndexState
from streamlearn.learner.model_kernel import FIRST_LABEL_COUNT, Model, ModelState
from streamlearn.learner.scaler_kernel import STATISTICS, Scaler, ScalerState
from streamlearn.learner.units_kernel import (
    CELLS,
    GRID_ORIGIN,
    MOST_FIELDS,
    MOST_PICKS,
    MOST_UNITS,
    Units,
    UnitsState,
    units_for,
)
from streamlearn.learner.weights_kernel import LANES, NO_ROW, Weights, WeightsState, vectors_for
from streamlearn.records.batch import Label
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER
from streamlearn.records.keys import category_name, number_key
from streamlearn.records.labels import Labels

_SPARE = 64
_WEIGHTS_COUNTS = ("leader", "seen", "updates", "usual_gap")
_MODEL_COUNTS = (
    "hidden",
    "seed",
    "margin",
    "moved_weight",
    "usual_weight",
    "negatives",
    "positives",
    "others",
)


def blank(*, hidden: int, max_features: int, curves: bool, **options: Any) -> SavedLearner:
    rows = 1 + hidden
    learner = SavedLearner(
        **options,
        frozen=False,
        hidden=hidden,
        labels=[],
        names=["intercept", *(f"hidden unit {unit}" for unit in range(hidden))],
        keys=2 * np.arange(rows),
        limit=rows + max_features,
        buckets=max(max_features // 8, 1),
        hashing=False,
        counted=0,
        statistics=np.zeros((0, STATISTICS)),
        line=_blank_weights(rows, 1),
        moved=np.zeros((rows, 1)),
        moved_weight=0.0,
        usual_weight=1.0,
        negatives=FIRST_LABEL_COUNT,
        positives=FIRST_LABEL_COUNT,
        others=0.0,
        curves=None,
    )
    return with_blank_curves(learner) if curves else learner


def with_blank_curves(learner: SavedLearner) -> SavedLearner:
    """Beside a line that has learned, they start behind, so that luck does not get them served."""
    labels = max(len(learner.labels), 2)
    units = units_for(labels)
    rows = units * CELLS + len(learner.keys)
    curves = SavedCurves(
        weights=_blank_weights(rows, vectors_for(labels)),
        squares=np.zeros(rows),
        lead=-10.0 if learner.line.seen else 0.0,
        fields=np.zeros(1, np.int64),
        coverage=np.zeros(1),
        usable=np.zeros(1, np.int64),
        picks=np.zeros((units, MOST_PICKS), np.int64),
        scales=np.zeros((units, MOST_PICKS)),
        shifts=np.full((units, MOST_PICKS), GRID_ORIGIN),
        drawn_at=np.zeros(units, np.int64),
        draws=learner.seed % 2**30 << 30,
        redraw_at=0,
    )
    return structs.replace(learner, curves=curves)


def _blank_weights(rows: int, vectors: int) -> SavedWeights:
    figures = np.zeros((FIGURES, LANES))
    figures[SLOPE] = 1.0
    return SavedWeights(np.zeros((rows, vectors, LANES)), np.ones(LANES), figures, 0, 0, 0, 0.0)


def saved(model: Model, labels: list[Label], names: list[Hashable]) -> SavedLearner:
    index, scaler, size = model.index.state, model.scaler, model.index.state.size
    keys = model.index.keys[:size]
    return SavedLearner(
        **{name: getattr(model.state, name) for name in _MODEL_COUNTS},
        standardize=bool(scaler.state.standardize),
        frozen=bool(scaler.state.frozen),
        average=bool(model.line.state.average),
        balance=bool(model.state.balance),
        labels=labels,
        names=names,
        keys=keys,
        limit=index.limit,
        buckets=index.buckets,
        hashing=bool(index.hashing),
        counted=scaler.state.counted,
        statistics=scaler.statistics[:size][is_number(keys)],
        line=_saved_weights(model.line, size),
        moved=model.moved[:size, : vectors_for(model.line.state.labels)],
        curves=_saved_curves(model) if model.state.curves else None,
    )


def _saved_weights(weights: Weights, rows: int) -> SavedWeights:
    table = weights.table[:rows, : vectors_for(weights.state.labels)]
    counts = (getattr(weights.state, name) for name in _WEIGHTS_COUNTS)
    return SavedWeights(table, weights.lag, weights.figures, *counts)


def _saved_curves(model: Model) -> SavedCurves:
    units, count, fields = model.units, model.units.state.count, model.units.fields.state.size
    rows = count * CELLS + model.index.state.size
    return SavedCurves(
        _saved_weights(model.curves, rows),
        model.squares[:rows],
        model.state.lead,
        units.fields.keys[:fields],
        units.coverage[:fields],
        units.usable[:fields],
        units.picks[:count],
        units.scales[:count],
        units.shifts[:count],
        units.drawn_at[:count],
        units.state.draws,
        units.state.redraw_at,
        model.state.usual_lead,
    )


def restored(saved: SavedLearner) -> Model:
    size, labels, room = len(saved.keys), max(len(saved.labels), 2), len(saved.keys) + _SPARE
    curves = saved.curves or _NO_CURVES
    curves_room = len(curves.squares) + _SPARE * bool(saved.curves)
    counts = ModelState(
        **{name: getattr(saved, name) for name in _MODEL_COUNTS},
        curves=bool(saved.curves),
        balance=saved.balance,
        vacant=Labels(saved.labels).vacant,
        known=len(saved.labels),
        lead=curves.lead,
        usual_lead=curves.usual_lead,
    )
    index = IndexState(size=size, limit=saved.limit, buckets=saved.buckets, hashing=saved.hashing)
    statistics = np.zeros((room, STATISTICS))
    statistics[:size][is_number(saved.keys)] = saved.statistics

    def weights(own: SavedWeights, rows: int, inputs: int) -> Weights:
        state = {name: getattr(own, name) for name in _WEIGHTS_COUNTS}
        return Weights(
            WeightsState(labels=labels, average=saved.average, **state),
            grown(own.table, rows),
            own.lag.copy(),
            own.figures.copy(),
            scores=np.zeros((LANES, labels)),
            **_input_room(inputs),
        )

    return Model(
        counts,
        _index(index, grown(saved.keys, room)),
        Scaler(ScalerState(saved.standardize, saved.frozen, saved.counted), statistics),
        weights(saved.line, room, _SPARE + saved.hidden),
        grown(saved.moved, room),
        np.zeros(room, np.int64),
        weights(curves.weights, curves_room, _SPARE + saved.hidden + MOST_UNITS),
        grown(curves.squares, curves_room),
        _restored_units(curves),
        *np.zeros((2, labels)),
    )


def _restored_units(saved: SavedCurves) -> Units:
    fields, count = len(saved.fields), len(saved.picks)
    return Units(
        UnitsState(count, int(saved.usable.sum()), saved.draws, saved.redraw_at),
        _index(IndexState(size=fields, limit=MOST_FIELDS), grown(saved.fields, MOST_FIELDS)),
        grown(saved.coverage, MOST_FIELDS),
        grown(saved.usable, MOST_FIELDS),
        saved.picks.copy(),
        saved.scales.copy(),
        saved.shifts.copy(),
        saved.drawn_at.copy(),
        np.zeros(MOST_FIELDS),
        np.zeros((count, MOST_PICKS)),
        np.zeros(count),
        np.zeros(count, np.int64),
    )


def is_number(keys: Ints) -> Mask:
    return (keys & IS_NUMBER).astype(bool)


def only_rows(saved: SavedLearner, kept: Mask) -> SavedLearner:
    if curves := saved.curves:
        rows = np.r_[np.ones(len(curves.squares) - len(kept), bool), kept]
        weights = structs.replace(curves.weights, table=curves.weights.table[rows])
        curves = structs.replace(curves, weights=weights, squares=curves.squares[rows])
    return structs.replace(
        saved,
        names=[saved.names[row] for row in np.flatnonzero(kept).tolist()],
        keys=saved.keys[kept],
        statistics=saved.statistics[kept[is_number(saved.keys)]],
        line=structs.replace(saved.line, table=saved.line.table[kept]),
        moved=saved.moved[kept],
        curves=curves,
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
    line, curves, counts, most = model.line, model.curves, model.index.state, 2 * features
    if (inputs := most + model.state.hidden) > len(line.inputs):
        line = replace(line, **_input_room(inputs + most))
        curves = replace(curves, **_input_room(inputs + most + MOST_UNITS))
    if (size := counts.size) + most <= len(model.index.keys):
        return replace(model, line=line, curves=curves)
    room = min(2 * size, max(size, counts.limit + 2 * counts.buckets)) + 2 * most
    keys, squares = model.index.keys[:size], model.squares
    if model.state.curves:
        cells = model.units.state.count * CELLS
        curves = replace(curves, table=grown(curves.table[: cells + size], cells + room))
        squares = grown(squares[: cells + size], cells + room)
    # Rows of zeros that are never written take no memory.
    statistics, numbers = np.zeros((room, STATISTICS)), np.flatnonzero(is_number(keys))
    statistics[numbers] = model.scaler.statistics[numbers]
    return replace(
        model,
        index=_index(counts, grown(keys, room)),
        scaler=replace(model.scaler, statistics=statistics),
        line=replace(line, table=grown(line.table[:size], room)),
        moved=grown(model.moved[:size], room),
        present_in=grown(model.present_in[:size], room),
        curves=curves,
        squares=squares,
    )


def with_labels(model: Model, labels: int) -> Model:
    """The model with one label more, which makes three or more."""
    size, units = model.index.state.size, model.units

    def widened(array: NDArray[Any], rows: int) -> NDArray[Any]:
        if labels <= array.shape[1]:
            return array
        wider = np.zeros((len(array), labels + labels // 8, *array.shape[2:]))
        wider[:rows, : labels - 1] = array[:rows]
        if labels == 3:  # the shared vector has been the second label's, and minus the first's
            wider[:rows, 0] *= -1
        return wider

    def with_one_more(weights: Weights, rows: int) -> Weights:
        figures = weights.figures.copy()
        figures[MARGIN] *= 2 if labels == 3 else 1
        counts, scores = weights.state.but(labels=labels), np.zeros((LANES, labels))
        table = widened(weights.table, rows)
        return replace(weights, state=counts, table=table, figures=figures, scores=scores)

    curves, squares = model.curves, model.squares
    if model.state.curves:
        if (count := units_for(labels)) < units.state.count:
            dropped = np.s_[count * CELLS : units.state.count * CELLS]
            curves = replace(curves, table=np.delete(curves.table, dropped, axis=0))
            squares = np.delete(squares, dropped)
            units = replace(units, state=units.state.but(count=count))
        curves = with_one_more(curves, units.state.count * CELLS + size)
    return replace(
        model,
        line=with_one_more(model.line, size),
        moved=widened(model.moved, size),
        curves=curves,
        squares=squares,
        units=units,
        probabilities=np.zeros(labels),
        scratch=np.zeros(labels),
    )


def _input_room(count: int) -> dict[str, Any]:
    rows, sources = np.zeros((2, count), np.int64)
    inputs, scratch = np.zeros((2, count))
    return {"inputs": inputs, "scratch": scratch, "rows": rows, "sources": sources}


def _index(counts: IndexState, keys: Ints) -> Index:
    return Index(counts.but(entered=0), keys, np.full(2 << len(keys).bit_length(), NO_ROW))


_NO_CURVES = SavedCurves(
    _blank_weights(0, 1),
    np.zeros(0),
    0.0,
    np.zeros(1, np.int64),
    np.zeros(1),
    np.zeros(1, np.int64),
    np.zeros((0, MOST_PICKS), np.int64),
    np.zeros((0, MOST_PICKS)),
    np.zeros((0, MOST_PICKS)),
    np.zeros(0, np.int64),
    0,
    0,
)
