"""Seeded records, written in each contender's format. Every format holds the same records."""

import gzip
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import polars as pl
import zstandard

LABEL_NOISE = 0.03
CHUNK = 100_000
CARDINALITIES = (2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300, 500, 800, 1000)
VOCABULARY = 50_000
# Vowpal Wabbit's JSON format fixes this name. We read the very same file, with --label.
JSON_LABEL = "_label"
LABEL_DELAY = 1000
_COMPRESSORS = {
    "csv.gz": partial(gzip.open, mode="wb", compresslevel=1),
    "csv.zst": partial(zstandard.open, mode="wb"),
}


@dataclass(frozen=True)
class Records:
    kind: str
    """numbers, curved, categories, mixed or text."""
    count: int
    seed: int
    labels: int = 2

    def chunks(self) -> Iterator[pl.DataFrame]:
        """A smaller count follows the same concept; labels are -1 and 1, or count from 1."""
        for start in range(0, self.count, CHUNK):
            concept = np.random.default_rng([self.seed, 0])
            rng = np.random.default_rng([self.seed, 1, start])
            size = min(CHUNK, self.count - start)
            frame, truth = _KINDS[self.kind](size, self.labels, concept, rng)
            noisy = rng.random(size) < LABEL_NOISE
            if self.labels > 2:
                labels = 1 + np.where(noisy, rng.integers(self.labels, size=size), truth)
            else:
                labels = np.where((truth > 0) ^ noisy, 1, -1)
            yield frame.with_columns(label=labels)

    def frame(self) -> pl.DataFrame:
        return pl.concat(self.chunks()).with_columns(pl.col("label") > 0)

    def dicts(self) -> list[tuple[dict, bool]]:
        return [(row, row.pop("label")) for row in self.frame().to_dicts()]

    def file(self, folder: Path, suffix: str) -> Path:
        """Written on first use, and under its final name only once it is whole."""
        path = folder / f"{self.kind}-{self.count}-labels{self.labels}-seed{self.seed}.{suffix}"
        if not path.exists():
            unfinished = path.with_name(path.name + ".partial")
            with unfinished.open("wb") as output:
                self._write(output, folder, suffix)
            unfinished.rename(path)
        return path

    def times(self, factor: float) -> "Records":
        return replace(self, count=max(100, round(self.count * factor)))

    def _write(self, output: BinaryIO, folder: Path, suffix: str) -> None:
        if suffix in _COMPRESSORS:
            with self.file(folder, "csv").open("rb") as plain, _COMPRESSORS[suffix](output) as out:
                shutil.copyfileobj(plain, out)
        elif suffix in _WHOLE_WRITERS:
            _WHOLE_WRITERS[suffix](pl.concat(self.chunks()), output)
        else:
            for index, frame in enumerate(self.chunks()):
                if suffix == "jsonl":
                    frame.rename({"label": JSON_LABEL}).write_ndjson(output)
                elif suffix in ("vw", "svm"):
                    lines = frame.select(_sparse_line(frame, " |" if suffix == "vw" else ""))
                    lines.write_csv(output, include_header=False, quote_style="never")
                else:
                    frame = _spoiled(frame) if suffix == "bad.csv" else frame
                    frame.write_csv(output, include_header=index == 0, quote_style="never")


