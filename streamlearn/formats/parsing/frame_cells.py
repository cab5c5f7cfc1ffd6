"""The values of a table, by polars: the general way."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streamlearn.formats.chunks import JSON_FRACTION, JSON_INTEGER, SPACES
from streamlearn.formats.parsing.cells import Cells, Parsed
from streamlearn.formats.parsing.fields import IGNORED, Fields
from streamlearn.formats.parsing.json_cells import as_prose, coded
from streamlearn.formats.parsing.json_text import fraction_as_id
from streamlearn.formats.parsing.texts import CATEGORY, FEW, NO_TEXTS, PROSE, Texts
from streamlearn.jit import Ints, StridedTable

_NUMBER = re.compile(r"\s*[+-]?[\d.]+([eE][+-]?\d+)?\s*")


def parse_frame(frame: pl.DataFrame, names: Sequence[str], fields: Fields) -> Parsed:
    reading, series = fields.reading, frame.get_columns()
    numbered = np.array([fields[name] for name in names], np.int64)
    used = numbered != IGNORED
    prose = np.array([name in reading.text for name in names])
    dense, columns, unread = _numbers(frame, np.flatnonzero(used & ~prose).tolist())
    used[dense] = False
    textual = np.flatnonzero(used)
    texts = _whole_columns(
        [_prose(series[column]) if prose[column] else series[column] for column in textual],
        numbered[textual],
        np.where(prose[textual], PROSE, CATEGORY),
    )
    if unread:
        rows = np.concatenate([unread[column] for column in unread])
        strays = Texts.of(
            pl.concat([series[column].gather(unread[column]) for column in unread]),
            rows,
            np.repeat(numbered[list(unread)], [len(unread[column]) for column in unread]),
            np.full(len(rows), CATEGORY),
        )
        texts += strays[np.argsort(rows, kind="stable")]

    def column(name: str | None) -> pl.Series:
        if name in names:
            return series[names.index(name)]
        return pl.repeat(None, len(frame), dtype=pl.String, eager=True)

    return Parsed(
        Cells(fields, numbered[dense], columns, texts=texts),
        *_coded(column(reading.label)),
        ids=None if reading.id is None else id_values(column(reading.id)),
        times=None if reading.time is None else column(reading.time).to_list(),
        faults={},
    )


def _numbers(
    frame: pl.DataFrame, among: list[int]
) -> tuple[list[int], StridedTable, dict[int, Ints]]:
    """The columns that hold numbers, those, and by column the rows that hold something else."""
    # Which columns are tried here affects only speed: the other cells are read as texts.
    some, kinds = list(map(frame.row, range(0, len(frame), len(frame) // 8 + 1))), frame.dtypes
    columns = [
        column
        for column in among
        if kinds[column] != pl.String or any(_NUMBER.fullmatch(row[column] or "") for row in some)
    ]
    if not columns:
        return [], np.empty((len(frame), 0)), {}
    cells = frame[:, columns]
    parsed = cells.cast(pl.Float64, strict=False)
    unread = {
        column: np.flatnonzero((before.is_not_null() & after.is_null()).to_numpy())
        for column, before, after in zip(columns, cells, parsed, strict=True)
        if after.null_count() > before.null_count()
    }
    return columns, parsed.to_numpy(writable=True), unread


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
    return cells.clone().scatter(rows, [str(float(cell.strip())) for cell in cells.gather(rows)])


def id_values(cells: pl.Series) -> list[Any]:
    if cells.dtype != pl.String:
        return [cell if cell == cell else None for cell in cells.to_list()]
    stripped = cells.str.strip_chars(SPACES)
    values = stripped.replace("", None).to_list()
    for form, number in (JSON_INTEGER, int), (JSON_FRACTION, fraction_as_id):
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
