"""The whole group as one: its report, and its model as an ordinary checkpoint."""

import copy
from collections import Counter
from collections.abc import Sequence

from msgspec import convert

from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint, SavedReport
from streamlearn.group.balance import balancing_weights, shares_of_whole
from streamlearn.group.mix import ORIGIN, PartitionState, left_out, mix
from streamlearn.group.snapshot import Snapshot
from streamlearn.group.totals import total_tally
from streamlearn.learner.mixing import served_slowly
from streamlearn.monitor.figures import figures, suspects
from streamlearn.monitor.verdict import CYCLING
from streamlearn.run import models
from streamlearn.stream import Json


def group_report(states: Sequence[PartitionState]) -> Json:
    """`states` includes the origin's, and so is never empty."""
    tally, labels = total_tally(states)
    report = figures(tally, labels)
    bounds = [s.report.margin_bound for s in states if s.report.margin_bound is not None]
    verdict = _speaker(states).report
    if late := [state.report.late_labels for state in states if state.report.late_labels]:
        report["late_labels"] = {name: sum(it.get(name, 0) for it in late) for name in late[0]}
    return report | {
        "labels": models.by_text(report["labels"]),
        "serving": verdict.serving,
        "suspects": suspects([state.tally for state in states]),
        "margin_bound": min(bounds, default=None),
        **{field: getattr(verdict, field) for field in ("state", "message", "witness", "period")},
        "rejected": sum(state.report.rejected for state in states),
        "partitions": [_row(s) for s in states if s.place.number != ORIGIN],
    }


def group_learner(states: Sequence[PartitionState]) -> SavedLearner:
    learner = mix(states).learner
    if not learner.average or sum(state.tally.records > 0 for state in states) < 2:
        return learner
    # Where a partition has one label, errors only tell how quickly a lane gives in to it.
    whole = shares_of_whole(states, {}, sum(s.tally.records for s in states))
    one_sided = any(len(balancing_weights(state, whole)) == 1 for state in states)
    return served_slowly(learner, may_drift=not one_sided)


def group_checkpoint(snapshots: Sequence[Snapshot]) -> Checkpoint:
    """It has no position, so it serves for predicting and for seeding, but cannot be resumed."""
    states = [snapshot.state for snapshot in snapshots]
    learner = group_learner(states)
    largest = max(snapshots, key=lambda snapshot: snapshot.state.tally.records).checkpoint
    decoder, unused = copy.deepcopy(largest.fields), left_out(states)
    decoder.labels.values = [label for label in learner.labels if label is not None]
    for name, tally in decoder.tallies.items():
        tally.out = name in unused
    report = convert(group_report(states), SavedReport)
    return Checkpoint(largest.options, decoder, learner, None, report)


def _speaker(states: Sequence[PartitionState]) -> PartitionState:
    """A proof about one partition holds for all. Any other verdict is that of most records."""
    records: Counter[str] = Counter()
    for state in states:
        records[state.report.state] += state.tally.records
    verdict = CYCLING if CYCLING in records else records.most_common(1)[0][0]
    return max((s for s in states if s.report.state == verdict), key=lambda s: s.place.clock)


def _row(state: PartitionState) -> Json:
    own = figures(state.tally, ())
    return (
        {"partition": state.place.number, "offset": state.place.offset}
        | {field: own[field] for field in ("records", "updates", "accuracy", "rolling_accuracy")}
        | {"rejected": state.report.rejected, "state": state.report.state}
    )
