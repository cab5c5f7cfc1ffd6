"""Keeps the latest good model of a checkpoint or a group, in a thread beside the server."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol

from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.checkpoint import file
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.group.report import group_checkpoint
from streamlearn.group.state_topic import StateReader, state_topic_of
from streamlearn.serve.predictor import Predictor

log = logging.getLogger(__name__)

SILENCE_SECONDS = 15.0
"""A look that takes longer than this shows as a problem."""


class ModelSource(Protocol):
    name: str
    pause: float
    """Seconds between two looks."""

    def changed(self) -> Checkpoint | None:
        """The model, or None if nothing has changed since the last call, which may have raised."""

    def close(self) -> None: ...


class FileSource:
    """A checkpoint is replaced by renaming, so a reader needs no lock and delays no writer."""

    pause = 0.1

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        self._seen: object = ()

    def changed(self) -> Checkpoint | None:
        before, self._seen = self._seen, None
        with suppress(OSError):  # reading names the cause
            found = self._path.stat()
            self._seen = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None if self._seen == before else file.read(self._path)

    def close(self) -> None:
        pass


class GroupSource:
    """Reads the group's state topic, without joining the group or writing anything."""

    pause = 0.5

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.name, self._cluster, self._group = f"group {group}", cluster, group
        self._topic = state_topic_of(group)
        self._state: StateReader | None = None
        self._seen = -1
        self._open = ExitStack()

    def changed(self) -> Checkpoint | None:
        try:
            state = self._state or self._connect()
            state.catch_up()
        except StreamlearnError:
            self.close()  # the topic may come back, as another one
            raise
        before, self._seen = self._seen, state.offset
        if self._seen == before:
            return None
        for fault in state.faults.values():
            raise fault
        if not state.snapshots:
            raise self._missing()
        return group_checkpoint([snapshot for _, snapshot in sorted(state.snapshots.items())])

    def close(self) -> None:
        self._state, self._seen = None, -1
        self._open.close()

    def _connect(self) -> StateReader:
        if self._cluster.find_topic(self._topic) is None:
            raise self._missing()
        self._state = self._open.enter_context(closing(StateReader(self._cluster, self._group)))
        return self._state

    def _missing(self) -> StreamlearnError:
        return StreamlearnError(
            f"{self._cluster.name} has no state of {self.name} in a topic {self._topic}. Check "
            "the name, or start the group with `streamlearn consume --group`."
        )


class Follower:
    """`predictor` is only ever replaced by one that is ready to answer."""

    def __init__(self, source: ModelSource, prepare: Callable[[Checkpoint], Predictor]) -> None:
        self.predictor: Predictor | None = None
        self.loads = 0
        self.error: Exception | None = None
        """Why the source's present state is not the one that is served."""
        self._source, self._prepare = source, prepare
        self._looked_at = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)

    @property
    def problem(self) -> str | None:
        if (silence := time.monotonic() - self._looked_at) > SILENCE_SECONDS:
            return f"Reading {self._source.name} has not finished in {silence:.0f} s."
        return None if self.error is None else str(self.error) or repr(self.error)

    def look(self) -> None:
        try:
            if saved := self._source.changed():
                self.predictor = self._prepare(saved)
                self.loads, self.error = self.loads + 1, None
        except Interrupted:
            raise
        except Exception as error:  # whatever it is, such as no memory, the last model serves on
            self.error = error.with_traceback(None)
        self._looked_at = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self._source.close()

    def _follow(self) -> None:
        told = None
        with suppress(Interrupted):
            while True:
                if self.problem != told:
                    told = self.problem
                    self._tell(told)
                if self._closing.wait(self._source.pause):
                    return
                self.look()

    def _tell(self, problem: str | None) -> None:
        if problem is None:
            log.info("Serving the latest model of %s.", self._source.name)
        elif self.predictor:
            log.warning("%s The last good model serves meanwhile.", problem)
        else:
            log.warning("%s Until then, requests get the status 503.", problem)
