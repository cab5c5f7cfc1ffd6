"""What is compared with what, and the ratio to reach."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from scripts.benchmark import library
from scripts.benchmark.data import Records
from scripts.benchmark.files import Files
from scripts.benchmark.measure import Contender
from scripts.benchmark.topics import Topics


@dataclass(frozen=True)
class Row:
    name: str
    what: str
    ours: Contender
    peer: Contender
    reach: float | None

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return self.ours, self.peer


def file_rows(files: Files, seed: int, scale: float) -> Iterator[Row]:
    numbers, categories, text = (
        Records(kind, 5_000_000, seed).times(scale) for kind in ("numbers", "categories", "text")
    )
    for name, what, records, suffix, reach, line_reach in (
        ("csv", "CSV, 30 numbers", numbers, "csv", 2, 2.5),
        ("jsonl", "JSON Lines, 30 numbers", numbers, "jsonl", 1.3, None),
        ("categories", "CSV, 30 categories", categories, "csv", 1.5, 2),
        ("words", "CSV, 5 to 35 words", text, "csv", 1.5, 2),
        ("short-categories", "CSV, 30 categories", categories.times(0.2), "csv", 1, 1),
        ("short-words", "CSV, 5 to 35 words", text.times(0.2), "csv", 1, 1),
        ("labels", "100 labels, words", replace(text, labels=100).times(0.1), "csv", 2, None),
    ):
        peer = files.vowpal_wabbit(records, "jsonl" if suffix == "jsonl" else "vw")
        yield Row(name, f"`replay`, {what}", files.replay(records, suffix), peer, reach)
        line = files.replay(records, suffix, "--line")
        yield Row(f"{name}-line", "The same with `--line`", line, peer, line_reach)
    curved = Records("curved", 1_000_000, seed).times(scale)
    forest = files.forest(curved, 0.1)
    yield Row("curved", "`replay`, 10 numbers, curved", files.replay(curved, "csv"), forest, 30)
    short = curved.times(0.1)
    what = "The same on ARF's records alone, to compare accuracy"
    yield Row("curved-short", what, files.replay(short, "csv"), files.forest(short, 1), None)


def topic_rows(topics: Topics, seed: int, scale: float) -> Iterator[Row]:
    backlog = Records("numbers", 2_000_000, seed).times(scale)
    for producing, name, what, reaches in (
        (False, "learn", "`consume`", (2.8, 5.5)),
        (True, "predict", "`consume`, predictions topic", (1.25, 4.5)),
    ):
        peer = topics.peer(backlog, producing, 0.15)
        yield Row(f"consume-{name}", what, topics.consume(backlog, producing), peer, reaches[0])
        ours = topics.consume(backlog, producing, "--client", "confluent")
        yield Row(f"confluent-{name}", f"{what}, `--client confluent`", ours, peer, reaches[1])
        ours = topics.consume(backlog, producing, "--client", "confluent", "--line")
        yield Row(f"confluent-{name}-line", "The same with `--line`", ours, peer, None)


def avro_rows(topics: Topics, seed: int, scale: float) -> Iterator[Row]:
    backlog = Records("numbers", 1_000_000, seed).times(scale)
    peer = topics.avro_peer(backlog)
    yield Row("avro-topic", "`consume`, Avro", topics.consume_avro(backlog), peer, 2)
    ours = topics.consume_avro(backlog, "--client", "confluent")
    yield Row("avro-topic-confluent", "The same with `--client confluent`", ours, peer, 2)


def library_rows(seed: int, scale: float) -> Iterator[Row]:
    numbers, mixed = (Records(kind, 40_000, seed).times(scale) for kind in ("numbers", "mixed"))
    loops = {
        records: partial(library.one_by_one, count=records.count, examples=cache(records.dicts))
        for records in (numbers, mixed)
    }
    for records, what, share, reach in (
        (numbers, "30 numbers", 1, 10),
        (mixed, "30 mixed fields", 0.05, 8),
    ):
        name, loop = f"dict-{records.kind}", loops[records]
        forest = loop("river's ARF", share=share)
        yield Row(
            name, f"`Monitor`, with curves, a dict of {what}", loop("defaults"), forest, reach
        )
        yield Row(f"{name}-line", "The same without curves", loop("line"), forest, None)
    loop = loops[numbers]
    what = "`standardize`, `average`, a dict of 30 numbers"
    yield Row("dict-standardized", what, loop("standardized"), loop("river's pipeline"), 4)
    what = "`Perceptron()`, a dict of 30 numbers"
    yield Row("dict-plain", what, loop("Perceptron()"), loop("river's Perceptron"), 2)

    table = Records("numbers", 500_000, seed).times(scale)
    frame = cache(replace(table, count=table.count + library.HELD_OUT).frame)
    for kind in ("pandas", "polars"):
        many = partial(library.learn_many, count=table.count, table=frame, kind=kind)
        what = f"`learn_many`, {kind}, `Perceptron()`"
        yield Row(f"many-{kind}", what, many("Perceptron()"), many("river's Perceptron"), 2)
        ours, peer = many("standardized"), many("river's pipeline")
        yield Row(f"many-{kind}-standardized", "The same, standardized and averaged", ours, peer, 2)
