"""Which learners go into the group's model, and how much each counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.monitor import SavedTally
from streamlearn.checkpoint.run import SavedPartition, SavedReport
from streamlearn.fields.labels import identity
from streamlearn.jit import Ints, IntTable
from streamlearn.learner.mixing import mixed
from streamlearn.learner.storage import without_field

ORIGIN = -1
"""Stands in for a partition's number in the snapshot that all partitions start from."""


@dataclass
class PartitionState:
    """Where one partition has got to, in this process or according to its snapshot."""

    place: SavedPartition
    learner: SavedLearner
    tally: SavedTally
    report: SavedReport
    """For its verdict and its count of rejects."""
    left_out: dict[str, bool]
    """For each text field that the partition has judged, whether it is left out."""


@dataclass
class Mix:
    learner: SavedLearner
    known: Ints


def mix(states: Sequence[PartitionState]) -> Mix:
    """A learner counts for the records that it knows and others do not.

    So one that is idle counts for nothing, and one with little news for little. If a single
    learner knows all, the mix is that very learner.
    """
    known = _stacked([state.place.known for state in states])
    by_breadth = np.argsort(-known.sum(axis=1), kind="stable")
    best_informed = by_breadth[known[by_breadth].argmax(axis=0)]
    news = known.max(axis=0) - known[np.unique(best_informed)].min(axis=0)
    shares = np.bincount(best_informed, news, len(states)).astype(float)
    chosen = np.flatnonzero(shares)
    if len(chosen) < 2:
        return Mix(states[int(by_breadth[0])].learner, known.max(axis=0))
    learner = mixed([states[at].learner for at in chosen.tolist()], shares[chosen], identity)
    for field in left_out(states):
        learner = without_field(learner, field)
    return Mix(learner, known.max(axis=0))


def left_out(states: Sequence[PartitionState]) -> set[str]:
    """The fields whose values have repeated in no partition that has judged them."""
    verdicts = [verdict for state in states for verdict in state.left_out.items()]
    return {name for name, out in verdicts if out} - {name for name, out in verdicts if not out}


def widened(known: Ints, length: int) -> Ints:
    """A copy with room for partitions that were added since."""
    wide = np.zeros(max(length, len(known)), np.int64)
    wide[: len(known)] = known
    return wide


def _stacked(vectors: Sequence[Ints]) -> IntTable:
    length = max(map(len, vectors))
    return np.array([widened(vector, length) for vector in vectors])
