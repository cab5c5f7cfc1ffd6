"""Sinks that write JSON Lines: events to standard output, predictions and rejects to files."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamlearn.errors import StreamlearnError
from streamlearn.records.batch import Reject
from streamlearn.stream import Json, Predictions, Sink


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
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                raise StreamlearnError(f"Cannot write standard output: {error.strerror}.") from None
            self._stop()


class _File(Sink):
    """Holds each line once: on resuming, what came after the checkpoint is cut off first."""

    option: str

    def __init__(self, path: Path, resumed: Json) -> None:
        self._path = path
        saved = resumed.get("outputs", {}).get(self.option, {})
        length = saved.get("length", 0) if saved.get("name") == path.name else 0
        if length and path.exists() and path.stat().st_size < length:
            raise StreamlearnError(
                f"{path} is shorter than when the checkpoint was saved, so lines are missing. "
                f"Give --{self.option} a new path, or start over with --fresh."
            )
        self._keep: int | None = length if path.exists() else 0
        try:
            self._file: BinaryIO = path.open("ab")
        except OSError as error:
            raise self._failed(error) from error
        self._regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)

    def _write(self, data: bytes, sync: bool = False) -> None:
        try:
            # Not before now: a run that is refused must leave the file as it was.
            if self._keep is not None and self._regular:
                self._file.truncate(self._keep)
            self._keep = None
            self._file.write(data)
            self._file.flush()
            if sync and self._regular:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failed(error) from error

    def flush(self) -> Json:
        self._write(b"", sync=True)
        length = os.fstat(self._file.fileno()).st_size if self._regular else 0
        return {self.option: {"name": self._path.name, "length": length}}

    def close(self) -> None:
        with suppress(OSError):  # a write that failed has been reported
            self._file.close()

    def _failed(self, error: OSError) -> StreamlearnError:
        return StreamlearnError(
            f"Cannot write {self._path}: {error.strerror}. Check the path and the free space."
        )


class PredictionsFile(_File):
    option = "predictions"
    wants_predictions = True

    def predictions(self, predictions: Predictions) -> None:
        self._write(predictions.json_lines)


class RejectsFile(_File):
    option = "rejects"

    def reject(self, reject: Reject) -> None:
        raw = None if reject.raw is None else reject.raw.decode(errors="backslashreplace")
        entry = {"position": reject.position, "line": reject.line, "cause": reject.cause}
        self._write(msgspec.json.encode(entry | {"raw": raw}) + b"\n")
