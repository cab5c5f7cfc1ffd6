"""The perceptron as a river classifier."""

import os
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from river import base

from streamlearn.errors import WrongCall
from streamlearn.learner.learner import Learner
from streamlearn.learner.reasons import Reason, reasons
from streamlearn.learner.tables import learning_table, predicting_table
from streamlearn.limits import MAX_FEATURES
from streamlearn.records.frames import Frame
from streamlearn.records.labels import sample_weight

MAX_HIDDEN = 100_000


class Perceptron(base.Classifier):
    """The mistake-driven perceptron.

    It predicts the positive label if `w·x + b > 0`. Only when that is wrong does it add
    `learning_rate * y * x` to the weights. With more than two labels each has its own weights,
    and a mistake moves the true label's and the predicted one's.

    Parameters
    ----------
    learning_rate
        Scales the weights as shown. It changes no prediction.
    standardize
        Centre and scale each number by its running mean and deviation.
    average
        Serve the raw weights or one of three averages of them, whichever has lately erred
        least. Learning stays the same.
    curves
        Let a second perceptron learn beside this one, on random cells of the fields, and serve
        whichever has lately erred less. `weights` stay the first one's.
    balance
        If one of two labels is rare, step less on errors about the other, and answer from the
        calibrated probability.
    margin
        Also update on a right answer by less than this times the usual score.
    hidden
        Add this many fixed random cosine units, so that the boundary can curve.
    seed
        Chooses the hidden units and the cells.
    max_features
        Past this many features, new ones are hashed into shared weights.

    Examples
    --------
    >>> model = Perceptron()
    >>> model.learn_one({"links": 3, "sender": "unknown"}, "yes")
    >>> model.learn_one({"links": 0, "sender": "friend"}, "no")
    >>> model.predict_one({"links": 2})
    'yes'
    >>> sorted(model.weights.items()), model.intercept
    ([('links', 3.0), ('sender=friend', -1.0), ('sender=unknown', 1.0)], 0.0)
    """

    curves = balance = False
    margin = 0.0
    """For those that a checkpoint of format 1 holds inside the user's own model."""

    def __init__(
        self,
        learning_rate: float = 1.0,
        *,
        standardize: bool = False,
        average: bool = False,
        curves: bool = False,
        balance: bool = False,
        margin: float = 0.0,
        hidden: int = 0,
        seed: int = 0,
        max_features: int = MAX_FEATURES,
    ) -> None:
        if not 0 < learning_rate < np.inf:
            raise WrongCall(f"learning_rate must be above 0 and finite, not {learning_rate!r}")
        if not 0 <= margin < np.inf:
            raise WrongCall(f"margin must be 0 or more and finite, not {margin!r}")
        check_count("hidden", hidden, 0, MAX_HIDDEN)
        check_count("seed", seed, -(2**63), 2**63 - 1)
        check_count("max_features", max_features, 1, 2**30)
        self.learning_rate = learning_rate
        self.standardize = standardize
        self.average = average
        self.curves = curves
        self.balance = balance
        self.margin = margin
        self.hidden = hidden
        self.seed = seed
        self.max_features = max_features
        self.learner = Learner.blank(
            standardize=bool(standardize),
            average=bool(average),
            curves=bool(curves),
            balance=bool(balance),
            margin=float(margin),
            hidden=int(hidden),
            seed=int(seed),
            max_features=int(max_features),
        )

    @property
    def _multiclass(self) -> bool:
        return True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"standardize": True, "average": True, "hidden": 8}
        yield {"standardize": True, "average": True, "curves": True, "balance": True}

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one record, with the sample weight `w`. A bad one raises and changes nothing."""
        learner = self.learner
        with learner.lock:
            learner.row.read(x)
            learner.learn(x, y, 1.0 if w == 1.0 else sample_weight(w))

    def predict_one(self, x: dict[Any, Any]) -> Any:  # type: ignore[override]
        """The predicted label, or None while the label that it would name has yet to be seen."""
        learner = self.learner
        with learner.lock:
            learner.row.read(x)
            return learner.predict(x)

    def predict_proba_one(self, x: dict[Any, Any]) -> dict[Any, float]:  # type: ignore[override]
        learner = self.learner
        with learner.lock:
            learner.row.read(x)
            return learner.probabilities(x)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a table's rows in order, as `learn_one` would. A bad one changes nothing."""
        with learning_table(self.learner, Frame(X), y, w) as steps:
            steps.advance(0, len(steps.outcomes.labels))

    def predict_many(self, X: Any) -> Any:
        frame = Frame(X)
        with self.learner.lock, predicting_table(self.learner, frame) as steps:
            steps.advance(0, len(frame.features))
            labels = np.fromiter([*self.learner.labels.values, None], object)
        return frame.series(labels[steps.outcomes.served])

    def predict_proba_many(self, X: Any) -> Any:
        """One column a label, in the order of `labels`."""
        frame, learner = Frame(X), self.learner
        with (
            learner.lock,
            predicting_table(learner, frame, learner.model.line.state.labels) as steps,
        ):
            steps.advance(0, len(frame.features))
            labels, known = self.labels, list(learner.labels.places.values())
        probabilities = steps.outcomes.by_label[:, known]
        return frame.table(labels, probabilities if len(known) > 1 else probabilities**0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `streamlearn.load`, `predict`, `serve` and `--init-from`."""
        from streamlearn.persistence.library import save

        save(self, path)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params, include_attributes)
        if include_attributes and set(new_params or ()) - {"learning_rate"}:
            raise WrongCall("Of a trained perceptron, only learning_rate can be changed.")
        return clone

    @property
    def labels(self) -> list[Any]:
        """The labels met so far. Of two, the second is positive."""
        return [label for label in self.learner.labels.values if label is not None]

    @property
    def weights(self) -> dict[Any, Any]:
        """The rule's own weights by feature name; with more than two labels, such a dict each."""
        weights: dict[Any, Any] = self._shown(self.learner.by_name)
        return weights

    @property
    def intercept(self) -> Any:
        """A number; with more than two labels, a dict of one each."""
        return self._shown(lambda column: column[0])

    def _shown(self, pick: Callable[[list[float]], Any]) -> Any:
        with self.learner.lock:
            weights = self.learner.weights() * self.learning_rate + 0.0
            if weights.shape[1] == 1:
                return pick(weights[:, 0].tolist())
            return {label: pick(column) for label, column in self.learner.by_label(weights).items()}

    def explain_one(self, x: dict[Any, Any], most: int | None = None) -> list[Reason]:
        """The strongest reasons for the prediction, each with its `feature` and its `vote`.

        All votes add up to the log odds of the predicted label against the likeliest other.
        """
        with self.learner.lock:
            self.predict_one(x)
            return reasons(self.learner, most)

    def debug_one(self, x: dict[Any, Any], decimals: int = 5) -> str:
        """Each feature's part in the line's score for the predicted or positive label."""
        from river.utils.pretty import print_table

        learner = self.learner
        with learner.lock:
            served, line = self.predict_one(x), learner.model.line
            vector = learner.labels.places[served] if line.state.labels > 2 else 0
            weights = learner.weights(line.state.leader)[:, vector] * self.learning_rate
            record = learner.row.rows.record
            names = ["intercept", *learner.row.names(record.keys[1 : record.state.size])]
            numbers = line.sources[len(names) : line.state.size - self.hidden]
            names += [f"{names[at]} (present)" for at in numbers]
            names += learner.names[1 : 1 + self.hidden]
            parts: list[tuple[Any, ...]] = [
                (str(name), value, weight, value * weight)
                for name, value, row in zip(names, line.inputs, line.rows, strict=False)
                for weight in [weights[row] if row >= 0 else 0.0]
            ]
        parts.sort(key=lambda part: -part[3])
        columns = [[part[0] for part in parts]]
        columns += [[f"{part[at] + 0.0:,.{decimals}f}" for part in parts] for at in (1, 2, 3)]
        return print_table(["Name", "Value", "Weight", "Contribution"], columns)


def check_count(name: str, value: object, low: int, high: int) -> None:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise WrongCall(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
