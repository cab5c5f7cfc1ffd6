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
    name = state_topic_of(group)
    missing = StreamlearnError(
        f"Kafka at {connection.bootstrap_server} has no state of group {group} in a topic {name}. "
        "Check the name, or start the group with `streamlearn consume --group`."
    )
    try:
        with closing(Cluster(connection, stopping)) as cluster:
            if cluster.find_topic(name) is None:
                raise missing
            with closing(StateReader(cluster, group)) as state:
                state.catch_up()
    except Interrupted:
        raise StreamlearnError("Stopped before the group's state was read.") from None
    for fault in state.faults.values():
        log.warning("%s It is left out of the model and the totals.", fault)
    if not state.snapshots:
        raise missing
    return group_checkpoint([snapshot for _, snapshot in sorted(state.snapshots.items())])
