"""What a river model is made of, as far as a proof needs to know.

A proof is sound for fixed maps, then affine scalers, then our perceptron with no hidden layer.
The sums are taken ahead of the scalers: a scaler moves, so behind it one record is many.
"""

import inspect
from dataclasses import dataclass
from typing import Any

from river import compose

from streamlearn.learner.perceptron import Perceptron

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


@dataclass
class Anatomy:
    perceptron: Perceptron | None
    """The last step, if it is ours."""
    provable: bool
    fixed_maps: list[Any]
    scaled: bool
    """Whether records go straight into a scaler, which takes nothing but numbers."""


def dissect(model: Any) -> Anatomy:
    *steps, last = _steps(model)
    fixed = 0
    while fixed < len(steps) and _is_one_of(steps[fixed], FIXED_MAPS):
        fixed += 1
    perceptron = last if type(last) is Perceptron else None
    affine = all(_is_one_of(step, AFFINE_SCALERS) for step in steps[fixed:])
    return Anatomy(
        perceptron,
        provable=perceptron is not None and not perceptron.hidden and affine,
        fixed_maps=steps[:fixed],
        scaled=bool(steps) and _is_one_of(steps[0], AFFINE_SCALERS),
    )


def called_behind_a_moving_step() -> bool:
    """Whether the caller is a step of a pipeline whose earlier steps change as they learn.

    river tells a step nothing about its pipeline, so only the call stack can say.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "learn_one" else None
        if isinstance(caller, compose.Pipeline) and not all(
            _is_one_of(step, FIXED_MAPS) for step in _steps(caller)[:-1]
        ):
            return True
    return False


def _steps(model: Any) -> list[Any]:
    if isinstance(model, compose.Pipeline):
        return [step for part in model.steps.values() for step in _steps(part)]
    return [model]


def _is_one_of(step: object, names: frozenset[str]) -> bool:
    return type(step).__module__.startswith("river.") and type(step).__name__ in names
