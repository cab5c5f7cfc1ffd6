"""The cells of either kind of chunk."""

from collections.abc import Sequence

from streamlearn.formats.cells import Cells
from streamlearn.formats.chunks import Chunk, Table
from streamlearn.formats.json_messages import JsonReader


def read_cells(chunk: Chunk, rows: slice, json: JsonReader, names: Sequence[str]) -> Cells:
    """Some rows, as `json.request` asks. A table's columns go by `names`."""
    if isinstance(chunk, Table):
        from streamlearn.formats.tables import table_cells  # a table has imported polars

        return table_cells(chunk, names, json.request, rows)
    return json.cells(chunk.values[rows])
