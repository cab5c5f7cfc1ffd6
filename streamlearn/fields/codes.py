"""Finds digits with a leading zero, such as the postcode 01276, which show a field to be codes."""

from contextlib import suppress
from typing import Any

from streamlearn.errors import BadRecord
from streamlearn.formats.chunks import Chunk, Table
from streamlearn.formats.json_text import load
from streamlearn.records.values import LEADING_ZERO, leaves


def leading_zeros(chunk: Chunk, names: Any, rows: int) -> dict[int, dict[str, str]]:
    """Such values by row and field, in the first rows of a chunk. `names` are a table's."""
    found = {}
    for row in range(min(rows, len(chunk.offsets))):
        with suppress(BadRecord):
            if isinstance(chunk, Table):
                values: Any = zip(names, chunk.written().row(row), strict=True)
            else:
                values = leaves(load(chunk.values[row])).items()
            if zeros := {n: v for n, v in values if type(v) is str and LEADING_ZERO.fullmatch(v)}:
                found[row] = zeros
    return found
