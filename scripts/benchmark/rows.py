"""What is compared with what, and the ratio to reach."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from scripts.benchmark import library
from scripts.benchmark.data import Records
from scripts.benchmark.files import Files
from scripts.benchmark.measure import Contender
from scripts.benchmark.topics import Topics

SPARSE_NAMES = 100_000


@dataclass(frozen=True)
class Row:
    name: str
    door: str
    ours: Contender
    peers: tuple[Contender, ...]
    """The ratio is against the fastest of them."""
    reach: float

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return self.ours, *self.peers


def file_rows(files: Files, seed: int, scale: float) -> Iterator[Row]:
    numbers = Records("numbers", 5_000_000, seed).times(scale)
    csv, jsonl = files.replay(numbers, "csv"), files.replay(numbers, "jsonl")
    vw, vw_json = files.vowpal_wabbit(numbers), files.vowpal_wabbit(numbers, "jsonl")
    yield Row("csv-vw", "`replay`, CSV, 30 numbers", csv, (vw,), 3)
    yield Row("csv-river", "`replay`, CSV, 30 numbers", csv, (files.river(numbers),), 30)
    yield Row("jsonl-vw", "`replay`, JSON Lines", jsonl, (vw,), 1.2)
    yield Row("jsonl-vw-json", "`replay`, JSON Lines", jsonl, (vw_json,), 2)
    for kind, what in (("categories", "30 categories"), ("text", "5 to 35 words")):
        records = Records(kind, 1_000_000, seed).times(scale)
        ours, peer = files.replay(records, "csv"), files.vowpal_wabbit(records)
        yield Row(kind, f"`replay`, CSV, {what}", ours, (peer,), 2)


def topic_rows(topics: Topics, seed: int, scale: float) -> Iterator[Row]:
    backlog = Records("numbers", 2_000_000, seed).times(scale)
    for producing, name, door, reaches in (
        (False, "learn", "`consume`", (3, 7)),
        (True, "predict", "`consume`, predictions topic", (1.4, 5)),
    ):
        peers = tuple(topics.peer(peer, backlog, producing) for peer in ("confluent", "quix"))
        ours = topics.consume(backlog, producing)
        yield Row(f"consume-{name}", door, ours, peers, reaches[0])
        ours = topics.consume(backlog, producing, "--client", "confluent")
        yield Row(f"confluent-{name}", f"{door}, `--client confluent`", ours, peers, reaches[1])
    backlog = Records("numbers", 1_000_000, seed).times(scale)
    peers = (topics.avro_peer(backlog),)
    yield Row("consume-avro", "`consume`, Avro", topics.consume_avro(backlog), peers, 2)
    ours = topics.consume_avro(backlog, "--client", "confluent")
    yield Row("confluent-avro", "`consume`, Avro, `--client confluent`", ours, peers, 2)


def library_rows(seed: int, scale: float) -> Iterator[Row]:
    for width, count in ((5, 100_000), (30, 40_000), (300, 5_000), (50, 20_000)):
        records = Records("numbers", count, seed, width).times(scale)
        key, what, examples = str(width), f"{width} features", records.dicts
        if width == 50:
            key, what = "sparse", f"50 features of {SPARSE_NAMES:,}"
            examples = partial(records.sparse_dicts, SPARSE_NAMES)
        loop = partial(library.one_by_one, count=records.count, examples=cache(examples))
        ours, peer = loop("Perceptron()"), loop("river's Perceptron")
        yield Row(f"plain-{key}", f"`Perceptron()`, {what}", ours, (peer,), 2)
        ours, peer = loop("standardized"), loop("river's pipeline")
        yield Row(f"standardized-{key}", f"`standardize`, `average`, {what}", ours, (peer,), 4)
        ours, peer = loop("Monitor"), loop("river's pipeline", rolling=True)
        yield Row(f"monitor-{key}", f"`Monitor` round that, {what}", ours, (peer,), 3)
    table = Records("numbers", 1_000_000, seed).times(scale)
    arrays = cache(replace(table, count=table.count + library.HELD_OUT).arrays)
    ours, peer = library.learn_many(table.count, arrays), library.partial_fit(table.count, arrays)
    yield Row("learn-many", "`learn_many`, an array, 30 columns", ours, (peer,), 2)
