"""The partitions of one worker, and when they mix. It knows no broker."""

from collections.abc import Callable, Iterable, Mapping

from streamlearn.broker.client import Offsets
from streamlearn.group.balance import shares_of_whole
from streamlearn.group.mix import ORIGIN, PartitionState, mix
from streamlearn.group.partition import Partition
from streamlearn.group.snapshot import Snapshot
from streamlearn.records.batch import FIRST_LABELS_PARTITION
from streamlearn.stream import Messages

SHORTEST_STRIDE, LONGEST_STRIDE = 50, 10_000
STRIDES_AN_AGE = 16
"""A stride is this fraction of the records that the model has behind it."""
WEIGHTS_A_RECORD = 100
"""Mixing this many numbers costs about as much as learning one record."""
YOUNG_MIXING = 60
"""While a model is young, mixing may cost this many times the learning: it is so only briefly."""


class Team:
    """`snapshots` has the latest of every partition, and is kept fresh by the caller.

    `lag` tells how many messages the partitions have beyond given offsets.
    """

    def __init__(
        self,
        partitions: Iterable[Partition],
        snapshots: Mapping[int, Snapshot],
        lag: Callable[[Offsets], Offsets],
    ) -> None:
        self.partitions = {partition.number: partition for partition in partitions}
        self._snapshots, self._lag = snapshots, lag
        self._deepest_backlog = 0
        self._unmixed = dict.fromkeys(self.partitions, 0)
        self.stride = SHORTEST_STRIDE
        """The messages of one partition between two mixes. Young models change fast."""
        self.mix()

    def take(self, chunks: Iterable[Messages]) -> bool:
        """Whether it is time to mix."""
        by_partition: dict[int, list[Messages]] = {}
        for chunk in chunks:
            by_partition.setdefault(chunk.partition % FIRST_LABELS_PARTITION, []).append(chunk)
        for number, own in by_partition.items():
            self.partitions[number].take(*own)
            self._unmixed[number] += sum(len(chunk.values) for chunk in own)
        return max(self._unmixed.values(), default=0) >= self.stride

    def mix(self) -> None:
        if not self.partitions:
            return
        states = self.states()
        lags = self._lag({state.place.number: state.place.offset for state in states})
        self._deepest_backlog = max(self._deepest_backlog, sum(lags.values()))
        mixed, shares = mix(states), shares_of_whole(states, lags, self._deepest_backlog)
        for partition in self.partitions.values():
            partition.adopt(mixed)
            partition.balance(shares)
        self._unmixed = dict.fromkeys(self.partitions, 0)
        line, curves = mixed.learner.line, mixed.learner.curves
        affordable = 2 * line.table.size // WEIGHTS_A_RECORD
        for_curves = 2 * curves.weights.table.size // WEIGHTS_A_RECORD if curves else 0
        # A partition with one label learns only just after a mix, which is cheap in memory alone.
        alone = self._snapshots.keys() <= {ORIGIN, *self.partitions}
        hurried = alone and any(partition.one_sided for partition in self.partitions.values())
        by_age = max(line.seen // STRIDES_AN_AGE, (affordable + for_curves) // YOUNG_MIXING)
        self.stride = min(max(affordable if hurried else by_age, SHORTEST_STRIDE), LONGEST_STRIDE)

    def states(self) -> list[PartitionState]:
        """Of the whole group."""
        others = (s.state for p, s in self._snapshots.items() if p not in self.partitions)
        own = (partition.state() for partition in self.partitions.values())
        return sorted([*own, *others], key=lambda state: state.place.number)
