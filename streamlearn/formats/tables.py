"""The cells of a table, whichever format it came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from streamlearn.formats.cells import NO_INTS, Cells, Request, Unread, coded
from streamlearn.formats.chunks import SPACES, WHOLE_ROW, Numbers, Table
from streamlearn.formats.code_kernel import code_hashes
from streamlearn.jit import Floats, Ints, StridedTable, compiled
from streamlearn.records.values import MAX_MAGNITUDE, MINUS_SIGN, read_id


def as_numbers(frame: pl.DataFrame, columns: list[int], values: StridedTable) -> Numbers:
    """These columns of a frame with the numbers read from them, of which huge ones become NaN."""
    largest = np.maximum(values.max(axis=0, initial=0), -values.min(axis=0, initial=0))
    mixed = []
    for at in np.flatnonzero(~(largest <= MAX_MAGNITUDE)).tolist():
        unusable = ~(np.abs(values[:, at]) <= MAX_MAGNITUDE)
        if np.count_nonzero(unusable) > frame.to_series(columns[at]).null_count():
            values[unusable, at] = np.nan
            mixed.append(columns[at])
    return Numbers(columns, values, mixed)


def written_plainly(cells: pl.Series, values: Floats) -> pl.Series:
    """The cells with each number such as 1,5 or 1 000 as a program would write its value."""
    if cells.dtype != pl.String or not cells.str.contains("[^0-9-]").any():
        return cells
    numbers = pl.Series(values, nan_to_null=True)
    bare = cells.str.strip_chars(SPACES).str.replace(MINUS_SIGN, "-", literal=True)
    written = bare.cast(pl.Float64, strict=False)
    rows = (numbers.is_not_null() & numbers.ne_missing(written)).arg_true()
    plain = numbers.gather(rows).cast(pl.String).str.strip_suffix(".0")
    return cells.clone().scatter(rows, plain) if len(rows) else cells


def table_cells(table: Table, names: Sequence[str], request: Request, rows: slice) -> Cells:
    """Some rows of a table whose columns go by these names."""
    kinds = zip(names, table.frame.dtypes, strict=True)
    respelled = any(name in request.as_written and kind != pl.String for name, kind in kinds)
    frame, numbers = (table.written() if respelled else table.frame)[rows], table.numbers
    used = [column for column, name in enumerate(names) if request.is_feature(name)]
    parsed = {column for column in used if names[column] not in request.as_written}
    places = {column: at for at, column in enumerate(numbers.columns) if column in parsed}
    values = numbers.values[rows]
    mixed = set(numbers.mixed)
    textual = [column for column in used if column not in places or column in mixed]
    taken = {i: ~np.isnan(values[:, places[c]]) for i, c in enumerate(textual) if c in places}
    codes, owners, texts = _coded([frame.to_series(column) for column in textual], taken)

    def column(name: str) -> pl.Series:
        if name not in names:
            return pl.repeat(None, len(frame), dtype=pl.String, eager=True)
        cells = frame.to_series(at := names.index(name))
        if name in request.amounts and at in numbers.columns:
            parsed.add(at)
            return written_plainly(cells, values[:, numbers.columns.index(at)])
        return cells

    fields, distinct = coded([names[column] for column in textual])
    chosen = list(places.values())
    span = slice(min(chosen, default=0), max(chosen, default=-1) + 1)  # which needs no copy
    label_codes, _, labels = _coded([column(request.label)], {})
    return Cells(
        [names[column] for column in places],
        values[:, span if span.stop - span.start == len(chosen) else chosen],
        Unread(distinct, fields[owners], texts),
        np.repeat(np.arange(len(frame)), len(textual)),
        codes,
        None,
        label_codes,
        labels,
        ids=None if request.id is None else _ids(column(request.id)),
        times=None if request.time is None else column(request.time).to_list(),
        weights=None if request.weight is None else column(request.weight).to_list(),
        faults={
            row - rows.start: cause
            for row, column, cause in reversed(numbers.doubts)
            if (column in parsed or column == WHOLE_ROW) and rows.start <= row < rows.stop
        },
    )


def _coded(columns: list[pl.Series], taken: dict[int, Any]) -> tuple[Ints, Ints, list[Any]]:
    """A code for each cell, row by row, and each code's column and text.

    The cells that `taken` marks, by column, count as empty.
    """
    if not columns or not (height := len(columns[0])):
        return NO_INTS, NO_INTS, []
    cells, width = pl.concat([column.cast(pl.String) for column in columns]), len(columns)
    hashes = cells.hash().to_numpy(writable=True).view(np.int64).reshape(width, height)
    for column, rows in taken.items():
        hashes[column, rows] = 0
    codes, firsts = np.empty((height, width), np.int64), np.empty(hashes.size, np.int64)
    slots = np.zeros(1 << (2 * height).bit_length(), np.int64)
    firsts = firsts[: compiled(code_hashes, nogil=True)(hashes, slots, codes, firsts)]
    texts = cells.gather(firsts).to_list()
    for code in np.flatnonzero(hashes.ravel()[firsts] == 0):
        texts[code] = None
    return codes.ravel(), firsts // height, texts


def _ids(cells: pl.Series) -> list[Any]:
    if cells.dtype != pl.String:
        return cells.to_list()
    return list(map(read_id, cells.fill_null("").to_list()))
