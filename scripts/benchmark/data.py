"""Seeded records, written in each contender's format. Every format holds the same records."""

import gzip
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

LABEL_NOISE = 0.03
CHUNK = 100_000
CARDINALITIES = (2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300, 500, 800, 1000) * 2
VOCABULARY = 50_000
# Vowpal Wabbit's JSON format fixes this name. We read the very same file, with --label.
JSON_LABEL = "_label"


@dataclass(frozen=True)
class Records:
    kind: str
    """numbers, ten-labels, categories or text."""
    count: int
    seed: int
    width: int = 30

    def chunks(self) -> Iterator[pl.DataFrame]:
        """A smaller count follows the same concept; labels are -1 and 1, or 0 to 9."""
        draw = {"categories": _categories, "text": _text}.get(self.kind, _numbers)
        for start in range(0, self.count, CHUNK):
            concept = np.random.default_rng([self.seed, 0])
            rng = np.random.default_rng([self.seed, 1, start])
            size = min(CHUNK, self.count - start)
            frame, scores = draw(self, size, concept, rng)
            noisy = rng.random(size) < LABEL_NOISE
            if self.kind == "ten-labels":
                labels = np.where(noisy, rng.integers(10, size=size), scores.argmax(axis=1))
            else:
                labels = np.where((scores[:, 0] > 0) ^ noisy, 1, -1)
            yield frame.with_columns(label=labels)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        frame = pl.concat(self.chunks())
        return frame.drop("label").to_numpy(order="c"), frame["label"].to_numpy() > 0

    def dicts(self) -> list[tuple[dict[str, float], bool]]:
        rows = pl.concat(self.chunks()).to_dicts()
        return [(row, row.pop("label") > 0) for row in rows]

    def sparse_dicts(self, out_of: int) -> list[tuple[dict[str, float], bool]]:
        """The same numbers, `width` a record, each under one of `out_of` names."""
        rng = np.random.default_rng([self.seed, 2])
        names = np.array([f"f{index}" for index in range(out_of)], dtype=object)
        share = out_of // self.width
        picks = _zipf(rng, share, (self.count, self.width)) + share * np.arange(self.width)
        return [
            (dict(zip(own, row.values(), strict=True)), label)
            for own, (row, label) in zip(names[picks], self.dicts(), strict=True)
        ]

    def file(self, folder: Path, suffix: str) -> Path:
        """Written on first use, and under its final name only once it is whole."""
        path = folder / f"{self.kind}-{self.count}x{self.width}-seed{self.seed}.{suffix}"
        if not path.exists():
            partial = path.with_name(path.name + ".partial")
            with partial.open("wb") as output:
                self._write(output, folder, suffix)
            partial.rename(path)
        return path

    def times(self, factor: float) -> "Records":
        return replace(self, count=max(100, round(self.count * factor)))

    def _write(self, output: BinaryIO, folder: Path, suffix: str) -> None:
        if suffix == "parquet":
            pl.scan_csv(self.file(folder, "csv")).sink_parquet(output)
        elif suffix == "csv.gz":
            with self.file(folder, "csv").open("rb") as plain, gzip.open(output, "wb", 1) as packed:
                shutil.copyfileobj(plain, packed)
        else:
            for index, frame in enumerate(self.chunks()):
                if suffix == "jsonl":
                    frame.rename({"label": JSON_LABEL}).write_ndjson(output)
                elif suffix == "vw":
                    lines = frame.select(_vowpal_wabbit_line(frame))
                    lines.write_csv(output, include_header=False, quote_style="never")
                else:
                    frame = _spoiled(frame) if suffix == "bad.csv" else frame
                    frame.write_csv(output, include_header=index == 0, quote_style="never")


def _numbers(records: Records, size: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    scales = 10 ** concept.uniform(-2, 3, records.width)
    means = concept.normal(size=records.width)
    weights = concept.normal(size=(records.width, 10))
    standard = rng.standard_normal((size, records.width))
    names = [f"f{index}" for index in range(records.width)]
    frame = pl.DataFrame((standard + means) * scales, schema=names, orient="row")
    # Fixed decimals for each column, as an export has: about six significant digits.
    decimals = (5 - np.floor(np.log10(scales))).astype(int).tolist()
    rounded = (pl.col(name).round(places) for name, places in zip(names, decimals, strict=True))
    return frame.select(rounded), standard @ weights


def _categories(records: Records, size: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    columns, scores = {}, np.zeros(size)
    for index, cardinality in enumerate(CARDINALITIES):
        picks = _zipf(rng, cardinality, size)
        columns[f"f{index}"] = _words(concept, cardinality).gather(picks)
        scores += _centred_weights(concept, cardinality)[picks]
    return pl.DataFrame(columns), scores[:, None]


def _text(records: Records, size: int, concept, rng) -> tuple[pl.DataFrame, np.ndarray]:
    """Messages of 5 to 35 words."""
    lengths = rng.integers(5, 36, size)
    owners = np.repeat(np.arange(size), lengths)
    picks = _zipf(rng, VOCABULARY, len(owners))
    words = pl.DataFrame({"owner": owners, "text": _words(concept, VOCABULARY).gather(picks)})
    frame = words.group_by("owner", maintain_order=True).agg(pl.col("text").str.join(" "))
    scores = np.bincount(owners, _centred_weights(concept, VOCABULARY)[picks])
    return frame.drop("owner"), scores[:, None]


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


def _vowpal_wabbit_line(frame: pl.DataFrame) -> pl.Expr:
    """Its shortest spelling: one namespace, and numbers under indexes, which need no hashing."""
    parts = [pl.col("label"), pl.lit(" |")]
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