def _numbers(size: int, labels: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    """Like every kind, gives the fields and either a score or, of many labels, the true one."""
    frame, standard = _measurements(size, 30, concept, rng)
    scores = standard @ concept.normal(size=(30, labels))
    return frame, scores[:, 0] if labels == 2 else scores.argmax(axis=1)


def _curved(size: int, labels: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    """Ten numbers, of which five count: a ring, a product and a wave."""
    frame, standard = _measurements(size, 10, concept, rng)
    a, b, c, d, e = standard.T[concept.permutation(10)[:5]]
    return frame, np.hypot(a, b) - 1.2 + 0.5 * c * d + 0.5 * np.sin(2 * e)


def _measurements(size: int, width: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    scales = 10 ** concept.uniform(-2, 3, width)
    means = concept.normal(size=width)
    standard = rng.standard_normal((size, width))
    names = [f"f{index}" for index in range(width)]
    frame = pl.DataFrame((standard + means) * scales, schema=names, orient="row")
    # Fixed decimals for each column, as an export has: about six significant digits.
    decimals = (5 - np.floor(np.log10(scales))).astype(int).tolist()
    rounded = (pl.col(name).round(places) for name, places in zip(names, decimals, strict=True))
    return frame.select(rounded), standard


def _categories(
    size: int, labels: int, concept, rng, cardinalities=CARDINALITIES * 2
) -> tuple[pl.DataFrame, np.ndarray]:
    columns, scores = {}, np.zeros(size)
    for index, cardinality in enumerate(cardinalities):
        picks = _zipf(rng, cardinality, size)
        columns[f"c{index}"] = _words(concept, cardinality).gather(picks)
        scores += _centred_weights(concept, cardinality)[picks]
    return pl.DataFrame(columns), scores


def _mixed(size: int, labels: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    """15 numbers and 15 categories."""
    numbers, standard = _measurements(size, 15, concept, rng)
    categories, scores = _categories(size, labels, concept, rng, CARDINALITIES)
    return numbers.hstack(categories), scores + standard @ concept.normal(size=15)


def _text(size: int, labels: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    """Messages of 5 to 35 words. Of many labels, each has 20 words that make up a third."""
    owners = np.repeat(np.arange(size), rng.integers(5, 36, size))
    picks = _zipf(rng, VOCABULARY, len(owners))
    if labels == 2:
        truth = np.bincount(owners, _centred_weights(concept, VOCABULARY)[picks])
    else:
        truth = rng.integers(labels, size=size)
        own = concept.integers(VOCABULARY, size=(labels, 20))
        telling = own[truth[owners], _zipf(rng, 20, len(owners))]
        picks = np.where(rng.random(len(owners)) < 1 / 3, telling, picks)
    words = pl.DataFrame({"owner": owners, "text": _words(concept, VOCABULARY).gather(picks)})
    frame = words.group_by("owner", maintain_order=True).agg(pl.col("text").str.join(" "))
    return frame.drop("owner"), truth


def _frequencies(count: int) -> np.ndarray:
    inverse_ranks = 1 / np.arange(1, count + 1)
    return inverse_ranks / inverse_ranks.sum()


def _zipf(rng, count: int, shape) -> np.ndarray:
    return rng.choice(count, shape, p=_frequencies(count))


def _centred_weights(concept, count: int) -> np.ndarray:
    """Their mean over the records is zero, so that the labels are about balanced."""
    weights = concept.normal(size=count)
    return weights - weights @ _frequencies(count)


def _words(concept, count: int) -> pl.Series:
    """Made-up words of 4 to 9 letters, without vowels so that none spells `null` or `true`."""
    letters = concept.choice(np.frombuffer(b"bcdfghjklmnpqrstvwxz", np.uint8), (count, 9))
    letters[np.arange(9) >= concept.integers(4, 10, (count, 1))] = 0
    return pl.Series(letters.view("S9").ravel().astype(str))


def _sparse_line(frame: pl.DataFrame, bar: str) -> pl.Expr:
    """Vowpal Wabbit's shortest spelling: numbers under indexes, which need no hashing."""
    parts = [pl.col("label"), pl.lit(bar)]
    for index, (name, dtype) in enumerate(frame.drop("label").schema.items()):
        prefix = "" if name == "text" else f"{index}{':' if dtype.is_float() else '='}"
        parts += [pl.lit(f" {prefix}"), pl.col(name)]
    return pl.concat_str(parts)


def _spoiled(frame: pl.DataFrame) -> pl.DataFrame:
    """One row in a hundred is bad: by turns it has a field too many, or an infinite number."""
    row = pl.int_range(pl.len()) % 200
    return frame.with_columns(
        f1=pl.when(row == 99)
        .then(pl.lit("1,2"))
        .when(row == 199)
        .then(pl.lit("inf"))
        .otherwise(pl.col("f1").cast(pl.String))
    )


def _write_nested(frame: pl.DataFrame, output: BinaryIO) -> None:
    """The fields in three objects, one inside another. Each field is absent one time in five."""
    rng = np.random.default_rng(0)
    for row in frame.iter_rows(named=True):
        label, *fields = reversed(row.items())
        kept = list(zip(reversed(fields), (rng.random(len(fields)) >= 0.2).tolist(), strict=True))
        user, device, order = ({k: v for (k, v), keep in kept[at::3] if keep} for at in range(3))
        record = {"user": user | {"device": device}, "order": order, JSON_LABEL: label[1]}
        output.write(msgspec.json.encode(record) + b"\n")


def _write_late(frame: pl.DataFrame, output: BinaryIO) -> None:
    """Each label comes in a message of its own, `LABEL_DELAY` records after its record."""
    frame = frame.with_row_index("id")
    records = frame.drop("label").write_ndjson().splitlines(keepends=True)
    labels = frame.select("id", pl.col("label").alias(JSON_LABEL)).write_ndjson()
    delayed = [""] * LABEL_DELAY + labels.splitlines(keepends=True)
    output.write("".join(chain(*zip_longest(records, delayed, fillvalue=""))).encode())


def _write_arff(frame: pl.DataFrame, output: BinaryIO) -> None:
    fields = "".join(f"@attribute {name} numeric\n" for name in frame.columns[:-1])
    output.write(f"@relation records\n{fields}@attribute label {{-1,1}}\n@data\n".encode())
    frame.write_csv(output, include_header=False)


_KINDS = {
    "numbers": _numbers,
    "curved": _curved,
    "categories": _categories,
    "mixed": _mixed,
    "text": _text,
}
_WHOLE_WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "avro": partial(pl.DataFrame.write_avro, name="record"),
    "json": pl.DataFrame.write_json,
    "arff": _write_arff,
    "nested.jsonl": _write_nested,
    "late.jsonl": _write_late,
}
