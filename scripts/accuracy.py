"""Compare test-then-train accuracy and log loss with the peers, on public streams.

python -m scripts.accuracy FOLDER

FOLDER holds the five files named in FILES. docs/benchmarks.md says where they come from.
"""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import mean

from river import datasets, linear_model, multiclass, stream
from sklearn.datasets import load_breast_cancer, load_digits
from vowpalwabbit import Workspace

from streamlearn import Perceptron
from streamlearn.fields.decoder import Decoder
from streamlearn.formats.files import FileSource
from streamlearn.records.dicts import named_values
from streamlearn.records.options import Reading
from streamlearn.run.compared import Scaled

FILES = {
    "elec": ("elec.csv", Reading("class", positive="1")),
    "weather": ("weather.csv", Reading("target", positive="1")),
    "adult": ("adult_train.csv", Reading("15", positive=">50K")),
    "bank": ("bank_additional.csv", Reading("y", positive="yes")),
    "telco": ("telco_churn.csv", Reading("Churn", positive="Yes", drop=("customerID",))),
}


class VowpalWabbit:
    def __init__(self) -> None:
        self.workspace = Workspace(quiet=True)
        self.numbers: dict = {}

    def _line(self, x: dict) -> str:
        number = self.numbers.setdefault
        return "| " + " ".join(f"f{number(k, len(self.numbers))}:{v}" for k, v in named_values(x))

    def predict_proba_one(self, x: dict) -> dict:
        positive = (self.workspace.predict(self._line(x)) + 1) / 2  # it regresses on ±1
        return {False: 1 - positive, True: positive}

    def learn_one(self, x: dict, y: bool) -> None:
        self.workspace.learn(f"{1 if y else -1} {self._line(x)}")


def ours() -> Perceptron:
    return Perceptron(standardize=True, average=True)


TWO_LABELS: dict[str, Callable] = {
    "streamlearn": ours,
    "river Perceptron": lambda: Scaled(linear_model.Perceptron()),
    "river PAClassifier": lambda: Scaled(linear_model.PAClassifier()),
    "river LogisticRegression": lambda: Scaled(linear_model.LogisticRegression()),
    "Vowpal Wabbit": VowpalWabbit,
}
MANY_LABELS: dict[str, Callable] = {
    "streamlearn": ours,
    "river one-against-rest LogisticRegression": lambda: Scaled(
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression())
    ),
}


def read(path: Path, reading: Reading) -> list:
    decoder, records = Decoder(reading), []
    with closing(FileSource(str(path), reading=reading)) as source:
        while (chunks := source.read()) is not None:
            for batch in (batch for chunk in chunks for batch in decoder.decode(chunk)):
                labels = [batch.label_values[code] for code in batch.labels]
                records += [(batch.record(row), label) for row, label in enumerate(labels)]
    return records


def score(model, records: list) -> tuple[float, float]:
    """Accuracy and log loss. Having no answer is a mistake, and an even chance."""
    right = loss = 0.0
    for x, y in records:
        probabilities = model.predict_proba_one(x)
        right += max(probabilities, key=probabilities.get, default=None) == y
        loss -= math.log(max(probabilities.get(y, 0.5), 1e-15))
        model.learn_one(x, y)
    return right / len(records), loss / len(records)


def print_table(streams: dict[str, list], models: dict[str, Callable]) -> None:
    print("| |", " | ".join(streams), "| Mean | Mean log loss |")
    print("|---" * (len(streams) + 3) + "|")
    for name, make in models.items():
        accuracies, losses = zip(*(score(make(), s) for s in streams.values()), strict=True)
        cells = [f"{100 * accuracy:.1f}" for accuracy in (*accuracies, mean(accuracies))]
        print("|", name, "|", " | ".join(cells), f"| {mean(losses):.3f} |")
    print()


def main(folder: Path) -> None:
    cancer = stream.iter_sklearn_dataset(load_breast_cancer())
    streams = {name: read(folder / file, reading) for name, (file, reading) in FILES.items()} | {
        "cancer": [(x, bool(y)) for x, y in cancer],
        "Phishing": list(datasets.Phishing()),
        "Bananas": list(datasets.Bananas()),
    }
    print_table(streams, TWO_LABELS)
    digits = list(stream.iter_sklearn_dataset(load_digits()))
    print_table({"ImageSegments": list(datasets.ImageSegments()), "Digits": digits}, MANY_LABELS)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
