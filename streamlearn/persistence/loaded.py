"""A command's model as a river classifier. Records reach it as JSON, through the decoder."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, time
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from msgspec import structs
from river import base
from river.utils.dataframe import to_native_frame, to_native_series

from streamlearn.checkpoint import encoding
from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import BadRecord, WrongCall, quoted
from streamlearn.fields.chunk_reader import Read
from streamlearn.fields.decoder import Chunk, Decoder
from streamlearn.fields.labels import identity
from streamlearn.jit import Floats, Ints
from streamlearn.learner.batches import BatchSteps
from streamlearn.learner.outcomes import Outcomes
from streamlearn.learner.perceptron import Perceptron
from streamlearn.learner.reasons import Reason
from streamlearn.persistence.files import AnyPath, write
from streamlearn.records.batch import NO_PARTITION, Batch, Reject
from streamlearn.records.frames import labelled
from streamlearn.records.labels import Labels, label_text
from streamlearn.records.values import read_value
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Messages, Sink


class LoadedModel(base.Classifier):
    """What `streamlearn.load` makes of a command's checkpoint.

    It takes raw records, and predicts and learns them as that command would. A bad one raises
    `BadRecord` and changes nothing.

    Parameters
    ----------
    model_options
        The command's options.
    fields
        What its input has shown about the fields. A clone keeps this, and no weight.
    """

    def __init__(self, model_options: ModelOptions, fields: SavedDecoder) -> None:
        self.model_options, self.fields = model_options, fields
        self._open(None)

    def _open(self, saved: Checkpoint | None) -> None:
        self._session = Session(self.model_options, RunOptions(), [_Raising()], saved)
        self._session.decoder = self._decoder = _Labelling(self.model_options.reading, self.fields)
        self._decoder.reopen()
        codes = {*self.fields.codes, *self.fields.reading.category}
        names = map(str, self._model.learner.names if codes else ())
        self._whole_codes = codes - {n.rpartition("=")[0] for n in names if n.endswith(".0")}
        """The fields of names whose digits training had as 2, where pandas may have 2.0."""

    @classmethod
    def restored(cls, saved: Checkpoint) -> Self:
        model = cls.__new__(cls)
        model._restore(saved)
        return model

    def _restore(self, saved: Checkpoint) -> None:
        """Labels now come with their records, and no record is part of an earlier pass."""
        made = ModelOptions.restored(saved.options)
        self.model_options = replace(
            made, late_labels=False, late_max=None, late_age=None, expired_label=None
        )
        self.fields = saved.fields
        if saved.progress:
            saved = structs.replace(saved, progress=structs.replace(saved.progress, repeated=0))
        self._open(saved)

    def __getstate__(self) -> bytes:
        with self._model.learner.lock:
            return encoding.encode(self._session.saved())

    def __setstate__(self, state: bytes) -> None:
        self._restore(encoding.decode(state, "The pickled model"))

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        if not include_attributes:
            return super().clone(new_params)
        if new_params:
            raise WrongCall("A loaded model's options cannot be changed once it has learned.")
        return self.restored(encoding.decode(self.__getstate__(), "The cloned model"))

    def __repr__(self) -> str:
        return f"LoadedModel({self.model_options.reading}, {self._model!r})"

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _model(self) -> Perceptron:
        model: Perceptron = self._session.monitor.model
        return model

    @property
    def labels(self) -> list[Any]:
        return self._model.labels

    @property
    def weights(self) -> dict[Any, Any]:
        return self._model.weights

    @property
    def intercept(self) -> Any:
        return self._model.intercept

    def report(self) -> dict[str, Any]:
        """The command's figures and verdict, carried on over what has been learned since."""
        with self._model.learner.lock:
            return self._session.report()

    def save(self, path: AnyPath) -> None:
        """Write a checkpoint for `load`, `predict`, `serve` and `--init-from`."""
        with self._model.learner.lock:
            write(path, self._session.saved())

    def predict_one(self, x: dict[Any, Any]) -> Any:  # type: ignore[override]
        return self._model.predict_one(self._read(x))

    def predict_proba_one(self, x: dict[Any, Any]) -> dict[Any, float]:  # type: ignore[override]
        return self._model.predict_proba_one(self._read(x))

    def explain_one(self, x: dict[Any, Any], most: int | None = None) -> list[Reason]:
        return self._model.explain_one(self._read(x), most)

    def debug_one(self, x: dict[Any, Any], decimals: int = 5) -> str:
        return self._model.debug_one(self._read(x), decimals)

    def predict_many(self, X: Any) -> Any:
        with self._model.learner.lock:
            labels = np.fromiter([*self._model.learner.labels.values, None], object)
            served = labels[self._outcomes(X, 0).served].tolist()
        frame = _frame(X)
        return (
            np.array(served) if frame is None else to_native_series(served, name=None, like=frame)
        )

    def predict_proba_many(self, X: Any) -> Any:
        """One column a label, in the order of `labels`."""
        with self._model.learner.lock:
            places = self._model.learner.labels.places
            shares = self._outcomes(X, max(len(places), 2)).by_label[:, list(places.values())]
        shares = shares if len(places) > 1 else shares**0
        if (frame := _frame(X)) is None:
            return shares
        return to_native_frame(dict(zip(places, shares.T, strict=True)), like=frame)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """`y` is a label as the input spelled it; under `--positive`, True and False serve too."""
        self._learn([x], [y], w)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a table's rows in order, as `learn_one` would. A bad one changes nothing."""
        self._learn(_records(X), y, w)

    def _read(self, x: dict[Any, Any]) -> dict[str, Any]:
        return self._batch([x]).record_as_learned(0)

    def _batch(self, records: Sequence[Any]) -> Batch:
        with self._model.learner.lock:
            batch, faults = self._decoder.read_apart(list(map(self._message, records)))
        for row, cause in sorted(faults.items()):
            raise _bad(row, len(records), cause)
        return batch

    def _outcomes(self, X: Any, label_columns: int) -> Outcomes:
        features = self._batch(_records(X)).features
        with BatchSteps(self._model.learner, features, label_columns=label_columns) as steps:
            steps.advance(0, len(features))
        return steps.outcomes

    def _learn(self, records: Sequence[Any], y: Any, w: Any) -> None:
        codes, labels, weights = labelled(len(records), y, w, Labels())
        spelled = list(map(self._spelled, labels))
        values = list(map(self._message, records))
        with self._model.learner.lock:
            first = self._session.records + 1
            given = _Given(first, codes, spelled, None if np.all(weights == 1) else weights)
            messages = Messages(NO_PARTITION, range(first, first + len(values)), values)
            if len(values) > 1:  # a trial, so that a late fault leaves the early rows unlearned
                trial = _Labelling(self.model_options.reading, self._decoder.state())
                trial.given = given
                deque(trial.decode(messages), 0)
            self._decoder.given = given
            self._session.take(messages)

    def _spelled(self, label: Any) -> str:
        """As the input could have had it, also if it is a prediction's True or False."""
        label = label.item() if isinstance(label, np.generic) else label
        if not isinstance(label, str | int | float):
            raise BadRecord(f"the label {quoted(label)} must be a string, a number or a boolean")
        positive = self.model_options.reading.positive
        # Where false itself is positive, booleans are the input's own.
        if label is True and positive and identity(positive) not in ("no", "false", "0"):
            return positive
        return label_text(label)

    def _message(self, x: Any) -> bytes:
        if not isinstance(x, Mapping):
            raise BadRecord(f"a record must be a dict of features, not {quoted(x)}")
        for field in self._whole_codes:
            if isinstance(code := x.get(field), float) and code.is_integer():
                x = {**x, field: int(code)}
        try:
            return _encode(x).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise BadRecord(f"it cannot be written as JSON ({error}); give plain values") from None


