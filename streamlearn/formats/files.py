"""A file or standard input as a source of chunks, read ahead in a thread."""

import codecs
import io
import os
import stat
import zlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import msgspec

from streamlearn.checkpoint.fields import FilePosition, ParquetPosition, TextPosition
from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.formats.avro_files import read_avro
from streamlearn.formats.chunks import Chunk, FileChunk, Work
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.lines import Lines
from streamlearn.formats.read_ahead import ReadAhead
from streamlearn.formats.text_files import QUIET_SECONDS, TextFile
from streamlearn.records.options import Reading
from streamlearn.stream import Json, Progress

_BINARY = {
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow",
    b"\xff" * 4: "an Arrow stream",
    b"Obj\1": "Avro",
}
_SMALL_ROWS = 500
_USUAL_ROWS = 25_000
_START_AGAIN = (
    "give --init-from CHECKPOINT with a new --checkpoint to carry the model to new input, "
    "or --fresh to start over"
)

_Step = tuple[Chunk, FilePosition, float | None]
"""A chunk, the position after it, and the share of the file read."""


class InputChanged(StreamlearnError):
    """The file no longer starts with what a position had read, or its last record went on."""


class FileSource:
    """Any of the formats, told apart by content; "-" is standard input."""

    def __init__(
        self,
        path: str,
        *,
        encoding: str = "utf-8",
        resume: Json | None = None,
        small_chunks: bool = False,
        reading: Reading | None = None,
        trained: Dialect | None = None,
    ) -> None:
        self._trained = trained
        self._path, self._encoding, self._reading = path, encoding, reading or Reading()
        self._name = "standard input" if path == "-" else path
        self._most_rows = _SMALL_ROWS if small_chunks else _USUAL_ROWS
        self._position: FilePosition | None = None
        if resume and "topic" in resume:
            raise self._changed()
        if resume:
            self._position = msgspec.convert(resume, FilePosition)
        self._done: float | None = None
        self._ended = False
        self._work: Work | None = None
        self._input: io.BufferedReader | Lines | None = None
        _check_encoding(encoding)
        try:
            mode = stat.S_IFIFO if path == "-" else Path(path).stat().st_mode
            self.seekable = stat.S_ISREG(mode) or stat.S_ISDIR(mode)
            if resume and not self.seekable:
                raise StreamlearnError(f"Cannot resume on {self._name}, a pipe; {_START_AGAIN}")
            # Opening a pipe waits for its writer, so that is left to the thread.
            steps = self._open(self._position) if self.seekable else None
        except BaseException as error:
            self._close_file()
            if isinstance(error, OSError):
                raise self._unreadable(error) from error
            raise
        self._ahead = ReadAhead(self._steps(steps), 1)

    def read(self) -> Sequence[Chunk] | None:
        if not self._ended and not self._ahead.ready(QUIET_SECONDS):
            return []
        if self._ended or (step := next(self._ahead, None)) is None:
            return None
        chunk, self._position, self._done = step
        return [chunk]

    def position(self) -> Json:
        position: Json = msgspec.to_builtins(self._position or {})
        return position

    def saved(self, position: Json) -> None:
        pass

    def progress(self) -> Progress:
        return Progress(done=self._done)

    def close(self) -> None:
        self._ended = True
        self._ahead.close(None if self.seekable else QUIET_SECONDS)  # a pipe may never answer

    def _steps(self, opened: Iterator[_Step] | None) -> Generator[_Step]:
        try:
            for step in opened or self._open(None):
                if isinstance(chunk := step[0], FileChunk):
                    chunk.ask = self._ask
                    if work := self._work:
                        chunk.ahead = work, work(step[0])
                yield step
        except OSError as error:
            raise self._unreadable(error) from error
        finally:
            self._close_file()

    def _ask(self, work: Work) -> None:
        self._work = work

    def _open(self, resume: FilePosition | None) -> Iterator[_Step]:
        raw = io.FileIO(os.dup(0) if self._path == "-" else self._path)
        file = self._input = io.BufferedReader(raw)
        for start, form in _BINARY.items():
            if file.peek().startswith(start):
                return self._open_binary(form, file, resume)
        lines = self._input = Lines(file, self._name, self._encoding)
        text = TextFile(lines, self._name, self._reading, self._most_rows, self._trained)
        if resume and not (isinstance(resume, TextPosition) and text.resume(resume)):
            raise self._changed()
        size = os.fstat(file.fileno()).st_size if self.seekable else 0
        return (
            (chunk, position, min(file.tell() / size, 1.0) if size else None)
            for chunk, position in text.chunks()
        )

    def _open_binary(
        self, form: str, file: io.BufferedReader, resume: FilePosition | None
    ) -> Iterator[_Step]:
        if not self.seekable:
            raise StreamlearnError(f"Cannot read {form} from a pipe; give the file's path")
        digest = 0
        while block := file.read(1 << 20):
            digest = zlib.crc32(block, digest)
        if resume and not (isinstance(resume, ParquetPosition) and resume.digest == digest):
            raise self._changed()
        start = resume.records if resume else 0
        chunks: Iterator[tuple[Chunk, int, float]]
        if form == "Avro":
            chunks = read_avro(file, self._path, start, self._most_rows)
        else:
            from streamlearn.formats.columnar import read_columnar  # polars is slow to import

            chunks = read_columnar(form, self._path, start, self._most_rows)
        return ((chunk, ParquetPosition(records, digest), done) for chunk, records, done in chunks)

    def _close_file(self) -> None:
        if self._input:
            self._input.close()

    def _changed(self) -> InputChanged:
        return InputChanged(
            f"{self._name} is not the input that the checkpoint had read; {_START_AGAIN}"
        )

    def _unreadable(self, error: OSError) -> StreamlearnError:
        return StreamlearnError(
            f"Cannot read {self._name}: {error.strerror or error}; check the path and its rights"
        )


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except (LookupError, ValueError) as error:
        raise WrongCall(
            f"--encoding {quoted(encoding)} is unknown; try utf-8, cp1252 or utf-16"
        ) from error
