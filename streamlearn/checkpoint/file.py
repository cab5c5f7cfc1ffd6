"""A checkpoint's file: locked, replaced atomically, and synced."""

import os
import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from streamlearn.checkpoint.encoding import MAGIC, Parts, Unreadable, body_of, decode, with_header
from streamlearn.checkpoint.history import History
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.paths import sync, sync_folder


def read(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            ours = file.peek().startswith(MAGIC)  # a mistaken path may name a huge file
            return decode(file.read() if ours else b"", path)
    except OSError as error:
        raise StreamlearnError(
            f"Cannot read the checkpoint {path}: {error.strerror}. Check the path."
        ) from error


def draft_of(path: Path) -> Path:
    """Where a checkpoint is written before it takes its name."""
    path = Path(os.path.realpath(path))
    return path.with_name(f".{path.name}.saving")


def lock_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.lock")


def write(path: Path, checkpoint: Checkpoint) -> None:
    """Replace the file whole or not at all, whatever happens to the process or the machine.

    A new file is for its owner alone. One that exists keeps its permissions.
    """
    _write(path, body_of(checkpoint))


def _write(path: Path, body: Parts) -> None:
    path, draft = path.resolve(), draft_of(path)
    try:
        draft.unlink(missing_ok=True)  # left by a crash
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(with_header(body))
            file.flush()
            sync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StreamlearnError(
            f"Cannot save the checkpoint {path}: {error.strerror}. The last one saved is whole; "
            "make room or fix the path, and run again."
        ) from error


def _start_of(path: Path) -> bytes:
    """As many bytes as `MAGIC` has, at most; none if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(len(MAGIC))


class CheckpointFile:
    """One process's exclusive use of a checkpoint's path. Refuses to harm any other file."""

    def __init__(self, path: Path, interval: float, history: History | None = None) -> None:
        from filelock import FileLock, Timeout

        self.path, self.interval = path, interval
        self._history = history
        self._room = np.ones(0, np.uint8)
        """Kept for the next copy, which into untouched memory would take several times as long."""
        self._writer = ThreadPoolExecutor(1, "streamlearn-save")
        self._writing: Future[None] | None = None
        if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
            raise StreamlearnError(f"--checkpoint {path} must name a file in a folder that exists.")
        for ours in (path, draft_of(path)):
            if not MAGIC.startswith(_start_of(ours)):
                raise StreamlearnError(
                    f"{ours} is not a streamlearn checkpoint, or its start is damaged, so it is "
                    "left as it is. Give another path, restore a copy, or delete the file."
                )
        if _start_of(lock_of(path)):
            raise StreamlearnError(
                f"{lock_of(path)} is not streamlearn's, and the checkpoint's lock needs that name. "
                "Move it away, or give the checkpoint another path."
            )
        self._lock = FileLock(lock_of(path))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise StreamlearnError(
                f"Another process is using the checkpoint {path}. Stop it, or give another "
                "--checkpoint; to share a topic among daemons, use --group."
            ) from None
        except OSError as error:
            raise StreamlearnError(
                f"Cannot write beside the checkpoint {path}: {error.strerror}. "
                "Give --checkpoint a path in a writable folder."
            ) from error

    def load(self) -> Checkpoint | None:
        try:
            return read(self.path) if self.path.exists() else None
        except Unreadable as error:
            raise StreamlearnError(
                f"{error} Restore a copy, give another --checkpoint, or start over with --fresh."
            ) from None

    def save(self, checkpoint: Checkpoint, then: Callable[[], None], wait: bool = True) -> None:
        """Write it, and call `then`. Without `wait`, another thread does both, from a copy.

        A failure there is raised by the next `save` or `busy`.
        """
        if self._writing:
            self._writing.result()
        body, records = body_of(checkpoint, None if wait else self._room), checkpoint.report.records

        def finish() -> None:
            _write(self.path, body)
            size = sum(map(len, body))
            body.clear()
            if not wait and size > len(self._room):
                self._room = np.ones(size + size // 8, np.uint8)
            if self._history:
                self._history.offer(records)
            then()

        if wait:
            finish()
        else:
            self._writing = self._writer.submit(finish)

    def busy(self) -> bool:
        """Whether a save is still being written."""
        if self._writing and self._writing.done():
            self._writing.result()
            self._writing = None
        return self._writing is not None

    def close(self) -> None:
        self._writer.shutdown()
        self._lock.release()
