"""What a river model is made of, as far as proofs and the safety of its scalers need to know.

A proof is sound for fixed maps, then affine scalers, then our perceptron with no hidden layer.
The sums are taken ahead of the scalers: a scaler moves, so behind it one record is many.
"""

import inspect
from itertools import takewhile
from typing import Any

from river import base, compose

from streamlearn.errors import BadRecord, quoted
from streamlearn.learner.perceptron import Perceptron
from streamlearn.records.values import flatten, read_value

# By name, because importing river's modules to compare classes takes half a second.
FIXED_MAPS = frozenset(
    {
        "Binarizer",
        "Discard",
        "Normalizer",
        "OneHotEncoder",
        "PolynomialExtender",
        "Prefixer",
        "RBFSampler",
        "Renamer",
        "Select",
        "SelectType",
        "Suffixer",
    }
)
AFFINE_SCALERS = frozenset(
    {"AdaptiveStandardScaler", "MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"}
)


class Steps:
    def __init__(self, model: Any) -> None:
        *steps, last = steps_of(model)
        self.perceptron = last if type(last) is Perceptron else None
        self._fixed_maps = list(takewhile(is_fixed, steps))
        affine = all(_is_one_of(step, AFFINE_SCALERS) for step in steps[len(self._fixed_maps) :])
        self.provable = self.perceptron is not None and not self.perceptron.hidden and affine
        parameters = inspect.signature(model.learn_one).parameters.values()
        self.takes_weights = any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)
        self.guarded = _guarded(model)
        """The same steps, with a guard ahead of each scaler."""

    def own(self, x: Any) -> Any:
        """A record that the model may be given: some maps change theirs in place."""
        return dict(x) if self._fixed_maps else x

    def mapped(self, x: Any) -> Any:
        """The record as the first step that learns gets it."""
        x = self.own(x)
        for step in self._fixed_maps:
            x = step.transform_one(x)
        return x


class NumbersOnly(base.Transformer):
    """Takes out missing values, which would turn a scaler's mean into NaN for good."""

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        flat = flatten(x)
        for field, value in flat.items():
            if not isinstance(value, float):
                raise BadRecord(
                    f"field {quoted(field)} holds {quoted(value)}, which a scaler cannot take; "
                    "Perceptron(standardize=True) takes numbers and categories together"
                )
        return flat


def _without_gaps(x: dict[Any, Any]) -> dict[Any, Any]:
    return {f: v for f, v in x.items() if isinstance(v, str) or not _is_missing(f, v)}


def _is_missing(field: Any, value: Any) -> bool:
    try:
        return read_value(field, value) is None
    except BadRecord:  # a date or a list, which some part of the union may take
        return False


def _guarded(model: Any) -> Any:
    steps: list[Any] = []
    for step in steps_of(model):
        if _is_one_of(step, AFFINE_SCALERS):
            steps.append(NumbersOnly())
        elif _holds_a_scaler(step):  # a union copies its parts, so no step can be put among them
            steps.append(compose.FuncTransformer(_without_gaps))
        steps.append(step)
    return compose.Pipeline(*steps) if len(steps) > len(steps_of(model)) else model


def _holds_a_scaler(step: Any) -> bool:
    if isinstance(step, compose.TransformerUnion):
        parts = (inner for part in step.transformers.values() for inner in steps_of(part))
        return any(map(_holds_a_scaler, parts))
    return _is_one_of(step, AFFINE_SCALERS)


def steps_of(model: Any) -> list[Any]:
    if isinstance(model, compose.Pipeline):
        return [step for part in model.steps.values() for step in steps_of(part)]
    return [model]


def is_fixed(step: object) -> bool:
    # Which category a one-hot encoder drops as its first changes as it meets more.
    return _is_one_of(step, FIXED_MAPS) and not getattr(step, "drop_first", False)


def _is_one_of(step: object, names: frozenset[str]) -> bool:
    return type(step).__module__.startswith("river.") and type(step).__name__ in names
