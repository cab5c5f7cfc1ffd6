"""The values of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streamlearn.jit import Ints
from streamlearn.reading.cells import Cells, Parsed
from streamlearn.reading.chunks import JSON_FRACTION, JSON_INTEGER, SPACES, Table
from streamlearn.reading.fields import IGNORED, Fields
from streamlearn.reading.json_cells import as_prose, coded
from streamlearn.reading.texts import CATEGORY, FEW, NO_TEXTS, PROSE, Texts


def parse_table(table: Table, names: Sequence[str], fields: Fields) -> Parsed:
    reading, numbers, series = fields.reading, table.numbers, table.frame.get_columns()
    numbered = np.array([fields[name] for name in names], np.int64)
    used = numbered != IGNORED
    prose = np.array([name in reading.text for name in names])
    is_dense = (used & ~prose)[numbers.columns]
    dense = np.array(numbers.columns, np.int64)[is_dense]
    used[dense] = False
    textual = np.flatnonzero(used)
    texts = _whole_columns(
        [_prose(series[column]) if prose[column] else series[column] for column in textual],
        numbered[textual],
        np.where(prose[textual], PROSE, CATEGORY),
    )
    if unread := [column for column in dense.tolist() if column in numbers.unread]:
        rows = np.concatenate([numbers.unread[column] for column in unread])
        strays = Texts.of(
            pl.concat([series[column].gather(numbers.unread[column]) for column in unread]),
            rows,
            np.repeat(numbered[unread], [len(numbers.unread[column]) for column in unread]),
            np.full(len(rows), CATEGORY),
        )
        texts += strays[np.argsort(rows, kind="stable")]
    adjacent = np.flatnonzero(is_dense)
    if len(adjacent) and adjacent[-1] - adjacent[0] < len(adjacent):  # a view saves a copy
        columns = numbers.values[:, adjacent[0] : adjacent[-1] + 1]
    else:
        columns = numbers.values[:, adjacent]

    def column(name: str | None) -> pl.Series:
        if name in names:
            return series[names.index(name)]
        return pl.repeat(None, len(table.frame), dtype=pl.String, eager=True)

    return Parsed(
        Cells(fields, numbered[dense], columns, texts=texts),
        *_coded(column(reading.label)),
        ids=None if reading.id is None else _json_values(column(reading.id)),
        times=None if reading.time is None else column(reading.time).to_list(),
        faults={},
    )


def _whole_columns(columns: list[pl.Series], fields: Ints, kinds: Ints) -> Texts:
    if not columns:
        return NO_TEXTS
    height = len(columns[0])
    rows = np.repeat(np.arange(height), len(columns))
    texts = Texts.of(pl.concat(columns), rows, np.tile(fields, height), np.tile(kinds, height))
    texts.starts = texts.starts.reshape(len(columns), height).T.ravel()
    texts.stops = texts.stops.reshape(len(columns), height).T.ravel()
    return texts


def _prose(cells: pl.Series) -> pl.Series:
    """A cell that is published as a number must give that number's words."""
    if cells.dtype != pl.String:
        return pl.Series(cells.name, map(as_prose, cells), pl.String)
    rows = cells.str.strip_chars(SPACES).str.contains(f"^(?:{JSON_FRACTION})$").arg_true()
    if not len(rows):
        return cells
    return cells.clone().scatter(rows, list(map(str, _json_values(cells.gather(rows)))))


def _json_values(cells: pl.Series) -> list[Any]:
    if cells.dtype != pl.String:
        return [cell if cell == cell else None for cell in cells.to_list()]
    stripped = cells.str.strip_chars(SPACES)
    values = stripped.replace("", None).to_list()
    for form, number in (JSON_INTEGER, int), (JSON_FRACTION, float):
        for row in stripped.str.contains(f"^(?:{form})$").arg_true().to_list():
            values[row] = number(values[row])
    return values


def _coded(labels: pl.Series) -> tuple[Ints, Sequence[Any]]:
    if len(labels) < FEW:
        return coded(labels.to_list())
    if labels.dtype.is_float():
        labels = labels.cast(pl.Float64)
    labels = labels.cast(pl.String).fill_null("")
    spellings = labels.unique()
    codes = labels.cast(pl.Enum(spellings)).to_physical().to_numpy()
    return codes.astype(np.int64), spellings.to_list()
