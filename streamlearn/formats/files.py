"""A file or standard input as a source of chunks, read ahead in a thread."""

import codecs
import io
import os
import queue
import stat
import threading
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.formats.chunks import Ahead, Chunk, JsonLines, Table
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.lines import Lines
from streamlearn.formats.text_files import QUIET_SECONDS, TextFile
from streamlearn.records.options import Reading
from streamlearn.stream import Json, Progress

_PARQUET_START = b"PAR1\x15"
_SMALL_ROWS = 500
_USUAL_ROWS = 25_000
_START_AGAIN = (
    "give --init-from CHECKPOINT with a new --checkpoint to carry the model to new input, "
    "or --fresh to start over"
)

_Step = tuple[Table | JsonLines, Json, float | None]
"""A chunk, the position after it, and the share of the file read."""


class FileSource:
    """CSV, TSV, JSON Lines or Parquet, told apart by content; "-" is standard input."""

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
        self._position: Json = resume or {}
        self._done: float | None = None
        self._ended = False
        self._file: io.BufferedReader | None = None
        _check_encoding(encoding)
        try:
            mode = stat.S_IFIFO if path == "-" else Path(path).stat().st_mode
            self.seekable = stat.S_ISREG(mode) or stat.S_ISDIR(mode)
            if resume and not self.seekable:
                raise StreamlearnError(f"Cannot resume on {self._name}, a pipe; {_START_AGAIN}")
            # Opening a pipe waits for its writer, so that is left to the thread.
            steps = self._open(resume) if self.seekable else None
        except BaseException as error:
            self._close_file()
            if isinstance(error, OSError):
                raise self._unreadable(error) from error
            raise
        self._ahead: queue.Queue[_Step | BaseException | None] = queue.Queue(1)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read_ahead, args=(steps,), daemon=True)
        self._thread.start()

    def read(self) -> Sequence[Chunk] | None:
        if self._ended:
            return None
        try:
            step = self._ahead.get(timeout=QUIET_SECONDS)
        except queue.Empty:
            return []
        if isinstance(step, tuple):
            chunk, self._position, self._done = step
            return [chunk]
        self._ended = True
        if step is not None:
            raise step
        return None

    def position(self) -> Json:
        return self._position

    def saved(self) -> None:
        pass

    def progress(self) -> Progress:
        return Progress(done=self._done)

    def close(self) -> None:
        self._closing.set()
        self._ended = True
        with suppress(queue.Empty):
            self._ahead.get_nowait()
        self._thread.join(None if self.seekable else QUIET_SECONDS)  # a pipe may never answer

    def _read_ahead(self, steps: Iterator[_Step] | None) -> None:
        last: BaseException | None = None
        ahead, parsing = Ahead(), ThreadPoolExecutor(1)
        try:
            for step in steps or self._open(None):
                chunk = step[0]
                chunk.ahead = ahead
                if parse := ahead.parse:
                    chunk.prepared = parse, parsing.submit(parse, chunk)
                if self._closing.is_set():
                    return
                self._ahead.put(step)
        except OSError as error:
            last = self._unreadable(error)
        except BaseException as error:
            last = error
        finally:
            self._close_file()
            parsing.shutdown(wait=False)
        if not self._closing.is_set():
            self._ahead.put(last)

    def _open(self, resume: Json | None) -> Iterator[_Step]:
        file = self._file = io.BufferedReader(
            io.FileIO(os.dup(0) if self._path == "-" else self._path)
        )
        if file.peek().startswith(_PARQUET_START):
            return self._open_parquet(file, resume)
        lines = Lines(file, self._name, self._encoding)
        text = TextFile(lines, self._name, self._reading, self._most_rows, self._trained)
        if resume and not ("bytes" in resume and text.resume(resume)):
            raise self._changed()
        size = os.fstat(file.fileno()).st_size if self.seekable else 0
        return (
            (chunk, position, min(file.tell() / size, 1.0) if size else None)
            for chunk, position in text.chunks()
        )

    def _open_parquet(self, file: io.BufferedReader, resume: Json | None) -> Iterator[_Step]:
        from streamlearn.formats import parquet  # and with it polars, slow to import

        if not self.seekable:
            raise StreamlearnError("Parquet cannot be read from a pipe; give the file's path")
        digest = 0
        while block := file.read(1 << 20):
            digest = zlib.crc32(block, digest)
        if resume and resume.get("parquet") != digest:
            raise self._changed()
        start = resume["records"] if resume else 0
        return (
            (chunk, {"records": records, "parquet": digest}, done)
            for chunk, records, done in parquet.read_parquet(self._path, start, self._most_rows)
        )

    def _close_file(self) -> None:
        if self._file:
            self._file.close()

    def _changed(self) -> StreamlearnError:
        return StreamlearnError(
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
