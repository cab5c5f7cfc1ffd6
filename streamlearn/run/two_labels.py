"""Lets river's two-label models learn the user's own labels."""

from typing import Any

from river import base, compose

from streamlearn.errors import BadRecord, quoted
from streamlearn.monitor.pipelines import steps_of
from streamlearn.records.labels import Labels


class TwoLabels(base.Wrapper[Any], base.Classifier):
    """They know only False and True, yet take any number without complaint and learn nonsense."""

    def __init__(self, model: Any) -> None:
        self.model: Any = model
        self.labels = Labels()

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def check(self, y: Any) -> None:
        if len(self.labels.places) == 2 and y not in self.labels.places:
            raise BadRecord(
                f"its label {quoted(y)} is a third, and {self.model} tells only two apart; give "
                "--positive, or wrap the model in river's OneVsRestClassifier"
            )

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self.check(y)
        self.labels = self.labels.including(y)
        self.model.learn_one(x, self.labels.places[y] == 1)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self._sides().get(self.model.predict_one(x))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        probabilities = self.model.predict_proba_one(x)
        return {label: probabilities.get(side, 0.0) for side, label in self._sides().items()}

    def _sides(self) -> dict[bool, Any]:
        return {place == 1: label for label, place in self.labels.places.items()}


class LabelCheck(base.Transformer):
    """A pipeline's first step, which refuses a third label before any other step has learned."""

    def __init__(self, classifier: TwoLabels) -> None:
        self.classifier = classifier

    @property
    def _supervised(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self.classifier.check(y)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return dict(x)  # some steps change theirs in place


def with_own_labels(model: Any) -> Any:
    """The model, with its last step wrapped if that is one of river's two-label classifiers."""
    if isinstance(model, compose.Pipeline):
        *steps, last = steps_of(model)
        if isinstance(wrapped := with_own_labels(last), TwoLabels):
            return compose.Pipeline(LabelCheck(wrapped), *steps, wrapped)
        return model
    rivers = type(model).__module__.startswith("river.")
    return TwoLabels(model) if rivers and not model._multiclass else model
