"""Any chunk as cells, in the decoder's thread or ahead of it in the source's."""

import threading
from collections.abc import Sequence

from streamlearn.formats.chunks import Chunk, FileChunk, Table
from streamlearn.formats.parsing.cells import Parsed
from streamlearn.formats.parsing.fields import Fields
from streamlearn.formats.parsing.json_cells import JsonParser
from streamlearn.formats.parsing.table_cells import parse_table
from streamlearn.records.options import Reading


class Parser:
    """Holds only caches, so a chunk gives the same result whenever it is parsed."""

    def __init__(self, reading: Reading, column_names: Sequence[str]) -> None:
        self._column_names = column_names
        self._json = JsonParser(Fields(reading))
        self._lock = threading.Lock()

    def take(self, chunk: Chunk) -> Parsed:
        """The chunk's cells. Its file's later chunks are then parsed ahead in the same way."""
        if isinstance(chunk, FileChunk) and chunk.ahead:
            chunk.ahead.parse = self._parse
            prepared, chunk.prepared = chunk.prepared, None
            if prepared and prepared[0] == self._parse:
                return prepared[1].result()
        return self._parse(chunk)

    def _parse(self, chunk: Chunk) -> Parsed:
        with self._lock:
            if self._json.full:
                self._json = JsonParser(Fields(self._json.fields.reading))
            if isinstance(chunk, Table):
                parsed = parse_table(chunk, self._column_names, self._json.fields)
            else:
                parsed = self._json.parse(chunk.values)
        parsed.faults = parsed.cells.settle() | parsed.faults
        if not parsed.faults:
            _ = parsed.cells.features
        return parsed
