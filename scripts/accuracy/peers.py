"""The other learners, at their defaults except where stated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from river import ensemble, forest, linear_model, multiclass

from scripts.accuracy.scoring import Answer, Figures, score
from scripts.accuracy.streams import RARE, Stream
from streamlearn.records.dicts import named_values
from streamlearn.run.compared import Scaled


class VowpalWabbit:
    """With the logistic loss, and 2²⁴ weights so that many labels do not crowd them."""

    def __init__(self, labels: list, options: str = "") -> None:
        from vowpalwabbit import Workspace

        self._labels = labels
        self._workspace = Workspace(f"--quiet -b 24 {self._options()} {options}")
        codes = (-1, 1) if len(labels) == 2 else range(1, len(labels) + 1)
        self._codes, self._numbers = dict(zip(labels, codes, strict=True)), {}

    def _options(self) -> str:
        count = len(self._labels)
        link = "--link logistic" if count == 2 else f"--oaa {count} --probabilities"
        return f"--loss_function logistic {link}"

    def _line(self, x: dict) -> str:
        numbers = self._numbers
        pairs = named_values(x)
        return "| " + " ".join(f"f{numbers.setdefault(k, len(numbers))}:{v}" for k, v in pairs)

    def predict_proba_one(self, x: dict) -> dict:
        answer = self._workspace.predict(self._line(x))
        shares = (1 - answer, answer) if len(self._labels) == 2 else answer
        return dict(zip(self._labels, shares, strict=True))

    def learn_one(self, x: dict, y: object) -> None:
        self._workspace.learn(f"{self._codes[y]} {self._line(x)}")


class OneAgainstAll(VowpalWabbit):
    """With the default, squared loss, which on words is 7 points ahead of the logistic one."""

    def _options(self) -> str:
        return f"--oaa {len(self._labels)}"

    def predict_proba_one(self, x: dict) -> dict:
        return {self._labels[self._workspace.predict(self._line(x)) - 1]: 1.0}


def _logistic(labels: list, nominal: list[str]) -> Scaled:
    model = linear_model.LogisticRegression()
    return Scaled(model if labels == [0, 1] else multiclass.OneVsRestClassifier(model))


def _patches(labels: list, nominal: list[str]) -> ensemble.SRPClassifier:
    """Its default tree, told which fields hold categories."""
    default = ensemble.SRPClassifier().model
    return ensemble.SRPClassifier(default.clone({"nominal_attributes": nominal}), seed=1)


@dataclass(frozen=True)
class Peer:
    title: str
    families: tuple[str, ...]
    make: Callable[[list, list[str]], object]
    """From the stream's labels, sorted, and its fields that hold categories."""
    one_hot: bool = False
    """Whether it takes only numbers."""

    def run(self, stream: Stream, path: Path) -> Figures:
        return score(self._answers(list(stream.records(path)), stream.labels(path)), stream in RARE)

    def _answers(self, records: list[dict], labels: list) -> Iterator[Answer]:
        nominal = {name for x in records for name, value in x.items() if isinstance(value, str)}
        model = self.make(sorted(set(labels)), sorted(nominal))
        for x, y in zip(records, labels, strict=True):
            x = {str(name): value for name, value in named_values(x)} if self.one_hot else x
            probabilities = model.predict_proba_one(x)
            prediction = max(probabilities, key=probabilities.get, default=None)
            yield Answer(y, prediction, probabilities, probabilities.get(1, 0.0))
            model.learn_one(x, y)


_TABLES = ("general", "rare")
PEERS = {
    "vw": Peer("Vowpal Wabbit", _TABLES, lambda labels, _: VowpalWabbit(labels)),
    "vw-q": Peer("Vowpal Wabbit `-q ::`", _TABLES, lambda labels, _: VowpalWabbit(labels, "-q ::")),
    "vw-oaa": Peer("Vowpal Wabbit `--oaa`", ("words",), lambda labels, _: OneAgainstAll(labels)),
    "logistic": Peer("river LogisticRegression", _TABLES, _logistic),
    "arf": Peer(
        "ARF", _TABLES, lambda _, nominal: forest.ARFClassifier(nominal_attributes=nominal, seed=1)
    ),
    "amf": Peer("AMF", _TABLES, lambda *_: forest.AMFClassifier(seed=1), one_hot=True),
    "srp": Peer("SRP", _TABLES, _patches),
}