class _Given(NamedTuple):
    """The labels and weights of the records from the offset `first` on."""

    first: int
    codes: Ints
    labels: list[str]
    weights: Floats | None


class _Labelling(Decoder):
    """Takes labels and sample weights that come apart from their records. A bad record raises."""

    given: _Given | None = None

    def read(self, chunk: Chunk, rows: slice) -> Read:
        read = super().read(chunk, rows)
        if given := self.given:
            own = np.array(chunk.offsets[rows], np.int64) - given.first
            read.cells.label_codes, read.cells.labels = given.codes[own], given.labels
        return read

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        given = self.given
        assert given
        try:
            for batch in super().decode(chunk):
                for reject in batch.rejects:
                    row = reject.position["record"] - given.first
                    raise _bad(row, len(given.codes), reject.cause)
                if given.weights is not None:
                    own = given.weights[batch.offsets - given.first]
                    batch.weights = own if batch.weights is None else own * batch.weights
                yield batch
        finally:
            self.given = None


def _bad(row: int, rows: int, cause: str) -> BadRecord:
    return BadRecord(f"row {row}: {cause}" if rows > 1 else cause)


class _Raising(Sink):
    """For a label that the model has no room for."""

    def reject(self, reject: Reject) -> None:
        raise BadRecord(reject.cause)


def _frame(table: Any) -> Any:
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _records(table: Any) -> list[dict[Any, Any]]:
    if (frame := _frame(table)) is not None:
        return list(frame.iter_rows(named=True))
    if np.ndim(table) != 2:
        raise BadRecord(f"X, a {type(table).__name__}, is no table; give a DataFrame or an array")
    return [dict(enumerate(row)) for row in np.asanyarray(table).tolist()]


def _plain(value: Any) -> Any:
    """What JSON has for a value of NumPy, pandas or the standard library."""
    if isinstance(value, date | time | np.datetime64):
        return str(value) if value == value else None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "m":
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    try:
        return read_value(None, value)
    except BadRecord:
        return str(value)  # a UUID, say: as it would stand in a file


_encode = json.JSONEncoder(default=_plain, separators=(",", ":")).encode
