"""Simulate a consumer group with no broker: the workers' own code, in lockstep, on a backlog.

    python scripts/simulate_group.py --records 1000000 --partitions 1 4 16 64 256
    python scripts/simulate_group.py --file adult.csv --label 15 --skew 0.8

The last fifth of the records is held out. Each snapshot reaches all workers before their next
round, which a real group's timing does not promise.
"""

import argparse
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import msgspec
import numpy as np

from streamlearn.broker.client import Offsets
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.formats.files import FileSource
from streamlearn.formats.publishing import as_json
from streamlearn.group.mix import ORIGIN
from streamlearn.group.partition import Partition
from streamlearn.group.report import group_checkpoint
from streamlearn.group.snapshot import Snapshot, origin
from streamlearn.group.team import Team
from streamlearn.jit import Ints
from streamlearn.records.options import Reading
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Messages, Predictions, Sink


def generated(count: int, seed: int = 0, features: int = 30) -> list[bytes]:
    """A steady stream: numbers of many sizes, a line, and noise that no line can explain."""
    random = np.random.default_rng(seed)
    points, line = random.normal(size=(count, features)), random.normal(size=features)
    labels = points @ line / np.linalg.norm(line) + 0.3 * random.normal(size=count) > 0.25
    points = points * random.uniform(1, 50, features) + random.uniform(-50, 50, features)
    names = [f"x{n}" for n in range(features)]
    return [
        msgspec.json.encode(dict(zip(names, point.tolist(), strict=True), label=label))
        for point, label in zip(points.round(2), labels.astype(int).tolist(), strict=True)
    ]


def from_file(path: str) -> list[bytes]:
    values: list[bytes] = []
    with closing(FileSource(path)) as source:
        while (chunks := source.read()) is not None:
            values += [value for chunk in chunks for value in as_json(chunk)[0]]
    return values


def labels_of(values: Sequence[bytes], field: str) -> list[object]:
    return [msgspec.json.decode(value)[field] for value in values]


def keyed(labels: Sequence[object], partitions: int, skew: float, seed: int = 0) -> Ints:
    """Each record's partition: one of its label's own with the chance `skew`, or else any."""
    random = np.random.default_rng(seed)
    kinds, kind = np.unique([str(label) for label in labels], return_inverse=True)
    anywhere = random.integers(partitions, size=len(labels))
    own = (anywhere // len(kinds) * len(kinds) + kind) % partitions
    return np.where(random.random(len(labels)) < skew, own, anywhere)


@dataclass
class Outcome:
    checkpoint: Checkpoint
    snapshots: int
    snapshot_bytes: int


def dealt(team: Team, backlog: dict[int, list[bytes]]) -> list[Messages]:
    """Takes a stride of the longest partition's messages, and of the others in proportion."""
    longest, chunks = max(team.stride, *map(len, backlog.values())), []
    for number, waiting in backlog.items():
        if count := -(-team.stride * len(waiting) // longest):
            first = team.partitions[number].offset
            chunks.append(Messages(number, range(first, first + count), waiting[:count]))
            del waiting[:count]
    return chunks


def simulate(
    model_options: ModelOptions,
    values: Sequence[bytes],
    places: Ints,
    partitions: int,
    workers: int,
) -> Outcome:
    start = Snapshot.unpack(origin(Session(model_options, RunOptions(), []), None), "origin")
    snapshots, sizes = {ORIGIN: start}, []
    ends = np.bincount(places, minlength=partitions).tolist()

    def lag(offsets: Offsets) -> Offsets:
        return {p: ends[p] - offset for p, offset in offsets.items() if p != ORIGIN}

    crews = []
    for owned in np.array_split(np.arange(partitions), workers):
        backlog = {p: [values[row] for row in np.flatnonzero(places == p)] for p in owned.tolist()}
        members = [Partition(p, 0, start, RunOptions(), []) for p in owned.tolist()]
        crews.append((Team(members, snapshots, lag), backlog))
    while busy := [(team, backlog) for team, backlog in crews if any(backlog.values())]:
        for team, backlog in busy:
            team.take(dealt(team, backlog))
        for team, backlog in busy:
            for number, partition in team.partitions.items():
                if workers > 1 or not any(backlog.values()):
                    sizes.append(len(packed := partition.pack()))
                    snapshots[number] = Snapshot.unpack(packed, "snapshot")
        for team, _ in busy:
            team.mix()
    return Outcome(group_checkpoint(list(snapshots.values())), len(sizes), sum(sizes))


class _Answers(Sink):
    wants_predictions = True

    def __init__(self) -> None:
        self.labels: list[object] = []

    def predictions(self, predictions: Predictions) -> None:
        self.labels += [predictions.labels[served] for served in predictions.served]


def held_out_accuracy(saved: Checkpoint, values: Sequence[bytes]) -> float:
    model_options, answers = ModelOptions.restored(saved.options), _Answers()
    session = Session(model_options, RunOptions(learning=False), [answers], saved, model_only=True)
    session.take(Messages(0, range(len(values)), values))
    pairs = zip(answers.labels, labels_of(values, model_options.reading.label), strict=True)
    return float(np.mean([served == label for served, label in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a consumer group with no broker.")
    parser.add_argument("--file", help="records to use, in place of generated ones")
    parser.add_argument("--label", default="label", help="the label's field, as published")
    parser.add_argument("--text", action="append", default=[], help="a field to read as words")
    parser.add_argument("--records", type=int, default=1_250_000, help="how many to generate")
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 4, 16, 64, 256])
    parser.add_argument("--workers", type=int, default=16, help="at most one a partition")
    parser.add_argument("--skew", type=float, default=0.0, help="1: the label is the key")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    values = from_file(options.file) if options.file else generated(options.records, options.seed)
    learned, held_out = values[: len(values) * 4 // 5], values[len(values) * 4 // 5 :]
    labels = labels_of(learned, options.label)
    model_options = ModelOptions(Reading(options.label, text=tuple(options.text)))
    print("| Partitions | Workers | Accuracy | Held out | Snapshots | State bytes a record |")
    print("|--:|--:|--:|--:|--:|--:|")
    for partitions in options.partitions:
        workers = min(options.workers, partitions)
        places = keyed(labels, partitions, options.skew, options.seed)
        outcome = simulate(model_options, learned, places, partitions, workers)
        print(
            f"| {partitions} | {workers} | {outcome.checkpoint.report.accuracy:.2%} "
            f"| {held_out_accuracy(outcome.checkpoint, held_out):.2%} | {outcome.snapshots:,} "
            f"| {outcome.snapshot_bytes / len(learned):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
