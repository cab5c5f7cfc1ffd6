"""Parquet and Arrow files as chunks, a bounded slice at a time."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from streamlearn.errors import StreamlearnError
from streamlearn.formats.chunks import JsonLines, Table
from streamlearn.formats.tables import as_numbers
from streamlearn.records.batch import NO_PARTITION

_FIRST_ROWS = 1000
_SLICE_BYTES = 48 << 20
_CHUNK_BYTES = 4 << 20
_SCANS: dict[str, Callable[..., pl.LazyFrame]] = {
    "Parquet": pl.scan_parquet,
    "Arrow": pl.scan_ipc,
    "an Arrow stream": lambda path, **_: pl.read_ipc_stream(path).lazy(),  # polars cannot scan one
}


def read_columnar(
    form: str, path: str, records: int, most_rows: int
) -> Iterator[tuple[Table | JsonLines, int, float]]:
    """The chunks after that many records, each with the records and the share read so far."""
    try:
        scan = _SCANS[form](path, glob=False, hive_partitioning=False)
        total = scan.select(pl.len()).collect().item()
        categories = _categories(path if form == "Parquet" else None, scan)
        scan = scan.with_columns(
            cs.float().cast(pl.Float64).fill_nan(None),
            (cs.temporal() - cs.duration() | cs.categorical() | cs.enum()).cast(pl.String),
            cs.duration().dt.total_microseconds() / 1e6,
            (cs.decimal() | cs.by_dtype(pl.Null)).cast(pl.String),
        )
        scan = _changed(scan, lambda kind: kind == pl.Binary, lambda raw: raw.bin.encode("hex"))
        if any(kind.is_nested() for kind in scan.collect_schema().values()):
            scan = _changed(scan, lambda kind: kind.is_float(), _finite)
        rows = _FIRST_ROWS
        while records < total:
            frame = scan.slice(records, rows).collect()
            row_bytes = max(int(frame.estimated_size()) // len(frame), 8 * frame.width)
            rows = _SLICE_BYTES // row_bytes + 1
            for part in frame.iter_slices(min(most_rows, _CHUNK_BYTES // row_bytes + 1)):
                chunk = _chunk(part, records)
                chunk.categories = categories
                records += len(part)
                yield chunk, records, records / total
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise StreamlearnError(
            f"Cannot read {path} as {form} ({cause}); export it again"
        ) from error


def _categories(parquet: str | None, scan: pl.LazyFrame) -> list[str]:
    """The columns of a categorical type. For one of numbers, only pandas' own note says so."""
    names = scan.select(cs.categorical() | cs.enum()).collect_schema().names()
    try:
        notes = pl.read_parquet_metadata(parquet) if parquet else {}
        columns = json.loads(notes["pandas"])["columns"]
        names += [column["name"] for column in columns if column["pandas_type"] == "categorical"]
    except (KeyError, TypeError, ValueError):
        pass
    return [name for name in scan.collect_schema() if name in names]


def _finite(numbers: pl.Expr) -> pl.Expr:
    """JSON would get null for infinity. The largest number is rejected just as that is."""
    return numbers.cast(pl.Float64).clip(-sys.float_info.max, sys.float_info.max)


def _changed(
    scan: pl.LazyFrame, wanted: Callable[[Any], bool], change: Callable[[pl.Expr], pl.Expr]
) -> pl.LazyFrame:
    """With the values of the wanted types changed, at any depth."""

    def holds(kind: Any) -> bool:
        if isinstance(kind, pl.Struct):
            return any(holds(field.dtype) for field in kind.fields)
        return holds(kind.inner) if isinstance(kind, pl.List | pl.Array) else wanted(kind)

    def within(values: pl.Expr, kind: Any) -> pl.Expr:
        if isinstance(kind, pl.Struct):
            return values.struct.with_fields(
                within(pl.field(field.name), field.dtype).alias(field.name)
                for field in kind.fields
                if holds(field.dtype)
            )
        if isinstance(kind, pl.List | pl.Array):
            items = values.arr.to_list() if isinstance(kind, pl.Array) else values
            return items.list.eval(within(pl.element(), kind.inner))
        return change(values)

    kinds = enumerate(scan.collect_schema().values())
    return scan.with_columns(
        within(pl.nth(column), kind).name.keep() for column, kind in kinds if holds(kind)
    )


def _chunk(frame: pl.DataFrame, records: int) -> Table | JsonLines:
    first, stop = records + 1, records + len(frame) + 1
    if any(kind.is_nested() for kind in frame.dtypes):
        lines = frame.write_ndjson().encode().splitlines()
        return JsonLines(NO_PARTITION, range(first, stop), lines)
    columns = [column for column, kind in enumerate(frame.dtypes) if kind != pl.String]
    values = np.empty((len(frame), 0))
    if columns:
        values = frame[:, columns].cast(pl.Float64).to_numpy(writable=True)
    return Table(
        frame.columns,
        frame,
        frame.clone,
        as_numbers(frame, columns, values),
        np.arange(first, stop),
        lambda row: (frame[row].write_ndjson().encode().rstrip(), None),
    )
