"""What a river model is made of, as far as proofs and its safety need to know.

A proof is sound for fixed maps, then affine scalers, then our perceptron with no hidden layer.
The sums are taken ahead of the scalers: a scaler moves, so behind it one record is many.
"""

import inspect
from itertools import takewhile
from typing import Any

from river import compose

from streamlearn.errors import BadRecord, quoted
from streamlearn.learner.perceptron import Perceptron
from streamlearn.records.values import flatten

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


class Anatomy:
    def __init__(self, model: Any) -> None:
        *steps, last = _steps(model)
        self.perceptron = last if type(last) is Perceptron else None
        self.fixed_maps = list(takewhile(_is_fixed, steps))
        affine = [_is_one_of(step, AFFINE_SCALERS) for step in steps[len(self.fixed_maps) :]]
        self.provable = self.perceptron is not None and not self.perceptron.hidden and all(affine)
        self.scaled = any(affine[:1])
        """Whether the first step that learns is a scaler, which takes nothing but numbers."""
        parameters = inspect.signature(model.learn_one).parameters.values()
        self.weighs = any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)

    def own(self, x: Any) -> Any:
        """A record that the model may be given: some maps change theirs in place."""
        return dict(x) if self.fixed_maps else x

    def mapped(self, x: Any) -> Any:
        x = self.own(x)
        for step in self.fixed_maps:
            x = step.transform_one(x)
        return x

    def fit_for_scaler(self, x: dict[Any, Any]) -> dict[Any, Any]:
        """The record without its missing values, which would turn a scaler's mean into NaN."""
        if self.fixed_maps:
            x = {k: v for k, v in x.items() if v is not None and v == v}
        flat = flatten(self.mapped(x))
        for field, value in flat.items():
            if not isinstance(value, float):
                raise BadRecord(
                    f"field {quoted(field)} holds {quoted(value)}, which a scaler cannot take; "
                    "Perceptron(standardize=True) takes numbers and categories together"
                )
        return x if self.fixed_maps else flat


def called_behind_a_moving_step() -> bool:
    """Whether the caller is a step of a pipeline whose earlier steps change as they learn.

    river tells a step nothing about its pipeline, so only the call stack can say.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        learning = frame.f_code.co_name in ("learn_one", "learn_many")
        caller = frame.f_locals.get("self") if learning else None
        if isinstance(caller, compose.Pipeline) and not all(map(_is_fixed, _steps(caller)[:-1])):
            return True
    return False


def _steps(model: Any) -> list[Any]:
    if isinstance(model, compose.Pipeline):
        return [step for part in model.steps.values() for step in _steps(part)]
    return [model]


def _is_fixed(step: object) -> bool:
    # Which category a one-hot encoder drops as its first changes as it meets more.
    return _is_one_of(step, FIXED_MAPS) and not getattr(step, "drop_first", False)


def _is_one_of(step: object, names: frozenset[str]) -> bool:
    return type(step).__module__.startswith("river.") and type(step).__name__ in names
