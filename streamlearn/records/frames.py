"""Tables in memory: NumPy arrays, and the data frames that narwhals knows."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from streamlearn.errors import BadRecord
from streamlearn.jit import Floats, Ints
from streamlearn.records.batch import Features, Label
from streamlearn.records.dicts import keyed_values
from streamlearn.records.keys import number_key
from streamlearn.records.labels import Labels, sample_weight
from streamlearn.records.values import MAX_MAGNITUDE, plain, read_name, unusable_number

_PLAIN_TYPES = ({bool}, {int}, {float}, {str})


class Frame:
    """A table's features. An array's columns are named 0, 1, 2 and so on."""

    def __init__(self, table: Any) -> None:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        self._frame = frame if isinstance(frame, nw.DataFrame) else None
        self._fields: list[Hashable]
        if self._frame is None:
            self._fields, numbers, others = _split_array(table)
        else:
            self._fields, numbers, others = _split_frame(self._frame)
        self._fields = [plain(field) for field in self._fields]
        self._others = others = {plain(field): cells for field, cells in others.items()}
        column_keys = np.array([number_key(field) for field in self._fields], np.int64)
        names = dict(zip(column_keys.tolist(), self._fields, strict=True))
        starts, keys, values = [0], list[int](), list[float]()
        for row, cells in enumerate(zip(*others.values(), strict=True)):
            try:
                for key, name, value in keyed_values(dict(zip(others, cells, strict=True))):
                    names[key] = name
                    keys.append(key)
                    values.append(value)
            except BadRecord as error:
                raise BadRecord(f"row {row}: {error}") from None
            starts.append(len(keys))
        self.features = Features(
            column_keys,
            numbers,
            np.array(starts),
            np.array(keys, np.int64),
            np.array(values, np.float64),
            lambda wanted: [names[key] for key in wanted.tolist()],
        )
        self.columns = [*self._fields, *others]
        self.is_array = self._frame is None
        self._check_numbers()

    def _check_numbers(self) -> None:
        numbers = self.features.columns
        lowest, highest = (f.reduce(numbers, axis=None, initial=0.0) for f in (np.fmin, np.fmax))
        if max(-lowest, highest) > MAX_MAGNITUDE:
            row, column = np.argwhere(np.abs(numbers) > MAX_MAGNITUDE)[0]
            error = unusable_number(self._fields[column], float(numbers[row, column]))
            raise BadRecord(f"row {row}: {error}")

    def records(self) -> Iterator[dict[Hashable, Any]]:
        for row, numbers in enumerate(self.features.columns):
            others = {field: cells[row] for field, cells in self._others.items()}
            yield dict(zip(self._fields, numbers.tolist(), strict=True)) | others

    def series(self, labels: Any) -> Any:
        """One label a row, in the table's own library and with its index."""
        values = labels.tolist()
        if self._frame is None:
            return np.array(values) if set(map(type, values)) in _PLAIN_TYPES else labels
        from river.utils.dataframe import to_native_series

        return to_native_series(values, name=None, like=self._frame)

    def table(self, labels: Sequence[Label], values: Any) -> Any:
        """One column a label, likewise."""
        if self._frame is None:
            return values
        from river.utils.dataframe import to_native_frame

        return to_native_frame(dict(zip(labels, values.T, strict=True)), like=self._frame)


_Split = tuple[list[Hashable], Any, dict[Hashable, list[Any]]]


def _split_array(table: Any) -> _Split:
    array = np.asarray(table)
    if np.ma.is_masked(table):
        array = np.where(
            table.mask, np.nan, array if array.dtype.kind in "biuf" else array.astype(object)
        )
    if array.ndim != 2:
        raise BadRecord(
            f"X, a {type(table).__name__}, is no table; give a DataFrame or a dense array "
            "with one row a record, or take dicts one at a time"
        )
    if array.dtype.kind in "biuf":
        return list(range(array.shape[1])), array.astype(np.float64, copy=False), {}
    columns = map(list, array.T) if array.dtype.kind in "mM" else array.T.tolist()
    return [], np.zeros((len(array), 0)), dict(enumerate(columns))


def _split_frame(frame: Any) -> _Split:
    numbers, others = {}, {}
    for column in frame.iter_columns():
        if (kind := column.dtype).is_numeric() or kind == nw.Boolean:
            floats = column if kind == nw.Float64 else column.cast(nw.Float64)  # a cast is slow
            numbers[column.name] = floats.to_numpy()
        else:
            cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
            others[column.name] = [None if missing else cell for cell, missing in cells]
            if isinstance(kind, nw.Categorical | nw.Enum):  # names, even if they are digits
                others[column.name] = [_as_category(cell) for cell in others[column.name]]
    matrix = np.array(list(numbers.values()), np.float64).reshape(len(numbers), len(frame))
    return list(numbers), matrix.T, others


def _as_category(cell: object) -> tuple[str] | None:
    name = None if cell is None else read_name(str(cell))
    return None if name is None else (name,)


def labelled(count: int, y: Any, w: Any, known: Labels) -> tuple[Ints, list[Label], Floats | None]:
    """The rows' labels, as indexes into the distinct ones, and their weights: all checked."""
    labels, label_values = _label_codes(y)
    if len(labels) != count:
        raise BadRecord(f"X has {count} rows but y has {len(labels)} labels")
    known.check({label for label in label_values if label not in known.places})
    if w is None:
        return labels, label_values, None
    weights = np.ma.filled(w.astype(float), np.nan) if np.ma.is_masked(w) else np.asarray(w)
    if weights.shape not in ((), (count,)) or weights.dtype.kind not in "biuf":
        raise BadRecord(f"w must be one number, or one for each of the {count} rows")
    sample_weight(float(weights.min(initial=0)))
    sample_weight(float(weights.max(initial=0)))
    return labels, label_values, np.full(count, weights, np.float64)


def _label_codes(y: Any) -> tuple[Ints, list[Label]]:
    """Labels as indexes into a list of the distinct ones."""
    if np.ma.is_masked(y):
        y = y.tolist()
    if not isinstance(y, list | tuple):
        y = np.asarray(y)
        if y.ndim != 1:
            raise BadRecord(f"y has the shape {y.shape}; give one label a record")
        if y.dtype.kind in "biuf" and len(y):
            low, high = y.min(), y.max()
            is_high = y == high
            if (is_high | (y == low)).all():  # two labels: no need for a Python object a row
                return is_high.astype(np.int64), [low.item(), high.item()]
        y = y.tolist()
    try:
        places = {label: at for at, label in enumerate(dict.fromkeys(y))}
    except TypeError as error:
        raise BadRecord(f"a label is unusable ({error}); give strings or numbers") from None
    return np.fromiter(map(places.__getitem__, y), np.int64, len(y)), list(places)
