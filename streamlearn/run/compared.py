"""Models that run beside ours on the same stream, for `--compare`."""

import logging
from collections import deque
from typing import Any

from streamlearn.errors import WrongCall, quoted
from streamlearn.records.batch import Batch, Label
from streamlearn.records.dicts import named_values
from streamlearn.run import models

log = logging.getLogger(__name__)

BUILT_IN = {
    "logistic": "LogisticRegression",
    "logistic-regression": "LogisticRegression",
    "pa": "PAClassifier",
    "passive-aggressive": "PAClassifier",
}


class Compared:
    """A model, and whether each of its recent predictions was right."""

    def __init__(self, name: str, window: int) -> None:
        if name not in BUILT_IN and ":" not in name:
            raise WrongCall(
                f"--compare takes logistic, passive-aggressive or package.module:name, "
                f"not {quoted(name)}."
            )
        self.name = name
        self._built_in = name in BUILT_IN
        self._model = (
            _linear(BUILT_IN[name]) if self._built_in else models.imported("--compare", name)
        )
        self._outcomes: deque[bool] = deque(maxlen=window)
        self._failed = False

    def predict(self, batch: Batch, row: int) -> tuple[Any, Label]:
        """The record as this model takes it, and its prediction."""
        x = batch.record_as_learned(row) if self._built_in else batch.record(row)
        return x, self._call(self._model.predict_one, x)

    def learn(self, x: Any, served: Label, label: Label) -> None:
        if served is not None and not self._failed:
            self._outcomes.append(served == label)
        self._call(self._model.learn_one, x, label)

    def _call(self, method: Any, *arguments: Any) -> Any:
        """A model that only runs for comparison must not stop the one that serves."""
        try:
            return None if self._failed else method(*arguments)
        except Exception as error:
            self._failed = True
            self._outcomes.clear()
            log.warning(
                "--compare %s failed with %r, and the run goes on without it. Check that it takes "
                "these fields and labels.",
                self.name,
                error,
            )
            return None

    @property
    def rolling_accuracy(self) -> float | None:
        return sum(self._outcomes) / len(self._outcomes) if self._outcomes else None


def _linear(kind: str) -> "Scaled":
    from river import linear_model, multiclass

    return Scaled(multiclass.OneVsRestClassifier(getattr(linear_model, kind)()))


class Scaled:
    """A river model behind river's scaler, with categories one-hot and left unscaled."""

    def __init__(self, model: Any) -> None:
        from river import preprocessing

        self._scaler, self._model = preprocessing.StandardScaler(), model

    def predict_one(self, x: dict[str, Any]) -> Any:
        return self._model.predict_one(self._features(x))

    def predict_proba_one(self, x: dict[str, Any]) -> Any:
        return self._model.predict_proba_one(self._features(x))

    def learn_one(self, x: dict[str, Any], y: Any) -> None:
        self._scaler.learn_one(_numbers(x))
        self._model.learn_one(self._features(x), y)

    def _features(self, x: dict[str, Any]) -> dict[Any, float]:
        return dict(named_values(x)) | self._scaler.transform_one(_numbers(x))


def _numbers(x: dict[str, Any]) -> dict[Any, float]:
    return {field: value for field, value in x.items() if not isinstance(value, str | tuple)}
