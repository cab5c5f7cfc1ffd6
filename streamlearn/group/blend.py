"""Which learners go into the group's model, and how much each counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamlearn.fields.labels import identity
from streamlearn.jit import Ints, IntTable
from streamlearn.learner.learner import Learner
from streamlearn.learner.mixing import mixed
from streamlearn.monitor.tally_kernel import Tally
from streamlearn.stream import Json

ORIGIN = -1
"""Stands in for a partition's number in the snapshot that all partitions start from."""


@dataclass
class Standing:
    """Where one partition has got to, in this process or according to its snapshot."""

    partition: int
    offset: int
    learner: Learner
    known: Ints
    """How many records have shaped the learner: the origin's, then those of each partition."""
    clock: int
    """The sum of `known` when the partition last had a record: the group's measure of time."""
    tally: Tally
    rejected: int
    finding: Json
    """The verdict's fields of a report."""
    left_out: dict[str, bool]
    """For each text field that the partition has judged, whether it is left out."""


@dataclass
class Blend:
    learner: Learner
    known: Ints


def blend(standings: Sequence[Standing]) -> Blend:
    """A learner counts for the records that it knows and others do not.

    So one that is idle counts for nothing, and one with little news for little. If a single
    learner knows all, the blend is that very learner.
    """
    known = _stacked([standing.known for standing in standings])
    by_breadth = np.argsort(-known.sum(axis=1), kind="stable")
    best_informed = by_breadth[known[by_breadth].argmax(axis=0)]
    news = known.max(axis=0) - known[np.unique(best_informed)].min(axis=0)
    shares = np.bincount(best_informed, news, len(standings)).astype(float)
    chosen = np.flatnonzero(shares)
    if len(chosen) < 2:
        return Blend(standings[int(by_breadth[0])].learner, known.max(axis=0))
    learner = mixed([standings[at].learner for at in chosen.tolist()], shares[chosen], identity)
    for field in left_out(standings):
        learner.forget(field)
    return Blend(learner, known.max(axis=0))


def left_out(standings: Sequence[Standing]) -> set[str]:
    """The fields whose values have repeated in no partition that has judged them."""
    verdicts = [verdict for standing in standings for verdict in standing.left_out.items()]
    return {name for name, out in verdicts if out} - {name for name, out in verdicts if not out}


def widened(known: Ints, length: int) -> Ints:
    """A copy with room for partitions that were added since."""
    wide = np.zeros(max(length, len(known)), np.int64)
    wide[: len(known)] = known
    return wide


def _stacked(vectors: Sequence[Ints]) -> IntTable:
    length = max(map(len, vectors))
    return np.array([widened(vector, length) for vector in vectors])
