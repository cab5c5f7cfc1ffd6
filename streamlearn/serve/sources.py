"""Where a served model comes from: a checkpoint, or a group's state topic."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.settings import Connection
from streamlearn.checkpoint import file
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.group.report import group_checkpoint
from streamlearn.group.state_topic import StateReader, state_topic_of


@dataclass(frozen=True)
class Group:
    name: str
    connection: Connection

    def __str__(self) -> str:
        return f"group {self.name}"


Origin = Path | Group


def open_source(origin: Origin, stopping: Callable[[], bool]) -> "FileSource | GroupSource":
    """Its `changed` gives the model, or None if all is as at its last call, good or bad."""
    if isinstance(origin, Path):
        return FileSource(origin)
    return GroupSource(Cluster(origin.connection, stopping), origin.name)


class FileSource:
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
        self._topic = state_topic_of(group)
        self._state: StateReader | None = None
        self._seen = -1
        self._open = ExitStack()

    def changed(self) -> Checkpoint | None:
        try:
            state = self._state or self._connect()
            state.catch_up()
        except StreamlearnError:
            self._forget()  # the topic may come back, as another one
            raise
        before, self._seen = self._seen, state.offset
        if self._seen == before:
            return None
        for fault in state.faults.values():
            raise fault
        if not state.snapshots:
            raise self._missing()
        return group_checkpoint([snapshot for _, snapshot in sorted(state.snapshots.items())])

    def _forget(self) -> None:
        self._state, self._seen = None, -1
        self._open.close()

    def _connect(self) -> StateReader:
        if self._cluster.find_topic(self._topic) is None:
            raise self._missing()
        self._state = self._open.enter_context(closing(StateReader(self._cluster, self._group)))
        return self._state

    def _missing(self) -> StreamlearnError:
        return StreamlearnError(
            f"{self._cluster.name} has no state of group {self._group} in a topic {self._topic}. "
            "Check the name, or start the group with `streamlearn consume --group`."
        )
