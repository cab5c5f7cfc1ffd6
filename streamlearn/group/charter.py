"""Founding a group, and what a worker must agree to before it may join one."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from streamlearn.broker.client import Offsets
from streamlearn.broker.cluster import Cluster
from streamlearn.broker.positions import TopicPosition
from streamlearn.errors import StreamlearnError
from streamlearn.group.blend import ORIGIN
from streamlearn.group.capacity import Capacity
from streamlearn.group.snapshot import origin
from streamlearn.group.state_topic import CannotGoOn, StateTopic, state_topic_of
from streamlearn.run.options import Conduct, Recipe
from streamlearn.run.runner import open_session

log = logging.getLogger(__name__)

Start = Literal["earliest", "latest"]


class Charter:
    """A group's state, founded if it is new. `init_from` and `start` matter only then."""

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topic: str,
        recipe: Recipe,
        stopping: Callable[[], bool],
        *,
        init_from: Path | None = None,
        start: Start = "earliest",
    ) -> None:
        self._cluster, self._group, self._topic, self.stopping = cluster, group, topic, stopping
        cluster.require_topic(topic)
        name = state_topic_of(group)
        if self._committed() and cluster.find_topic(name) is None:
            raise self._lost(f"there is no topic {name}")
        with ExitStack() as on_failure:
            self.state = StateTopic(cluster, name, stopping)
            on_failure.callback(self.close)
            self.read_state()
            if ORIGIN not in self.state.snapshots:
                self._found(recipe, init_from, start)
            self.recipe = self.state.snapshots[ORIGIN].recipe
            self.origin = self._agree(recipe, seeded=init_from is not None)
            """The topic, and where its partitions begin."""
            on_failure.pop_all()

    @property
    def feature_limit(self) -> int:
        model = self.state.snapshots[ORIGIN].standing.learner.model
        return model.limit - 1 - model.hidden

    def read_state(self) -> None:
        """Raises unless every snapshot that should exist does."""
        committed = self._committed()  # first, since a commit follows its snapshot
        self.state.catch_up()
        self.state.check_whole()
        if missing := committed.keys() - self.state.snapshots.keys():
            raise self._lost(f"topic {self.state.name} has no snapshot of partition {min(missing)}")

    def close(self) -> None:
        self.state.close()

    def _committed(self) -> Offsets:
        return self._cluster.ask(
            f"read the offsets of group {self._group}",
            lambda: self._cluster.admin.committed(self._group, self._topic),
        )

    def _lost(self, what: str) -> CannotGoOn:
        return CannotGoOn(
            f"Group {self._group} has committed offsets, but {what}: its state was lost, or "
            "another application uses this name."
        )

    def _found(self, recipe: Recipe, init_from: Path | None, start: Start) -> None:
        """Publish the origin. Of workers that do so at once, the first in the topic prevails."""
        cluster, state, topic = self._cluster, self.state, self._topic
        session, _ = open_session(recipe, Conduct(), [], None, init_from, fresh=False)
        learner, capacity = session.monitor.model.learner, Capacity(state.room)
        capacity.check(session.recipe, learner.model.labels, state.name)
        features = learner.model.size
        capacity.confine(learner)
        if dropped := features - learner.model.size:
            log.warning(
                "%s is too large for a snapshot, so its %s weakest features are dropped. To keep "
                "them, create a new group's state topic with a larger max.message.bytes.",
                init_from,
                f"{dropped:,}",
            )
        found = cluster.require_topic(topic)
        edge: Literal["first", "stable"] = "first" if start == "earliest" else "stable"
        starts = TopicPosition(topic, found.id, cluster.offsets(topic, found.partitions, edge))
        ours = origin(session, starts.to_json(), state.room)
        state.publish({ORIGIN: ours})
        self.read_state()
        if state.packed_origin and state.packed_origin != ours:
            state.publish({ORIGIN: state.packed_origin})  # compaction keeps the last

    def _agree(self, recipe: Recipe, seeded: bool) -> TopicPosition:
        group, start = self._group, self.state.snapshots[ORIGIN]
        position = start.place["position"]
        if position["topic"] != self._topic:
            raise StreamlearnError(
                f"Group {group} learns from topic {position['topic']}, not from {self._topic}. "
                "Give another --group."
            )
        if seeded:
            recipe = recipe.continuing(self.recipe, f"Group {group}")
        if conflicts := recipe.conflicts(self.recipe):
            raise StreamlearnError(
                f"Group {group} was made {conflicts}. Give the same options, or another --group."
            )
        labels = start.standing.learner.model.labels
        Capacity(self.state.room).check(recipe, labels, self.state.name)
        return TopicPosition.from_json(position, self._topic)
