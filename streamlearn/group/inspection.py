"""Reading a group's model from outside the group."""

import logging
from collections.abc import Callable
from contextlib import closing

from streamlearn.broker.cluster import Cluster, Interrupted
from streamlearn.broker.settings import Connection
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.group.report import group_checkpoint
from streamlearn.group.state_topic import StateReader, state_topic_of

log = logging.getLogger(__name__)


def read_group(connection: Connection, group: str, stopping: Callable[[], bool]) -> Checkpoint:
    """A checkpoint of the mixed model. A damaged snapshot is left out, so the rest can be saved."""
    state_topic_of(group)  # a wrong name is refused before connecting
    try:
        with (
            closing(Cluster(connection, stopping)) as cluster,
            closing(open_state(cluster, group)) as state,
        ):
            state.catch_up()
    except Interrupted:
        raise StreamlearnError("Stopped before the group's state was read.") from None
    for fault in state.faults.values():
        log.warning("%s It is left out of the model and the totals.", fault)
    return checkpoint_of(cluster, state)


def open_state(cluster: Cluster, group: str) -> StateReader:
    """Raises if the group has no state topic."""
    if cluster.find_topic(state_topic_of(group)) is None:
        raise _missing(cluster, group)
    return StateReader(cluster, group)


def checkpoint_of(cluster: Cluster, state: StateReader) -> Checkpoint:
    """The mix of the snapshots read so far. Raises if there are none."""
    if not state.snapshots:
        raise _missing(cluster, state.group)
    return group_checkpoint([snapshot for _, snapshot in sorted(state.snapshots.items())])


def _missing(cluster: Cluster, group: str) -> StreamlearnError:
    return StreamlearnError(
        f"{cluster.name} has no state of group {group} in a topic {state_topic_of(group)}. "
        "Check the name, or start the group with `streamlearn consume --group`."
    )
