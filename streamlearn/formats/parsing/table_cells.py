"""The values of a table: straight from its grid if it has one, and otherwise from its frame."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamlearn.formats.chunks import JSON_FRACTION, Grid, Table
from streamlearn.formats.machine import WORD_BYTES
from streamlearn.formats.parsing.cells import Cells, Parsed
from streamlearn.formats.parsing.fields import Fields
from streamlearn.formats.parsing.table_kernel import TablePlan, read_cells
from streamlearn.formats.parsing.texts import CATEGORY, NO_INTS, PROSE, Texts
from streamlearn.formats.row_kernel import QUOTE
from streamlearn.jit import FloatTable, compiled

_SAMPLE_ROWS = 64
_FRACTION = re.compile(JSON_FRACTION)


def parse_table(table: Table, names: Sequence[str], fields: Fields) -> Parsed:
    if not len(table.offsets):
        ids, times = (
            None if name is None else list[Any]()
            for name in (fields.reading.id, fields.reading.time)
        )
        return Parsed(Cells(fields, NO_INTS, np.empty((0, 0))), NO_INTS, (), ids, times, {})
    if table.grid and (parsed := _parse_grid(table.grid, names, fields)):
        return parsed
    from streamlearn.formats.parsing.frame_cells import parse_frame  # polars is slow to import

    return parse_frame(table.frame(), names, fields)


def _parse_grid(grid: Grid, names: Sequence[str], fields: Fields) -> Parsed | None:
    reading, rows = fields.reading, (len(grid.bounds) - 1) // len(names)
    plan = TablePlan(
        text=np.frombuffer(grid.text.ljust(WORD_BYTES), np.uint8),
        bounds=grid.bounds,
        column_fields=[fields[name] for name in names],
        text_kinds=[PROSE if name in reading.text else CATEGORY for name in names],
    )
    # Which columns are dense affects only speed: numbers elsewhere are read as texts are.
    plan.places = np.where(plan.text_kinds == CATEGORY, np.arange(len(names)), -1)
    sample = np.full((min(rows, _SAMPLE_ROWS), len(names)), np.nan)
    _read(grid, plan, sample)
    is_dense = ~np.isnan(sample).all(axis=0)
    plan.places = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    columns = np.empty((rows, np.count_nonzero(is_dense)))
    texts = _read(grid, plan, columns)
    if reading.text and _has_fraction(texts[texts.kinds == PROSE]):
        return None

    def column(name: str) -> Texts:
        if name not in names:
            return Texts.spans(b"", *np.zeros((2, rows), np.int64))
        at, width = names.index(name), len(names)
        starts, stops = grid.bounds[at:-1:width], grid.bounds[at + 1 :: width] - 1
        quoted = (plan.text[starts] == QUOTE).astype(np.int64)
        return Texts.spans(grid.text, starts + quoted, stops - quoted)

    return Parsed(
        Cells(fields, plan.column_fields[is_dense], columns, texts=texts),
        *column(reading.label).coded(),
        ids=None if reading.id is None else _ids(column(reading.id)),
        times=None if reading.time is None else column(reading.time).strings(),
        faults={},
    )


def _read(grid: Grid, plan: TablePlan, numbers: FloatTable) -> Texts:
    plan.numbers, plan.texts = (
        numbers,
        np.empty((5, len(numbers) * len(plan.column_fields)), np.int64),
    )
    return Texts(grid.text, *plan.texts[:, : compiled(read_cells, nogil=True)(plan)])


def _has_fraction(prose: Texts) -> bool:
    """Whether a cell is one such as 1.50, whose words are those of the number 1.5."""
    first = np.frombuffer(prose.buffer, np.uint8)[prose.starts]
    unlettered = prose[(first <= ord("9")) | (first > 127)].strings()
    return any(map(_FRACTION.fullmatch, map(str.strip, unlettered)))


def _ids(cells: Texts) -> list[Any]:
    from streamlearn.formats.parsing.frame_cells import id_values

    return id_values(cells.series())
