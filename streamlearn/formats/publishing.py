"""Records as JSON messages that decode to just what their file does."""

import logging

import msgspec
import numpy as np
import polars as pl

from streamlearn.errors import BadRecord, listed
from streamlearn.formats.chunks import SPACES, Chunk, FileChunk, Table
from streamlearn.formats.json_text import load, object_text
from streamlearn.formats.origins import rejects_of
from streamlearn.formats.tables import written_plainly
from streamlearn.records.batch import Reject
from streamlearn.records.values import JSON_NUMBER

log = logging.getLogger(__name__)


def as_json(chunk: Chunk) -> tuple[list[bytes], list[Reject]]:
    """One JSON object for each record, and the records that cannot be written as one."""
    count = len(chunk.offsets)
    if isinstance(chunk, FileChunk) and chunk.categories and count and chunk.offsets[0] == 1:
        names = listed(chunk.categories)
        log.info("JSON cannot mark %s as categories; give --category to consume.", names)
    if isinstance(chunk, FileChunk) and chunk.weight and count and chunk.offsets[0] == 1:
        log.info("If records have weights, give --weight %s to consume.", chunk.weight)
    faults = {}
    if isinstance(chunk, Table):
        faults = {row: cause for row, _, cause in reversed(chunk.numbers.doubts)}
        texts = _table_messages(chunk) if count else []
        messages = [text for row, text in enumerate(texts) if row not in faults]
    else:
        messages = []
        for row, message in enumerate(chunk.values):
            try:
                load(message)
                messages.append(object_text(message or b"").strip())
            except BadRecord as fault:
                faults[row] = str(fault)
    good = np.delete(np.arange(count), list(faults))
    return messages, rejects_of(chunk, faults, good, range(count + 1))


def _table_messages(table: Table) -> list[bytes]:
    columns = table.written().get_columns()
    for column, values in zip(table.numbers.columns, table.numbers.values.T, strict=True):
        columns[column] = written_plainly(columns[column], values)
    members = [
        pl.concat_str(pl.lit(msgspec.json.encode(name).decode() + ":"), pl.lit(_json_values(cells)))
        for name, cells in zip(table.names, columns, strict=True)
    ]
    inside = pl.concat_str(members, separator=",", ignore_nulls=True)
    objects = pl.concat_str(pl.lit("{"), inside, pl.lit("}"))
    return pl.select(objects.cast(pl.Binary)).to_series().to_list()


def _json_values(cells: pl.Series) -> pl.Series:
    """Each cell as JSON text; null where it is empty."""
    if cells.dtype.is_float():
        return cells.cast(pl.String).replace({"inf": '"inf"', "-inf": '"-inf"'})
    if cells.dtype != pl.String:
        return cells.cast(pl.String)
    cells = cells.str.strip_chars(SPACES)
    rows = (~cells.str.contains(f"^(?:{JSON_NUMBER})$")).arg_true()
    if not len(rows):
        return cells
    texts = cells.gather(rows)
    encoded = texts.alias("_").to_frame().select(pl.struct("_").struct.json_encode()).to_series()
    return cells.scatter(rows, encoded.str.slice(len('{"_":')).str.head(-1).replace('""', None))
