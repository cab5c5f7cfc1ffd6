"""Lets river's two-label models learn the user's own labels."""

from typing import Any

from river import base, compose

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.records.labels import Labels


class TwoLabels(base.Wrapper[Any], base.Classifier):
    """They know only False and True, yet take any number without complaint and learn nonsense."""

    def __init__(self, model: Any) -> None:
        self.model: Any = model
        self.labels = Labels()

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        if len(self.labels.places) == 2 and y not in self.labels.places:
            raise StreamlearnError(
                f"{self.model} tells only two labels apart, and {quoted(y)} is a third. Give "
                "--positive, or wrap the model in river's OneVsRestClassifier."
            )
        self.labels = self.labels.including(y)
        self.model.learn_one(x, self.labels.places[y] == 1)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self._sides().get(self.model.predict_one(x))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        probabilities = self.model.predict_proba_one(x)
        return {label: probabilities.get(side, 0.0) for side, label in self._sides().items()}

    def _sides(self) -> dict[bool, Any]:
        return {place == 1: label for label, place in self.labels.places.items()}


def with_own_labels(model: Any) -> Any:
    """The model, with its last step wrapped if that is one of river's two-label classifiers."""
    if isinstance(model, compose.Pipeline):
        *steps, (name, last) = model.steps.items()
        return compose.Pipeline(*steps, (name, with_own_labels(last)))
    rivers = type(model).__module__.startswith("river.")
    return TwoLabels(model) if rivers and not model._multiclass else model
