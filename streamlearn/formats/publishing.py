"""Records as JSON messages that decode to just what their file does."""

import codecs

import msgspec
import numpy as np
import polars as pl

from streamlearn.errors import BadRecord
from streamlearn.formats.chunks import JSON_FRACTION, JSON_INTEGER, SPACES, Chunk, Table
from streamlearn.formats.origins import rejects_of
from streamlearn.formats.parsing.json_text import load
from streamlearn.records.batch import Reject


def as_json(chunk: Chunk) -> tuple[list[bytes], list[Reject]]:
    """One JSON object for each record, and the records that cannot be written as one."""
    if isinstance(chunk, Table):
        return _table_messages(chunk), list(chunk.rejects)
    messages, faults = [], {}
    for row, message in enumerate(chunk.values):
        try:
            load(message)
        except BadRecord as fault:
            faults[row] = str(fault)
        else:
            messages.append((message or b"").removeprefix(codecs.BOM_UTF8).strip())
    good = np.delete(np.arange(len(chunk.values)), list(faults))
    return messages, rejects_of(chunk, faults, good)


def _table_messages(table: Table) -> list[bytes]:
    if not len(table.offsets):
        return []
    members = [
        pl.concat_str(pl.lit(_json(name) + ":"), pl.lit(_json_values(cells)))
        for name, cells in zip(table.names, table.frame(), strict=True)
    ]
    inside = pl.concat_str(members, separator=",", ignore_nulls=True)
    objects = pl.concat_str(pl.lit("{"), inside, pl.lit("}"))
    return pl.select(objects.cast(pl.Binary)).to_series().to_list()


def _json_values(cells: pl.Series) -> pl.Series:
    """Each cell as JSON text; null where it is empty."""
    if cells.dtype.is_float():
        spelled = cells.cast(pl.Float64).fill_nan(None).cast(pl.String)
        return spelled.replace({"inf": '"inf"', "-inf": '"-inf"'})
    if cells.dtype != pl.String:
        return cells.cast(pl.String)
    cells = cells.str.strip_chars(SPACES)
    rows = (~cells.str.contains(f"^(?:{JSON_INTEGER}|{JSON_FRACTION})$")).arg_true()
    if not len(rows):
        return cells
    texts = cells.gather(rows)
    encoded = texts.alias("_").to_frame().select(pl.struct("_").struct.json_encode()).to_series()
    return cells.scatter(rows, encoded.str.slice(len('{"_":')).str.head(-1).replace('""', None))


def _json(name: str) -> str:
    return msgspec.json.encode(name).decode()
