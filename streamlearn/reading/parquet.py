"""Parquet files as chunks, a bounded slice at a time."""

from collections.abc import Iterator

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
            cs.binary().bin.encode("hex"),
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
