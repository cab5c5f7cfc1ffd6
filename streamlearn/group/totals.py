"""The partitions' tallies as one."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamlearn.checkpoint.monitor import SavedTally
from streamlearn.fields.labels import identity
from streamlearn.group.mix import PartitionState
from streamlearn.records.batch import NO_LABEL, Label
from streamlearn.records.labels import Labels

SLACK_A_PARTITION = 25_000
"""Records by which busy partitions' clocks may differ, since they mix only now and then."""
_RECENT_SUMS = ("loss", "losses", "line_hits", "line_tests", "curves_hits", "curves_tests")


def clock_slack(states: Sequence[PartitionState]) -> int:
    """How far a partition's clock may trail before it counts as idle."""
    return min(max(s.place.clock for s in states) // 4, SLACK_A_PARTITION * len(states))


def total_tally(states: Sequence[PartitionState]) -> tuple[SavedTally, list[Label]]:
    """One tally, whose window has the records that are the latest by the group's clock."""
    spellings: dict[Label, Label] = {}
    for state in states:
        for label in state.learner.labels:
            if label is not None:
                spellings.setdefault(identity(label), label)
    if len(spellings) == 2:  # the positive one second, as in the model
        first, second = spellings.values()
        ordered = Labels().including(first).including(second).values
        spellings = {identity(label): label for label in ordered}
    places = {same: at for at, same in enumerate(spellings)}
    size, now = len(states[0].tally.window), max(state.place.clock for state in states)
    by_label = np.zeros((len(places) + 1, states[0].tally.by_label.shape[1]), np.int64)
    slack = clock_slack(states)
    outcomes, ages, scores = [], [], np.zeros_like(states[0].tally.scores)
    busy = [state.tally for state in states if now - state.place.clock <= slack]
    for state in states:
        tally, labels = state.tally, state.learner.labels
        # Its last entries serve `NO_LABEL`, and a second label that has yet to come.
        moved = np.array([places.get(identity(label), NO_LABEL) for label in (*labels, None, None)])
        by_label[moved[: len(tally.by_label)]] += tally.by_label
        back = np.arange(min(tally.records, size))
        outcomes.append(moved[tally.window[(tally.records - 1 - back) % size]])
        idle = max(now - state.place.clock - slack, 0)
        if not idle:
            swapped = moved[0] == 1 or moved[1] == 0
            scores += tally.scores[::-1, ::-1] if swapped else tally.scores
        ages.append(idle + back * state.place.clock / max(tally.records, 1))
    latest = np.argsort(np.concatenate(ages), kind="stable")[:size]
    counts = {
        name: sum(getattr(state.tally, name) for state in states)
        for name in ("records", "unlabelled", "updates")
    }
    counts |= {name: sum(getattr(tally, name) for tally in busy) for name in _RECENT_SUMS}
    window = np.concatenate(outcomes)[latest]
    total = replace(states[0].tally, **counts, window=window, by_label=by_label[:-1], scores=scores)
    return total, list(spellings.values())
