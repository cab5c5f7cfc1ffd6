"""The part of reading that no earlier record can change, and that may so be done ahead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from streamlearn.fields.contents import Contents, Unusable
from streamlearn.fields.roles import Roles
from streamlearn.fields.timestamps import find_timestamps
from streamlearn.formats.cells import Cells
from streamlearn.formats.chunks import Chunk, FileChunk, Table
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.json_messages import JsonReader
from streamlearn.records.timestamps import Timestamp


@dataclass
class Read:
    cells: Cells
    timestamps: dict[int, Timestamp]
    """By term."""
    roles: Roles

    @cached_property
    def contents(self) -> tuple[Contents, Unusable]:
        """Of `cells`, which must have any timestamps split before this is asked."""
        return Contents.of(self.cells, self.roles)


@dataclass(eq=False)
class ChunkReader:
    """For one thread. A table's columns go by `names`, and `trained` is the model's dialect."""

    roles: Roles
    names: Sequence[str]
    trained: Dialect | None
    finds_timestamps: bool

    def read(self, chunk: Chunk, rows: slice) -> Read:
        """These rows. If a file is being read, it also has its later chunks read ahead."""
        if isinstance(chunk, FileChunk) and chunk.ask:
            chunk.ask(work := self._twin._read_ahead)
            is_whole = rows.start == 0 and rows.stop >= len(chunk.offsets)
            if is_whole and chunk.ahead and chunk.ahead[0] == work:
                done: Read = chunk.ahead[1]
                return done
        return self._read(chunk, rows)

    def _read(self, chunk: Chunk, rows: slice) -> Read:
        cells = self._cells(chunk, rows)
        timestamps = find_timestamps(cells, self.roles) if self.finds_timestamps else {}
        return Read(cells, timestamps, self.roles)

    def _read_ahead(self, chunk: Chunk) -> Read:
        read = self._read(chunk, slice(0, len(chunk.offsets)))
        if not read.timestamps:
            read.contents[0].prepare()
        return read

    def _cells(self, chunk: Chunk, rows: slice) -> Cells:
        # Both imports bring polars, which is slow to import, and which plain JSON does not need.
        if isinstance(chunk, Table):
            from streamlearn.formats.tables import table_cells

            return table_cells(chunk, self.names, self.roles.request, rows)
        cells = self._json.cells(chunk.values[rows])
        if self.trained and cells.terms:
            from streamlearn.fields.marks import read_marked

            marks = dict(zip(self.trained.names, self.trained.marks, strict=True))
            read_marked(cells, marks, self.roles)
        return cells

    @cached_property
    def _json(self) -> JsonReader:
        return JsonReader(self.roles.request)

    @cached_property
    def _twin(self) -> Self:
        """For the other thread."""
        return replace(self)
