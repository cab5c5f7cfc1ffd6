"""The streams. Each is a file, so that every model meets the same records in the same order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from river import datasets
from river.datasets import synth
from river.stream import iter_sklearn_dataset

from streamlearn.fields.decoder import Decoder
from streamlearn.formats.files import FileSource
from streamlearn.records.batch import Batch
from streamlearn.records.options import Reading

GENERATED = 20_000
WORDS = Reading(text=("text",))


@dataclass(frozen=True)
class Stream:
    name: str
    source: str | Callable[[], pl.DataFrame]
    """The name of a file that the user has fetched, or what makes the records."""
    reading: Reading = Reading()  # noqa: RUF009 - it is frozen

    def file(self, data: Path | None, scratch: Path) -> Path | None:
        """None if the file is not in the folder `data`."""
        if isinstance(self.source, str):
            return data / self.source if data and (data / self.source).exists() else None
        self.source().write_csv(path := scratch / f"{self.name}.csv")
        return path

    def options(self) -> list[str]:
        reading = self.reading
        return [
            f"--label={reading.label}",
            *([f"--positive={reading.positive}"] if reading.positive else []),
            *(f"--drop={name}" for name in reading.drop),
            *(f"--text={name}" for name in reading.text),
        ]

    def labels(self, path: Path) -> list:
        batches = self._batches(path)
        return [batch.label_values[code] for batch in batches for code in batch.labels]

    def records(self, path: Path) -> Iterator[dict]:
        """As `replay` reads them, with a text as its words."""
        if callable(self.source) and not self.reading.text:
            # Our reader sorts the fields, which costs river's SRP 8 points on Agrawal.
            yield from pl.read_csv(path, infer_schema_length=None).drop("label").to_dicts()
            return
        for batch in self._batches(path):
            yield from map(batch.record_as_learned, range(len(batch)))

    def _batches(self, path: Path) -> Iterator[Batch]:
        decoder = Decoder(self.reading)
        with closing(FileSource(str(path), reading=self.reading)) as source:
            while (chunks := source.read()) is not None:
                yield from (batch for chunk in chunks for batch in decoder.decode(chunk))


def _frame(records: Iterable, count: int | None = None) -> pl.DataFrame:
    rows = [{f"f{k}": v for k, v in x.items()} | {"label": y} for x, y in islice(records, count)]
    return pl.DataFrame(rows, infer_schema_length=None)


def _from_scikit_learn(name: str) -> pl.DataFrame:
    import sklearn.datasets

    return _frame(iter_sklearn_dataset(getattr(sklearn.datasets, f"load_{name}")()))


def _generated(name: str, generator: Iterable) -> Stream:
    return Stream(name, lambda: _frame(generator, GENERATED))


def _many_labels(count: int = 200_000, labels: int = 150) -> pl.DataFrame:
    """Texts of 12 words, of which about 3 are typical of the label, and 2 never come again."""
    rng = np.random.default_rng(0)
    truth = rng.integers(labels, size=count)
    typical = rng.integers(5000, size=(labels, 40))[truth[:, None], _zipf(rng, 40, (count, 10))]
    known = np.where(rng.random((count, 10)) < 0.3, typical, _zipf(rng, 20_000, (count, 10)))
    numbers = np.c_[known, 20_000 + np.arange(2 * count).reshape(count, 2)]
    consonants = np.frombuffer(b"bcdfghjklmnpqrstvwxz", np.uint8)
    letters = consonants[numbers[..., None] // 20 ** np.arange(6) % 20]
    letters[..., -1] = ord(" ")
    texts = letters.reshape(count, -1).view("S72").ravel().astype(str)
    given = (truth + rng.integers(1, labels, count) * (rng.random(count) < 0.1)) % labels
    return pl.DataFrame({"text": texts, "label": [f"topic{number}" for number in given]})


def _zipf(rng: np.random.Generator, count: int, shape: tuple[int, int]) -> np.ndarray:
    inverse_ranks = 1 / np.arange(1, count + 1)
    return rng.choice(count, shape, p=inverse_ranks / inverse_ranks.sum())


def flips(count: int) -> np.ndarray:
    """Which of Shuttle's labels are flipped."""
    return np.random.default_rng(0).random(count) < 0.02


def _flipped_shuttle() -> pl.DataFrame:
    frame = _frame(datasets.Shuttle())
    return frame.with_columns(label=frame["label"].cast(pl.Boolean) ^ pl.Series(flips(len(frame))))


def _separable() -> pl.DataFrame:
    """Ten normal numbers, none within a twentieth of a deviation of the boundary."""
    rng = np.random.default_rng(0)
    points, normal = rng.normal(size=(100_000, 10)).round(4), rng.normal(size=10)
    sides = points @ normal / np.linalg.norm(normal)
    return pl.DataFrame(points).with_columns(label=sides > 0).filter(abs(sides) > 0.05)


GENERAL = (
    Stream("elec", "elec.csv", Reading("class", positive="1")),
    Stream("weather", "weather.csv", Reading("target", positive="1")),
    Stream("adult", "adult_train.csv", Reading("15", positive=">50K")),
    Stream("bank", "bank_additional.csv", Reading("y", positive="yes")),
    Stream("telco", "telco_churn.csv", Reading("Churn", positive="Yes", drop=("customerID",))),
    Stream("cancer", lambda: _from_scikit_learn("breast_cancer")),
    Stream("Phishing", lambda: _frame(datasets.Phishing())),
    Stream("Bananas", lambda: _frame(datasets.Bananas())),
    Stream("ImageSegments", lambda: _frame(datasets.ImageSegments())),
    Stream("Digits", lambda: _from_scikit_learn("digits")),
    _generated("Agrawal", synth.Agrawal(classification_function=3, perturbation=0.05, seed=1)),
    _generated("RandomRBF", synth.RandomRBF(1, 2, 2, 10, 50)),
    _generated("Hyperplane", synth.Hyperplane(seed=1, mag_change=0.01, noise_percentage=0.05)),
    _generated("Sine", synth.Sine(classification_function=2, seed=1)),
)
RARE = tuple(
    Stream(name, f"{name}.csv.gz")
    for name in ("adult_rare", "weather_rare", "mammography", "heavy_tail")
)
BANKING = Stream("banking77", "banking77.csv.gz", WORDS)
MANY_LABELS = Stream("many_labels", _many_labels, WORDS)
SHUTTLE = Stream("Shuttle", _flipped_shuttle)
SEPARABLE = Stream("separable", _separable)
FAMILIES = {
    "general": GENERAL,
    "rare": RARE,
    "words": (BANKING, MANY_LABELS),
    "verdicts": (SHUTTLE, SEPARABLE),
}
