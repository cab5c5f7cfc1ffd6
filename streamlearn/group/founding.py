"""Founding a group, and what a worker must agree to before it may join one."""

import logging
from pathlib import Path

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.positions import Start, TopicPosition
from streamlearn.errors import StreamlearnError
from streamlearn.group.mix import ORIGIN
from streamlearn.group.snapshot import origin
from streamlearn.group.state_topic import StateTopic
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.runner import open_session

log = logging.getLogger(__name__)


def found_or_join(
    cluster: Cluster,
    state: StateTopic,
    model_options: ModelOptions,
    init_from: Path | None,
    start: Start,
    labels: str | None,
) -> TopicPosition:
    """Restore `state`, and return where the group's partitions begin. Raises on other options.

    `init_from` and `start` count only for founding. A group that has learned nothing and has no
    running worker is founded again if the options differ, and then reads its topic anew.
    """
    group, topic = state.group, state.topic
    state.restore()
    if ORIGIN not in state.snapshots:
        _found(
            state, model_options, init_from, TopicPosition.at_start(cluster, topic, start, labels)
        )
    remedy = "Give the same options, or another --group"
    if _conflicts(state, model_options, init_from):
        running = cluster.ask(f"look up group {group}", lambda admin: admin.has_members(group))
        state.restore()  # a worker that has just left may have learned
        blank = _is_blank(state, init_from)
        if blank and running:
            remedy = "Give the same options; or, as it has learned nothing, stop its workers first"
        elif blank:
            log.info("Group %s had learned nothing, so these options start it over.", group)
            position = TopicPosition.at_start(
                cluster, topic, "earliest" if start == "latest" else start, labels
            )
            if start == "latest":  # of the first founding, or what came since would be skipped
                for partition, offset in origin_position(state).offsets.items():
                    position.offsets[partition] = max(offset, position.offsets.get(partition, 0))
            _found(state, model_options, init_from, position)
    if conflicts := _conflicts(state, model_options, init_from):
        raise StreamlearnError(f"Group {group} was made {conflicts}. {remedy}.")
    return origin_position(state)


def origin_position(state: StateTopic) -> TopicPosition:
    position = state.snapshots[ORIGIN].checkpoint.position or {}
    if position.get("topic") != state.topic:
        raise StreamlearnError(
            f"Group {state.group} learns from topic {position.get('topic')}, "
            f"not from {state.topic}. Give another --group."
        )
    return TopicPosition.from_json(position, state.topic)


def _conflicts(state: StateTopic, model_options: ModelOptions, init_from: Path | None) -> str:
    origin_position(state)
    made = state.snapshots[ORIGIN].model_options
    if init_from:
        model_options = model_options.continuing(made, f"Group {state.group}")
    return model_options.conflicts(made)


def _is_blank(state: StateTopic, init_from: Path | None) -> bool:
    """Whether founding again loses nothing: no record is learned, and a seed is given again."""
    seeded = state.snapshots[ORIGIN].learner.line.seen
    learned = any(snapshot.state.tally.records for snapshot in state.snapshots.values())
    return not learned and (init_from is not None or not seeded)


def _found(
    state: StateTopic, model_options: ModelOptions, init_from: Path | None, at: TopicPosition
) -> None:
    session, _ = open_session(model_options, RunOptions(), [], None, init_from, fresh=False)
    state.publish_origin(origin(session, at.to_json()))
