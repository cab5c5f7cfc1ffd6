"""Sinks that write JSON Lines: events to standard output, predictions and rejects to files."""

import logging
import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import msgspec

from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.records.batch import Reject
from streamlearn.run.checkpoint import MAGIC
from streamlearn.stream import Json, Predictions, Sink

log = logging.getLogger(__name__)

_TAIL_BYTES = 1 << 16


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
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except OSError as error:
            silence(sys.stdout)
            if not isinstance(error, BrokenPipeError):
                raise StreamlearnError(
                    f"Cannot write standard output: {error.strerror}. Check where it leads."
                ) from None
            self._stop()


class _File(Sink):
    """Holds each line once: on resuming, what came after the checkpoint is cut off first."""

    option: str

    def __init__(self, path: Path, resumed: Json) -> None:
        self._path = path
        self._regular = path.is_file() or not path.exists()
        try:
            self._file: BinaryIO = path.open("a+b" if self._regular else "ab")
        except OSError as error:
            raise self._failed(error) from error
        try:
            if self._regular and os.pread(self._file.fileno(), len(MAGIC), 0) == MAGIC:
                raise WrongCall(f"--{self.option} {path} is a checkpoint. Give it another path.")
            self._keep: int | None = self._kept_length(resumed) if resumed else 0
        except StreamlearnError:
            self.close()
            raise

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size if self._regular else 0

    def _kept_length(self, resumed: Json) -> int:
        """The file is known by its content, so it may have been moved, or rotated away."""
        path, size, saved = self._path, self._size(), resumed["outputs"].get(self.option)
        if not size:
            if saved and saved["length"]:
                log.info("%s is new, so it gets only what comes after the checkpoint.", path)
            return 0
        if not saved or size < saved["length"] or self._mark(saved["length"]) != saved:
            raise StreamlearnError(
                f"{path} does not hold what was written up to the checkpoint, so resuming would "
                f"overwrite it or leave a gap. Move it away, give --{self.option} a new path, or "
                "start over with --fresh."
            )
        return int(saved["length"])

    def _mark(self, length: int) -> Json:
        """What tells this file from others: the end of its content, or if it has none its name."""
        if not length:
            return {"length": 0, "name": self._path.name}
        tail = os.pread(self._file.fileno(), min(length, _TAIL_BYTES), max(length - _TAIL_BYTES, 0))
        return {"length": length, "tail": zlib.crc32(tail)}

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
    wants_predictions = True

    def predictions(self, predictions: Predictions) -> None:
        self._write(predictions.json_lines)


class RejectsFile(_File):
    option = "rejects"

    def reject(self, reject: Reject) -> None:
        raw = None if reject.raw is None else reject.raw.decode(errors="backslashreplace")
        entry = {"position": reject.position, "line": reject.line, "cause": reject.cause}
        self._write(msgspec.json.encode(entry | {"raw": raw}) + b"\n")
