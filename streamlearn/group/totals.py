"""The partitions' tallies as one."""

from collections.abc import Sequence

import numpy as np

from streamlearn.fields.labels import identity
from streamlearn.group.blend import Standing
from streamlearn.monitor.tally_kernel import Tally
from streamlearn.records.batch import NO_LABEL, Label

SLACK_A_PARTITION = 25_000
"""Records by which busy partitions' clocks may differ, since they mix only now and then."""


def clock_slack(standings: Sequence[Standing]) -> int:
    """How far a partition's clock may trail before it counts as idle."""
    return min(max(s.clock for s in standings) // 4, SLACK_A_PARTITION * len(standings))


def total_tally(standings: Sequence[Standing]) -> tuple[Tally, list[Label]]:
    """One tally, whose window has the records that are the latest by the group's clock."""
    spellings: dict[Label, Label] = {}
    for standing in standings:
        for label in standing.learner.labels.places:
            spellings.setdefault(identity(label), label)
    places = {same: at for at, same in enumerate(spellings)}
    size, now = len(standings[0].tally.window), max(standing.clock for standing in standings)
    by_label = np.zeros((len(places) + 1, standings[0].tally.by_label.shape[1]), np.int64)
    slack = clock_slack(standings)
    outcomes, ages = [], []
    for standing in standings:
        tally, labels = standing.tally, standing.learner.labels.values
        # Its last entries serve `NO_LABEL`, and a second label that has yet to come.
        moved = np.array([places.get(identity(label), NO_LABEL) for label in (*labels, None, None)])
        by_label[moved[: len(tally.by_label)]] += tally.by_label
        back = np.arange(min(tally.records, size))
        outcomes.append(moved[tally.window[tally.cursor - 1 - back]])
        idle = max(now - standing.clock - slack, 0)
        ages.append(idle + back * standing.clock / max(tally.records, 1))
    latest = np.argsort(np.concatenate(ages), kind="stable")[:size]
    counts = {
        name: sum(getattr(standing.tally, name) for standing in standings)
        for name in ("records", "unlabelled", "updates")
    }
    total = Tally(**counts, window=np.concatenate(outcomes)[latest], by_label=by_label[:-1])
    return total, list(spellings.values())
