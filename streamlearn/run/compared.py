"""Models that run beside ours on the same stream, for `--compare`."""

import logging
from typing import Any

from river import base

from streamlearn.errors import WrongCall, quoted
from streamlearn.monitor.classifier import Monitor
from streamlearn.monitor.served import Answer
from streamlearn.records.batch import NO_PARTITION, Batch, Label
from streamlearn.records.dicts import named_values
from streamlearn.run import models

log = logging.getLogger(__name__)

FIGURES = ("rolling_accuracy", "roc_auc", "average_precision", "log_loss")
BUILT_IN = {
    "logistic": "LogisticRegression",
    "logistic-regression": "LogisticRegression",
    "pa": "PAClassifier",
    "passive-aggressive": "PAClassifier",
}


class Compared:
    """A model, and the figures of its predictions."""

    def __init__(self, name: str, window: int) -> None:
        if name not in BUILT_IN and ":" not in name:
            raise WrongCall(
                f"--compare takes logistic, passive-aggressive or package.module:name, "
                f"not {quoted(name)}."
            )
        self.name, self._built_in = name, name in BUILT_IN
        model = _linear(BUILT_IN[name]) if self._built_in else models.imported("--compare", name)
        self._monitor: Monitor | None = Monitor(model, window)

    def predict(self, batch: Batch, row: int) -> tuple[Any, Answer]:
        """The record as this model takes it, and its answer."""
        x = batch.record_as_learned(row) if self._built_in else batch.record(row)
        return x, self._call(Monitor.answer, x)

    def learn(self, x: Any, served: Answer, label: Label, weight: float) -> None:
        self._call(Monitor.learn_served, x, label, weight, served, NO_PARTITION, -1)

    def _call(self, method: Any, *arguments: Any) -> Any:
        """A model that only runs for comparison must not stop the one that serves."""
        try:
            return self._monitor and method(self._monitor, *arguments)
        except Exception as error:
            self._monitor = None
            log.warning(
                "--compare %s failed with %r, and the run goes on without it. Check that it takes "
                "these fields and labels.",
                self.name,
                error,
            )
            return None

    def figures(self) -> dict[str, float | None]:
        report = self._monitor.report() if self._monitor else {}
        return {name: report.get(name) for name in FIGURES}


def _linear(kind: str) -> "Scaled":
    from river import linear_model, multiclass

    return Scaled(multiclass.OneVsRestClassifier(getattr(linear_model, kind)()))


class Scaled(base.Classifier):
    """A river model behind river's scaler, with categories one-hot and left unscaled."""

    def __init__(self, model: Any) -> None:
        from river import preprocessing

        self._scaler, self.model = preprocessing.StandardScaler(), model

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.model.predict_one(self._features(x))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.model.predict_proba_one(self._features(x))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._scaler.learn_one(_numbers(x))
        self.model.learn_one(self._features(x), y)

    def _features(self, x: dict[str, Any]) -> dict[Any, float]:
        return dict(named_values(x)) | self._scaler.transform_one(_numbers(x))


def _numbers(x: dict[str, Any]) -> dict[Any, float]:
    return {field: value for field, value in x.items() if not isinstance(value, str | tuple)}
