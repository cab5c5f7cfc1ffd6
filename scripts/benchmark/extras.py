"""What is measured without a peer: waits, idleness, growth, and the cost of each option."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from scripts.benchmark.data import Records
from scripts.benchmark.files import Files
from scripts.benchmark.measure import STREAMLEARN, Contender, run_process
from scripts.benchmark.topics import GROUP_PARTITIONS, Topics

Outcome = tuple[str, bool | None]
"""A figure in words, and whether it is within its reach, if it has one."""


@dataclass(frozen=True)
class Extra:
    name: str
    what: str
    contenders: tuple[Contender, ...]
    outcome: Callable[..., Outcome]
    """Given the contenders, once they have run."""
    reach: str = ""


def extras(
    files: Files, topics: Topics, largest: Contender, seed: int, scale: float
) -> Iterator[Extra]:
    """`largest` is the CSV replay of the first table."""
    few = Records("numbers", 150, seed)
    helping = Contender("--help", 0, lambda: run_process([STREAMLEARN, "--help"]).cost)
    yield _wait("help", "`--help`", helping, 0.2)
    yield _wait("small", "a replay of 150 records", files.replay(few, "csv"), 1.5)
    yield _wait("first-run", "the same, with nothing compiled yet", files.first_replay(few), 10)

    tenth = files.replay(replace(few, count=largest.records).times(0.1), "csv")
    what = f"{largest.records:,} records against {tenth.records:,}"
    yield Extra("growth", what, (largest, tenth), _growth, "10x; memory within 10%, under 500 MB")

    numbers = Records("numbers", 1_000_000, seed).times(scale)
    plain = files.replay(numbers, "csv")
    yield Extra("baseline", "a plain replay of CSV", (plain,), _cost)
    for name, what, contender in (
        ("predictions", "`--predictions`", files.replay(numbers, "csv", "--predictions", "out")),
        ("predict", "`predict`", files.predict(numbers)),
        ("parquet", "Parquet", files.replay(numbers, "parquet")),
        ("gzip", "gzip", files.replay(numbers, "csv.gz")),
        ("ten-labels", "ten labels", files.replay(replace(numbers, kind="ten-labels"), "csv")),
        ("hidden", "`--hidden 64`", files.replay(numbers, "csv", "--hidden", "64")),
        ("bad-rows", "1% bad rows", files.replay(numbers, "bad.csv")),
    ):
        yield Extra(name, what, (contender, plain), _cost)

    messages = numbers.times(0.5)
    yield Extra("publish", "`publish`", (replace(topics.publish(messages), once=True),), _cost)
    alone = replace(topics.consume(numbers, False, partitions=GROUP_PARTITIONS), once=True)
    yield Extra("group-0", "no group, 4 partitions", (alone,), _cost)
    for workers, what in ((1, "1 worker"), (2, "2 workers")):
        group = replace(topics.group(numbers, workers), once=True)
        yield Extra(f"group-{workers}", f"`--group`, {what}, 4 partitions", (group,), _cost)
    what = "99th percentile from a record to its prediction, at 1,000 a second"
    yield _wait("latency", what, topics.latency(numbers.times(0.01)), 0.02)
    yield Extra("idle", "an idle daemon", (topics.idle(few),), _idleness, "under 2%")


def _wait(name: str, what: str, contender: Contender, limit: float) -> Extra:
    def outcome(contender: Contender) -> Outcome:
        return seconds(contender.median()), contender.median() < limit

    return Extra(name, what, (contender,), outcome, f"under {seconds(limit)}")


def _growth(large: Contender, small: Contender) -> Outcome:
    times = large.median() / small.median()
    peak, before = large.median("peak_megabytes"), small.median("peak_megabytes")
    text = f"{times:.1f}x the time; {peak:.0f} MB against {before:.0f} MB"
    return text, times <= 10 and peak <= 1.1 * before and peak < 500


def _cost(contender: Contender, plain: Contender | None = None) -> Outcome:
    text = f"{contender.records:,} records in {seconds(contender.median())}"
    if plain is not None:
        text += f" ({contender.median() / plain.median():.1f}x plain)"
    cpu = contender.median("cpu_seconds") / contender.records * 1e6
    return (
        f"{text}; {cpu:.2f} µs of CPU a record; {contender.median('peak_megabytes'):.0f} MB",
        None,
    )


def _idleness(daemon: Contender) -> Outcome:
    share = daemon.median("cpu_seconds") / daemon.median()
    return f"{share:.1%} of a core", share < 0.02


def seconds(time: float) -> str:
    return f"{time * 1000:.0f} ms" if time < 0.9995 else f"{time:.2f} s"
