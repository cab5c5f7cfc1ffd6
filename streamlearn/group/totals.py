"""The partitions' tallies as one, and how a partition's labels differ from the whole's."""

from collections.abc import Sequence

import numpy as np

from streamlearn.group.blend import Standing
from streamlearn.monitor.tally_kernel import TRUTH, Tally
from streamlearn.reading.labels import identity
from streamlearn.records.batch import NO_LABEL, Label

SLACK_A_PARTITION = 25_000
"""Records by which busy partitions' clocks may differ, since they mix only now and then."""
MOST_LIFT = 20.0
SIGNIFICANT_DEVIATIONS = 4.0


def total_tally(standings: Sequence[Standing]) -> tuple[Tally, list[Label]]:
    """One tally, whose window has the records that are the latest by the group's clock."""
    spellings: dict[Label, Label] = {}
    for standing in standings:
        for label in standing.learner.labels.places:
            spellings.setdefault(identity(label), label)
    places = {same: at for at, same in enumerate(spellings)}
    size, now = len(standings[0].tally.window), max(standing.clock for standing in standings)
    by_label = np.zeros((len(places) + 1, standings[0].tally.by_label.shape[1]), np.int64)
    slack = min(now // 4, SLACK_A_PARTITION * len(standings))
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


def label_shares(tally: Tally, labels: Sequence[Label]) -> dict[Label, float]:
    """In the window."""
    truth = tally.window[: tally.records, TRUTH]
    counts = np.bincount(truth).tolist()
    return {
        label: count / len(truth) for label, count in zip(labels, counts, strict=False) if count
    }


def balancing_weights(
    tally: Tally, labels: Sequence[Label], whole: dict[Label, float]
) -> dict[Label, float]:
    """Sample weights that give a partition's labels the shares that they have in the whole.

    Without them each partition would learn its own base rates, whose average is not the whole's.
    There are none unless the shares differ by more than chance explains.
    """
    own, count = label_shares(tally, labels), min(tally.records, len(tally.window))
    wanted = {identity(label): share for label, share in whole.items()}
    weights, skewed = {}, False
    for label, share in own.items():
        if target := wanted.get(identity(label)):
            weights[label] = min(target / share, MOST_LIFT)
            chance = 2 * target * (1 - target) / count
            skewed |= (share - target) ** 2 > SIGNIFICANT_DEVIATIONS**2 * chance
    if not skewed:
        return {}
    # No step may outweigh the textbook's, or one rare record would undo what was learned.
    heaviest = max(weights.values())
    return {label: weight / heaviest for label, weight in weights.items()}
