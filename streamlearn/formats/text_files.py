"""Text files as chunks, each with the position that resumes after it."""

import codecs
import io
import re
import time
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import PurePath

import msgspec

from streamlearn.checkpoint.fields import SavedDialect, TextPosition
from streamlearn.errors import StreamlearnError
from streamlearn.formats import arff, libsvm, vowpal_wabbit
from streamlearn.formats.chunks import Chunk, JsonLines, Table, converted
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.line_formats import LineFormat
from streamlearn.formats.lines import Lines
from streamlearn.records.batch import NO_PARTITION
from streamlearn.records.options import Reading

QUIET_SECONDS = 0.25
MAX_BLANK_LINES = 2_000_000  # a spreadsheet's empty rows come to a million
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 400
_CHUNK_BYTES = 2 << 20
_JSON_CHUNK_BYTES = 3 << 20
_MOST_HEADER_BYTES = 32 << 20
_MOST_CELLS = 500_000
_FEW_LINES = 1000
_GLIMPSE = 1 << 14
_OBJECT = re.compile(rb'\s*(\{\s*["}]|"\{\s*\\")')


class TextFile:
    def __init__(
        self, lines: Lines, name: str, reading: Reading, most_rows: int, trained: Dialect | None
    ) -> None:
        self._trained = trained
        self._input, self._name, self._reading, self._most_rows = lines, name, reading, most_rows
        self._records = self._lines = self._blank_lines = 0
        self._dialect: Dialect | None = None
        self._format: LineFormat | None = None
        self._notices: list[str] = []
        self._in_quotes = False

    def resume(self, saved: TextPosition) -> bool:
        """Skip what was read before, and tell if it is still the same."""
        lines = self._input
        if saved.bytes and not saved.dialect:
            while not (lines.ended or len(lines.held) > _SAMPLE_BYTES):
                lines.extend(_SAMPLE_BYTES)
            self._format = None if self._is_json(lines.held) else self._line_format()
        lines.skip_to(saved.bytes)
        self._records, self._lines, self._in_quotes = saved.records, saved.lines, saved.in_quotes
        self._dialect = msgspec.convert(saved.dialect, Dialect | None, from_attributes=True)
        if saved.in_quotes and self._next_lines(1) + lines.held:
            return False
        return (lines.consumed, lines.digest) == (saved.bytes, saved.digest)

    def chunks(self) -> Iterator[tuple[Chunk, TextPosition]]:
        lines = self._input
        if not lines.consumed:
            self._recognize()
        dialect = msgspec.convert(self._dialect, SavedDialect | None, from_attributes=True)
        for chunk in self._json_lines() if self._dialect is None else self._tables(self._dialect):
            counts = self._records, self._lines, lines.consumed
            yield chunk, TextPosition(*counts, lines.digest, dialect, self._in_quotes)

    def _recognize(self) -> None:
        """Find the format, from a full sample unless a pipe is slow to give one."""
        lines, deadline = self._input, None
        while True:
            lines.extend(_SAMPLE_BYTES)
            deadline = deadline or time.monotonic() + QUIET_SECONDS
            full = lines.ended or len(lines.held) >= 2 * _SAMPLE_BYTES
            full = full or lines.held.count(b"\n", 0, _SAMPLE_BYTES) > _SAMPLE_LINES
            if self._is_json(lines.held):
                return
            patience = deadline - time.monotonic()
            if not full and patience > 0 and lines.ready(patience):
                continue
            self._format = self._line_format()
            if self._format:
                return
            from streamlearn.formats.layout import find_layout  # and with it polars, slow to import

            sample = lines.finished if lines.finished.count(b"\n", 0, _GLIMPSE) > 20 else lines.held
            layout = None
            if sample.strip():
                layout = find_layout(sample, self._reading.label, self._name, self._trained)
            if layout and (full or layout.certain):
                self._dialect, self._notices = layout.dialect, layout.notices
                above = sum(map(len, islice(io.BytesIO(sample), layout.start)))
                self._consume(above, layout.start, 0)
                return
            if layout is None:
                self._consume(len(sample), sample.count(b"\n"), 0)
                if lines.ended and not lines.held:
                    return

    def _line_format(self) -> LineFormat | None:
        """ARFF, libsvm or Vowpal Wabbit's text, if what is held starts as one of them."""
        lines = self._input
        head = lines.held[:_SAMPLE_BYTES].decode("utf-8-sig", "replace")
        first = [line for line in head.split("\n", 10 * _SAMPLE_LINES)[:-1] if line.strip()]
        if arff.is_arff(first):
            while not (data := arff.DATA.search(lines.held)):
                if lines.ended or len(lines.held) > _MOST_HEADER_BYTES:
                    raise StreamlearnError(f"{self._name} is ARFF, but has no @data line; add it")
                lines.extend(_SAMPLE_BYTES)
            return arff.line_format(lines.held[: data.start()].decode(errors="replace"), self._name)
        if not (first := first[:20]):
            return None
        return libsvm.recognize(first, self._suffix) or vowpal_wabbit.recognize(first, self._suffix)

    @property
    def _suffix(self) -> str:
        return PurePath(re.sub(r"\.(gz|zstd?)$", "", self._name.lower())).suffix

    def _is_json(self, text: bytes) -> bool:
        head = text[:_SAMPLE_BYTES].removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb'\{\s*\n\s*"', head):
            raise StreamlearnError(
                f"{self._name} is JSON, but neither an array nor one object a line; "
                "convert it with jq -c '.'"
            )
        lines = [line.lstrip() for line in head.split(b"\n", 20)[:20] if line.strip()]
        named = self._suffix in (".jsonl", ".ndjson")
        braces = sum(line.startswith((b"{", b'"{')) for line in lines)
        objects = any(map(_OBJECT.match, lines))
        return bool(lines) and (named or (objects and 2 * braces >= len(lines)))

    def _consume(self, size: int, lines: int, records: int) -> None:
        self._input.consume(size)
        self._lines += lines
        self._records += records
        self._blank_lines = 0 if records else self._blank_lines + lines
        if self._blank_lines > MAX_BLANK_LINES:
            raise StreamlearnError(
                f"{self._name} has more than {MAX_BLANK_LINES:,} blank lines in a row, up to line "
                f"{self._lines:,}; remove them"
            )

    def _next_lines(self, most: int, most_bytes: int | None = None) -> bytes:
        """Up to about `most` finished lines, reading on if none are held; empty only at the end."""
        lines = self._input
        while not lines.held and not lines.ended:
            lines.extend(_CHUNK_BYTES)
        held = lines.finished
        if most <= _FEW_LINES:
            return b"".join(islice(io.BytesIO(held), most))
        size = most * _GLIMPSE // (held.count(b"\n", 0, _GLIMPSE) + 1)  # counting all is slow
        size = min(size, most_bytes or size)
        return held if 2 * len(held) < 3 * size else held[: held.index(b"\n", size) + 1]

    def _json_lines(self) -> Iterator[Chunk]:
        other = self._format
        is_blank = other.is_blank if other else bytes.isspace
        while (text := self._next_lines(self._most_rows, _JSON_CHUNK_BYTES)) or self._input.held:
            unfinished, text = not text, text or self._input.held
            lines = io.BytesIO(text).readlines()
            values = list(filterfalse(is_blank, lines))
            first = self._lines + 1
            numbers: range | list[int] = range(first, first + len(lines))
            if len(values) < len(lines):
                numbers = [n for n, line in enumerate(lines, first) if not is_blank(line)]
            offsets = range(self._records + 1, self._records + len(values) + 1)
            self._consume(len(text), len(lines), len(values))
            chunk = JsonLines(NO_PARTITION, offsets, values, lines=numbers, unfinished=unfinished)
            if other:
                chunk.categories, chunk.weight = other.categories, other.weight
                chunk.missing = other.missing
            yield converted(chunk, other.message) if other else chunk

    def _tables(self, dialect: Dialect) -> Iterator[Table]:
        from streamlearn.formats.delimited import DelimitedReader

        reader, lines = DelimitedReader(dialect, self._reading), self._input

        def read(text: bytes, *, final: bool = False) -> tuple[Table, int]:
            table, size, taken = reader.read(text, self._records, self._lines, final=final)
            self._consume(size, taken, len(table.offsets) + len(table.rejects))
            table.unfinished = final
            return table, size

        header = read(b"")[0]  # so that wrong options are refused before any row arrives
        header.notices = self._notices
        yield header
        most = usual = min(self._most_rows, _MOST_CELLS // len(dialect.names) + 1)
        while text := self._next_lines(most):
            table, size = read(text)
            if size:
                most = usual
                yield table
            elif len(text) < len(lines.finished):  # a quoted cell goes on past these lines
                most *= 2
            elif lines.ended:
                self._in_quotes = True
                break
            else:
                lines.extend(_CHUNK_BYTES)
        if lines.held:
            self._in_quotes |= lines.held.count(b'"') % 2 == 1
            yield read(lines.held, final=True)[0]
