"""The whole group as one: its report, and its model as an ordinary checkpoint."""

import copy
from collections import Counter
from collections.abc import Sequence

from streamlearn.group.balance import balancing_weights, shares_of_whole
from streamlearn.group.blend import ORIGIN, Standing, blend, left_out
from streamlearn.group.snapshot import Snapshot
from streamlearn.group.totals import total_tally
from streamlearn.learner.learner import Learner
from streamlearn.learner.table_kernel import LONG, OVERALL
from streamlearn.monitor.figures import figures
from streamlearn.monitor.verdict import CYCLING
from streamlearn.run import models
from streamlearn.stream import Json

CLEARLY_FEWER_ERRORS = 0.8


def group_report(standings: Sequence[Standing]) -> Json:
    """`standings` includes the origin's, and so is never empty."""
    tally, labels = total_tally(standings)
    report = figures(tally, labels)
    bounds = [s.finding["margin_bound"] for s in standings if s.finding["margin_bound"] is not None]
    speaker = _speaker(standings)
    finding = speaker.finding | {"margin_bound": min(bounds, default=None)}
    return (
        report
        | finding
        | {
            "labels": models.by_text(report["labels"]),
            "rejected": sum(standing.rejected for standing in standings),
            "partitions": [_row(s) for s in standings if s.partition != ORIGIN],
        }
    )


def group_learner(standings: Sequence[Standing]) -> Learner:
    learner = Learner.restore(blend(standings).learner.state())
    model = learner.model
    if model.average and sum(standing.tally.records > 0 for standing in standings) > 1:
        # Quick lanes win within a partition by following its peculiarities, which the whole lacks.
        drifting = model.errors[LONG] < CLEARLY_FEWER_ERRORS * model.errors[OVERALL]
        # Where a partition has one label, errors only tell how quickly a lane gives in to it.
        whole = shares_of_whole(standings, {}, sum(s.tally.records for s in standings))
        one_sided = any(len(balancing_weights(standing, whole)) == 1 for standing in standings)
        model.leader = LONG if drifting and not one_sided else OVERALL
    return learner


def group_checkpoint(snapshots: Sequence[Snapshot]) -> Json:
    """It has no position, so it serves for predicting and for seeding, but cannot be resumed."""
    standings = [snapshot.standing for snapshot in snapshots]
    learner = group_learner(standings)
    largest = max(snapshots, key=lambda snapshot: snapshot.standing.tally.records).state
    decoder, unused = copy.deepcopy(largest["decoder"]), left_out(standings)
    decoder["labels"]["values"] = list(learner.labels.places)
    for name, tally in decoder["tallies"].items():
        tally["out"] = name in unused
    return {
        "recipe": largest["recipe"],
        "decoder": decoder,
        "model": {"learner": learner.state()},
        "report": group_report(standings),
        "position": None,
    }


def _speaker(standings: Sequence[Standing]) -> Standing:
    """A proof about one partition holds for all. Any other verdict is that of most records."""
    records: Counter[str] = Counter()
    for standing in standings:
        records[standing.finding["state"]] += standing.tally.records
    state = CYCLING if CYCLING in records else records.most_common(1)[0][0]
    return max((s for s in standings if s.finding["state"] == state), key=lambda s: s.clock)


def _row(standing: Standing) -> Json:
    own = figures(standing.tally, ())
    return (
        {"partition": standing.partition, "offset": standing.offset}
        | {field: own[field] for field in ("records", "updates", "accuracy", "rolling_accuracy")}
        | {"rejected": standing.rejected, "state": standing.finding["state"]}
    )
