"""Sample weights for partitions whose keys skew the labels.

Without them each partition would learn its own base rates, whose average is not the whole's.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamlearn.broker.client import Offsets
from streamlearn.fields.labels import identity
from streamlearn.group.mix import PartitionState
from streamlearn.group.totals import clock_slack
from streamlearn.monitor.tally_kernel import TRUTH
from streamlearn.records.batch import Label

MOST_LIFT = 20.0
SIGNIFICANT_DEVIATIONS = 4.0


def shares_of_whole(
    states: Sequence[PartitionState], lags: Offsets, backlog: int
) -> dict[Label, float]:
    """By identity. Each partition counts by its length, unless it is idle.

    In a `backlog` of so many records, short partitions end first, which is not idleness.
    """
    since = max(s.place.clock for s in states) - max(clock_slack(states), backlog)
    counts: defaultdict[Label, float] = defaultdict(float)
    for state in states:
        if state.place.clock >= since:
            length = state.tally.records + lags.get(state.place.number, 0)
            for label, share in _shares(state).items():
                counts[identity(label)] += length * share
    total = sum(counts.values())
    return {label: count / total for label, count in counts.items()}


def balancing_weights(state: PartitionState, whole: dict[Label, float]) -> dict[Label, float]:
    """None, unless the partition's shares differ from the whole's by more than chance explains."""
    count = min(state.tally.records, len(state.tally.window))
    weights, skewed = {}, False
    for label, share in _shares(state).items():
        if wanted := whole.get(identity(label)):
            weights[label] = min(wanted / share, MOST_LIFT)
            variance = 2 * wanted * (1 - wanted) / count
            skewed |= (share - wanted) ** 2 > SIGNIFICANT_DEVIATIONS**2 * variance
    if not skewed:
        return {}
    # No step may outweigh the textbook's, or one rare record would undo what was learned.
    heaviest = max(weights.values())
    return {label: weight / heaviest for label, weight in weights.items()}


def _shares(state: PartitionState) -> dict[Label, float]:
    """In the window."""
    truth = state.tally.window[: state.tally.records, TRUTH]
    counts = zip(state.learner.labels, np.bincount(truth).tolist(), strict=False)
    return {label: count / len(truth) for label, count in counts if count}
