"""Parquet files as chunks, a bounded slice at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from streamlearn.errors import StreamlearnError
from streamlearn.reading.chunks import Chunk, JsonLines, Table
from streamlearn.records.batch import NO_PARTITION

MAGIC = b"PAR1"
_FIRST_ROWS = 1000
_SLICE_BYTES = 48 << 20
_CHUNK_BYTES = 4 << 20


def read_parquet(path: str, records: int, most_rows: int) -> Iterator[tuple[Chunk, int, float]]:
    """The chunks after that many records, each with the records and the share read so far."""
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        total = scan.select(pl.len()).collect().item()
        scan = scan.with_columns(
            (cs.temporal() - cs.duration() | cs.categorical() | cs.enum()).cast(pl.String),
            cs.duration().dt.total_microseconds() / 1e6,
            (cs.decimal() | cs.by_dtype(pl.Null)).cast(pl.String),
            *(
                _hexadecimal(pl.nth(column), kind).name.keep()
                for column, kind in enumerate(scan.collect_schema().values())
                if _holds_bytes(kind)
            ),
        )
        rows = _FIRST_ROWS
        while records < total:
            frame = scan.slice(records, rows).collect()
            row_bytes = max(int(frame.estimated_size()) // len(frame), 8 * frame.width)
            rows = _SLICE_BYTES // row_bytes + 1
            for part in frame.iter_slices(min(most_rows, _CHUNK_BYTES // row_bytes + 1)):
                chunk = _chunk(part, records)
                records += len(part)
                yield chunk, records, records / total
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise StreamlearnError(
            f"Cannot read {path} as Parquet ({cause}); export it again"
        ) from error


def _holds_bytes(kind: Any) -> bool:
    if isinstance(kind, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in kind.fields)
    return _holds_bytes(kind.inner) if isinstance(kind, pl.List) else bool(kind == pl.Binary)


def _hexadecimal(values: pl.Expr, kind: Any) -> pl.Expr:
    """Bytes as text, at any depth, since JSON cannot hold them."""
    if isinstance(kind, pl.Struct):
        return values.struct.with_fields(
            _hexadecimal(pl.field(field.name), field.dtype).alias(field.name)
            for field in kind.fields
            if _holds_bytes(field.dtype)
        )
    if isinstance(kind, pl.List):
        return values.list.eval(_hexadecimal(pl.element(), kind.inner))
    return values.bin.encode("hex")


def _chunk(frame: pl.DataFrame, records: int) -> Chunk:
    first, stop = records + 1, records + len(frame) + 1
    if any(kind.is_nested() for kind in frame.dtypes):
        lines = frame.write_ndjson().encode().splitlines()
        return JsonLines(NO_PARTITION, range(first, stop), lines)
    return Table(
        frame.columns,
        frame.rename({name: str(column) for column, name in enumerate(frame.columns)}),
        np.arange(first, stop),
        lambda row: (frame[row].write_ndjson().encode().rstrip(), None),
    )
