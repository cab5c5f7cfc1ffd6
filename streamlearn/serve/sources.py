"""Where a served model comes from: a checkpoint, or a group's state topic."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.settings import Connection
from streamlearn.checkpoint import file
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.group.inspection import checkpoint_of, open_state
from streamlearn.group.state_topic import StateReader


@dataclass(frozen=True)
class Group:
    name: str
    connection: Connection

    def __str__(self) -> str:
        return f"group {self.name}"


Origin = Path | Group


def open_source(origin: Origin, stopping: Callable[[], bool]) -> "CheckpointSource | GroupSource":
    """Its `changed` gives the model, or None if all is as at its last call, good or bad."""
    if isinstance(origin, Path):
        return CheckpointSource(origin)
    return GroupSource(Cluster(origin.connection, stopping), origin.name)


class CheckpointSource:
    """A checkpoint is replaced by renaming, so a reader needs no lock and delays no writer."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: object = ()

    def changed(self) -> Checkpoint | None:
        before, self._seen = self._seen, None
        with suppress(OSError):  # reading names the cause
            found = self._path.stat()
            self._seen = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None if self._seen == before else file.read(self._path)


class GroupSource:
    """Reads the group's state topic, without joining the group or writing anything."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._state: StateReader | None = None
        self._seen = -1

    def changed(self) -> Checkpoint | None:
        try:
            state = self._state = self._state or open_state(self._cluster, self._group)
            state.catch_up()
        except StreamlearnError:
            self._forget()  # the topic may come back, as another one
            raise
        before, self._seen = self._seen, state.offset
        if self._seen == before:
            return None
        for fault in state.faults.values():
            raise fault
        return checkpoint_of(self._cluster, state)

    def _forget(self) -> None:
        state, self._state, self._seen = self._state, None, -1
        if state:
            state.close()
