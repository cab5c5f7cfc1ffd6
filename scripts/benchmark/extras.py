"""What is measured without a peer: waits, idleness, growth, and the cost of each option."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from scripts.benchmark.data import LABEL_DELAY, Records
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


def costs(
    files: Files, topics: Topics, largest: Contender, seed: int, scale: float
) -> Iterator[Extra]:
    """Other inputs and options. `largest` is the CSV replay of the first table."""
    numbers = Records("numbers", largest.records, seed).times(0.1)
    plain = files.replay(numbers, "csv")
    what = f"{largest.records:,} records against {plain.records:,}"
    yield Extra("growth", what, (largest, plain), _growth, "memory within 10%")
    yield Extra("baseline", "a plain replay of CSV", (plain,), _cost)

    mixed = replace(numbers, kind="mixed")
    flat = files.replay(mixed, "jsonl")
    yield Extra("json-flat", "JSON Lines, 15 numbers and 15 categories", (flat,), _cost)
    pair = files.replay(mixed, "nested.jsonl"), flat
    yield Extra("json-nested", "the same nested, with optional keys", pair, _within(3), "3x flat")
    texts = Records("text", 30_000, seed, 1000).times(scale)
    yield Extra("thousand-labels", "1,000 labels, words", (files.replay(texts, "csv"),), _cost)
    fewer = numbers.times(0.2)
    late = "late.jsonl", "--late-labels", "--id", "id"
    for name, what, records, arguments in (
        ("window", "`--window 10000000`", numbers, ("csv", "--window", "10000000")),
        ("explain", "`--explain 3`", fewer, ("csv", "--predictions", "out", "--explain", "3")),
        ("late", f"labels {LABEL_DELAY:,} records late, JSON Lines", fewer, late),
        ("format-parquet", "Parquet", numbers, ("parquet",)),
        ("format-arrow", "Arrow", numbers, ("arrow",)),
        ("format-arrow-stream", "an Arrow stream", numbers, ("arrows",)),
        ("format-avro", "Avro", fewer, ("avro",)),
        ("format-json", "a JSON array", fewer, ("json",)),
        ("format-arff", "ARFF", fewer, ("arff",)),
        ("format-libsvm", "libsvm", fewer, ("svm",)),
        ("format-vw", "Vowpal Wabbit's text", fewer, ("vw",)),
        ("format-gzip", "gzip", numbers, ("csv.gz",)),
        ("format-zstd", "Zstandard", numbers, ("csv.zst",)),
    ):
        yield Extra(name, what, (replace(files.replay(records, *arguments), once=True),), _cost)

    backlog = numbers.times(2)
    pair = topics.group(backlog, 1), topics.consume(backlog, False, partitions=GROUP_PARTITIONS)
    what = "a group of one against the lone daemon, 4 partitions"
    yield Extra("group-1", what, pair, _within(1.15), "1.15x")


def waits(files: Files, topics: Topics, seed: int, scale: float) -> Iterator[Extra]:
    """Start-up, latency, idleness, and the other commands."""
    few = Records("numbers", 150, seed)
    helping = Contender("--help", 0, lambda: run_process([STREAMLEARN, "--help"]).cost)
    yield _wait("help", "`--help`", helping, 0.2)
    yield _wait("small", "a replay of 150 records", files.replay(few, "csv"), 1.5)
    yield _wait("first-run", "the same, with nothing compiled yet", files.first_replay(few), 10)
    numbers = Records("numbers", 500_000, seed).times(scale)
    for name, what, contender in (
        ("predictions", "`--predictions`", files.replay(numbers, "csv", "--predictions", "out")),
        ("predict", "`predict`", files.predict(numbers)),
        ("hidden", "`--hidden 64`", files.replay(numbers, "csv", "--hidden", "64")),
        ("bad-rows", "1% bad rows", files.replay(numbers, "bad.csv")),
        ("publish", "`publish`", topics.publish(numbers)),
        ("group-2", "`--group`, 2 workers, 4 partitions", topics.group(numbers.times(2), 2)),
    ):
        yield Extra(name, what, (contender,), _cost)
    what = "99th percentile from a record to its prediction, at 1,000 a second"
    yield _wait("latency", what, topics.latency(numbers.times(0.02)), 0.02)
    yield Extra("idle", "an idle daemon", (topics.idle(few),), _idleness, "under 2%")


def _wait(name: str, what: str, contender: Contender, limit: float) -> Extra:
    def outcome(contender: Contender) -> Outcome:
        return seconds(contender.median()), contender.median() < limit

    return Extra(name, what, (contender,), outcome, f"under {seconds(limit)}")


def _growth(large: Contender, small: Contender) -> Outcome:
    times = large.median() / small.median()
    peak, before = large.median("peak_megabytes"), small.median("peak_megabytes")
    text = f"{times:.1f}x the time; {peak:.0f} MB against {before:.0f} MB"
    return text, peak <= 1.1 * before


def _within(limit: float) -> Callable[[Contender, Contender], Outcome]:
    def outcome(contender: Contender, other: Contender) -> Outcome:
        times = contender.median() / other.median()
        return f"{times:.2f}x the time: {_cost(contender)[0]}", times <= limit

    return outcome


def _cost(contender: Contender) -> Outcome:
    text = f"{contender.records:,} records in {seconds(contender.median())}"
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
