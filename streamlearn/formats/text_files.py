"""Delimited and JSON Lines files as chunks, each with the position that resumes after it."""

import codecs
import io
import re
import time
from collections.abc import Iterator
from itertools import filterfalse, islice

import msgspec

from streamlearn.errors import StreamlearnError
from streamlearn.formats.chunks import JsonLines, Table
from streamlearn.formats.delimited import DelimitedReader
from streamlearn.formats.dialect import SAMPLE_BYTES, SAMPLE_ROWS, Dialect, find_layout
from streamlearn.formats.lines import Lines
from streamlearn.records.batch import NO_PARTITION
from streamlearn.records.options import Reading
from streamlearn.stream import Json

QUIET_SECONDS = 0.25
_CHUNK_BYTES = 2 << 20
_MOST_CELLS = 500_000
_FEW_LINES = 1000
_GLIMPSE = 1 << 14


class TextFile:
    def __init__(
        self, lines: Lines, name: str, reading: Reading, most_rows: int, trained: Dialect | None
    ) -> None:
        self._trained = trained
        self._input, self._name, self._reading, self._most_rows = lines, name, reading, most_rows
        self._records = self._lines = 0
        self._dialect: Dialect | None = None
        self._notices: list[str] = []

    def resume(self, saved: Json) -> bool:
        """Skip what was read before, and tell if it is still the same."""
        self._input.skip_to(saved["bytes"])
        self._records, self._lines = saved["records"], saved["lines"]
        self._dialect = msgspec.convert(saved["dialect"], Dialect | None)
        return (self._input.consumed, self._input.digest) == (saved["bytes"], saved["digest"])

    def chunks(self) -> Iterator[tuple[Table | JsonLines, Json]]:
        if not self._input.consumed:
            self._recognize()
        dialect = msgspec.to_builtins(self._dialect)
        for chunk in self._json_lines() if self._dialect is None else self._tables(self._dialect):
            yield (
                chunk,
                {
                    "records": self._records,
                    "lines": self._lines,
                    "bytes": self._input.consumed,
                    "digest": self._input.digest,
                    "dialect": dialect,
                },
            )

    def _recognize(self) -> None:
        """Find the format, from a full sample unless a pipe is slow to give one."""
        lines, deadline = self._input, None
        while True:
            lines.extend(SAMPLE_BYTES)
            deadline = deadline or time.monotonic() + QUIET_SECONDS
            full = lines.ended or len(lines.held) >= 2 * SAMPLE_BYTES
            full = full or lines.held.count(b"\n", 0, SAMPLE_BYTES) > 2 * SAMPLE_ROWS
            if self._is_json(lines.held):
                return
            patience = deadline - time.monotonic()
            if not full and patience > 0 and lines.ready(patience):
                continue
            layout = find_layout(lines.held, self._reading.label, self._name, self._trained)
            if layout and (full or layout.certain):
                self._dialect, self._notices = layout.dialect, layout.notices
                self._consume(layout.start)
                return
            if layout is None:
                self._consume(len(lines.held))
                if lines.ended:
                    return

    def _is_json(self, text: bytes) -> bool:
        head = text[:SAMPLE_BYTES].removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb'\{\s*\n\s*"', head):
            raise StreamlearnError(
                f"{self._name} is JSON, but neither an array nor one object a line; "
                "convert it with jq -c '.'"
            )
        starts = [line.lstrip()[:1] for line in head.split(b"\n", 20)[:20] if line.strip()]
        named = self._name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        objects = len(re.findall(rb'(?m)^\s*\{\s*["}]', head[: 1 << 16]))
        return bool(starts) and (named or (objects > 0 and 2 * starts.count(b"{") >= len(starts)))

    def _consume(self, size: int, lines: int | None = None) -> None:
        self._lines += self._input.held.count(b"\n", 0, size) if lines is None else lines
        self._input.consume(size)

    def _next_lines(self, most: int) -> bytes:
        """Up to about `most` lines, reading on if none are held; empty only at the end."""
        lines = self._input
        while not lines.held and not lines.ended:
            lines.extend(_CHUNK_BYTES)
        held = lines.held
        if most > _FEW_LINES:  # counting them all would cost a fifth of the parsing
            glimpsed = held.count(b"\n", 0, _GLIMPSE) + 1
            stop = held.find(b"\n", most * _GLIMPSE // glimpsed)
            return held if stop < 0 else held[: stop + 1]
        return b"".join(islice(io.BytesIO(held), most))

    def _json_lines(self) -> Iterator[JsonLines]:
        while text := self._next_lines(self._most_rows):
            lines = io.BytesIO(text).readlines()
            values = list(filterfalse(bytes.isspace, lines))
            first = self._lines + 1
            numbers: range | list[int] = range(first, first + len(lines))
            if len(values) < len(lines):
                numbers = [n for n, line in enumerate(lines, first) if not line.isspace()]
            offsets = range(self._records + 1, self._records + len(values) + 1)
            self._records += len(values)
            self._consume(len(text), len(lines))
            yield JsonLines(NO_PARTITION, offsets, values, lines=numbers)

    def _tables(self, dialect: Dialect) -> Iterator[Table]:
        reader, lines = DelimitedReader(dialect, self._reading, self._notices), self._input
        yield reader.header()
        most = usual = min(self._most_rows, _MOST_CELLS // len(dialect.names) + 1)
        while text := self._next_lines(most):
            whole = len(text) == len(lines.held)
            table, size, taken = reader.read(
                text, self._records, self._lines, final=whole and lines.ended
            )
            if size:
                most = usual
                self._records += len(table.offsets) + len(table.rejects)
                self._consume(size, taken)
                yield table
            elif whole:  # a quoted cell goes on past these lines
                lines.extend(_CHUNK_BYTES)
            else:
                most *= 2
