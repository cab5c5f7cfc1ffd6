"""Sinks that write JSON Lines: events to standard output, predictions and rejects to files."""

import json
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import msgspec

from streamlearn import paths
from streamlearn.checkpoint.encoding import MAGIC
from streamlearn.checkpoint.run import Checkpoint, SavedOutput
from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.records.batch import Reject
from streamlearn.stream import Json, Predictions, Sink

log = logging.getLogger(__name__)

_TAIL_BYTES = 1 << 16
_LINE_START = b'{"position":'


def inert(json_lines: bytes) -> bytes:
    """The same JSON, with every character that a terminal might obey written as an escape."""
    if json_lines.isascii():  # JSON has escaped the controls among these
        return json_lines
    text = json_lines.decode()
    if text.replace("\n", "").isprintable():
        return json_lines
    escapes = {ord(c): json.dumps(c)[1:-1] for c in set(text) - {"\n"} if not c.isprintable()}
    return text.translate(escapes).encode()


def silence(stream: TextIO) -> None:
    """Send the rest nowhere, or Python would fail on it once more as it exits."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class StandardOutput(Sink):
    """Events, or with `predictions` those instead. When the reader leaves, the run is stopped."""

    def __init__(self, stop: Callable[[], None], *, predictions: bool = False) -> None:
        self._stop, self.wants_predictions = stop, predictions

    def event(self, event: Json) -> None:
        if not self.wants_predictions:
            self.write(msgspec.json.encode(event) + b"\n")

    def predictions(self, predictions: Predictions) -> None:
        self.write(predictions.json_lines)

    def write(self, data: bytes) -> None:
        try:
            sys.stdout.buffer.write(inert(data))
            sys.stdout.buffer.flush()
        except OSError as error:
            silence(sys.stdout)
            if not isinstance(error, BrokenPipeError):
                raise StreamlearnError(
                    f"Cannot write standard output: {error.strerror}. Check where it leads."
                ) from None
            self._stop()


class _File(Sink):
    """Holds each line once: on resuming, what came after the checkpoint is cut off first.

    It replaces only an earlier output of its own kind. A pipe, a device, and the file that
    standard output or error leads to are only added to.
    """

    option: str
    after_position: bytes
    """A pattern for the key that follows the position in each line."""

    def __init__(self, path: Path, resumed: Checkpoint | None) -> None:
        self._path = path
        try:
            stream = paths.standard_stream(path)
            self._regular = stream is None and paths.identity(path) is not None
            self._file: BinaryIO = (
                path.open("a+b" if self._regular else "ab")
                if stream is None
                else os.fdopen(os.dup(stream), "wb")  # shares the stream's place in the file
            )
        except OSError as error:
            raise self._failed(error) from error
        try:
            self._keep: int | None = self._kept_length(resumed) if resumed else 0
            if not self._keep and self._size():
                self._check_replaceable()
        except StreamlearnError:
            self.close()
            raise

    def _check_replaceable(self) -> None:
        start = self._read(0, _TAIL_BYTES)
        if start.startswith(MAGIC):
            raise WrongCall(f"--{self.option} {self._path} is a checkpoint. Give it another path.")
        torn = b"\n" not in start and start.startswith(_LINE_START[: len(start)])
        line = re.escape(_LINE_START) + rb"\{[^{}]*\}," + self.after_position
        if not torn and not re.match(line, start):
            raise WrongCall(
                f"--{self.option} {self._path} would overwrite a file that holds something other "
                f"than streamlearn's {self.option}. Give it another path, or delete the file."
            )

    def _read(self, start: int, length: int) -> bytes:
        self._file.seek(start)  # writes go to the end all the same
        return self._file.read(length)

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._regular else 0

    def _kept_length(self, resumed: Checkpoint) -> int:
        """The file is known by its content, so it may have been moved, or rotated away."""
        path, size, saved = self._path, self._size(), resumed.outputs.get(self.option)
        if not size:
            if saved and saved.length:
                log.info("%s is new, so it gets only what comes after the checkpoint.", path)
            return 0
        if not saved or size < saved.length or self._mark(saved.length) != saved:
            raise StreamlearnError(
                f"{path} does not hold what was written up to the checkpoint, so resuming would "
                f"overwrite it or leave a gap. Move it away, or give --{self.option} a new path."
            )
        return saved.length

    def _mark(self, length: int) -> SavedOutput:
        if not length:
            return SavedOutput(0, name=self._path.name)
        tail = self._read(max(length - _TAIL_BYTES, 0), min(length, _TAIL_BYTES))
        return SavedOutput(length, zlib.crc32(tail))

    def _write(self, data: bytes, sync: bool = False) -> None:
        try:
            # Not before now: a run that is refused must leave the file as it was.
            if self._keep is not None and self._regular:
                self._file.truncate(self._keep)
            self._keep = None
            self._file.write(inert(data))
            self._file.flush()
            if sync and self._regular:
                paths.sync(self._file.fileno())
        except OSError as error:
            raise self._failed(error) from error

    def flush(self) -> dict[str, SavedOutput]:
        self._write(b"", sync=True)
        return {self.option: self._mark(self._size())}

    def close(self) -> None:
        with suppress(OSError):  # a write that failed has been reported
            self._file.close()

    def _failed(self, error: OSError) -> StreamlearnError:
        return StreamlearnError(
            f"Cannot write {self._path}: {error.strerror}. Check the path and the free space."
        )


class PredictionsFile(_File):
    option = "predictions"
    after_position = b'"(id|prediction)":'
    wants_predictions = True

    def predictions(self, predictions: Predictions) -> None:
        self._write(predictions.json_lines)


class RejectsFile(_File):
    option = "rejects"
    after_position = b'"line":'

    def reject(self, reject: Reject) -> None:
        raw = None if reject.raw is None else reject.raw.decode(errors="backslashreplace")
        entry = {"position": reject.position, "line": reject.line, "cause": reject.cause}
        self._write(msgspec.json.encode(entry | {"raw": raw}) + b"\n")
