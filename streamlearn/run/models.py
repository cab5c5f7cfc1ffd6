"""The model of a run: our perceptron or the user's own, new or as a checkpoint holds it."""

import copy
import importlib
import io
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from river import base

from streamlearn.checkpoint import format_1
from streamlearn.checkpoint.encoding import FORMAT
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint, SavedPickle
from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.learner.learner import Learner
from streamlearn.learner.perceptron import Perceptron
from streamlearn.learner.storage import with_blank_curves
from streamlearn.monitor.classifier import Monitor
from streamlearn.records.labels import label_text
from streamlearn.run.options import ModelOptions
from streamlearn.run.two_labels import with_own_labels
from streamlearn.stream import Json


def build(options: ModelOptions, saved: Checkpoint | None = None) -> Any:
    if options.model is None:
        return _perceptron(options, saved.learner if saved else None)
    new = imported("--model", options.model)
    if not (saved and saved.pickle):
        return new
    try:
        unpickler = _Format1Unpickler if saved.pickle.format == 1 else pickle.Unpickler
        return unpickler(io.BytesIO(saved.pickle.data.data)).load()
    except Exception as error:
        raise StreamlearnError(
            f"Cannot load the saved {options.model}: {error!r}. Run it with the code and the river "
            "release that saved it, or start over with --fresh."
        ) from error


def _perceptron(options: ModelOptions, saved: SavedLearner | None) -> Perceptron:
    """A saved one keeps what no option names: one from Python may standardize and not average."""
    smart = not options.textbook
    model = Perceptron(
        saved.learning_rate if saved else 1.0,
        standardize=saved.standardize if saved else smart,
        average=saved.average if saved else smart,
        curves=smart and not options.line,
        balance=saved.balance if saved else smart,
        margin=options.margin,
        hidden=options.hidden,
        seed=saved.seed if saved else options.seed,
        max_features=options.max_features,
    )
    if saved:
        if model.curves != bool(saved.curves):
            saved = with_blank_curves(saved) if model.curves else replace(saved, curves=None)
        model.learner.load(replace(saved, margin=options.margin))
    return model


def saved_learner(model: Perceptron) -> SavedLearner:
    return replace(model.learner.saved(), learning_rate=float(model.learning_rate))


class _Format1Unpickler(pickle.Unpickler):
    """The user's own model may hold our perceptron or our monitor, as they then were."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("streamlearn.monitor", "streamlearn.records.dicts")):
            return _Format1Monitor if name == "Monitor" else _Unused
        found = super().find_class(module, name)
        return SimpleNamespace(restore=self._learner) if found is Learner else found

    @staticmethod
    def _learner(state: Json) -> Learner:
        return Learner(msgspec.convert(format_1.migrated_learner(state), SavedLearner))


class _Unused:
    def __setstate__(self, state: object) -> None:
        pass


class _Format1Monitor:
    def __setstate__(self, state: Json) -> None:
        """Its model is kept. Its figures start again: the run's own monitor has them."""
        monitor = Monitor(state["model"], state["window"])
        self.__dict__, self.__class__ = vars(monitor), Monitor  # type: ignore[assignment]


def saved(options: ModelOptions, model: Any) -> tuple[SavedLearner | None, SavedPickle | None]:
    if options.model is None:
        return saved_learner(model), None
    try:
        return None, SavedPickle(np.frombuffer(pickle.dumps(model), np.uint8), FORMAT)
    except Exception as error:
        raise StreamlearnError(
            f"{options.model} cannot be saved in a checkpoint: {error}. Replace lambdas and local "
            "functions with functions at the top of a module."
        ) from error


def imported(option: str, spec: str) -> Any:
    """The classifier that `package.module:name` is, or that it returns when called."""
    module, _, name = spec.partition(":")
    if not module or not name:
        raise WrongCall(f"{option} {quoted(spec)} must have the form package.module:name.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), name)
        model = copy.deepcopy(found) if isinstance(found, base.Estimator) else found()
    except (Exception, SystemExit) as error:
        raise WrongCall(f"{option} {quoted(spec)} cannot be loaded: {error!r}") from error
    if not isinstance(model, base.Estimator) or not isinstance(
        base.unwrap_estimator(model), base.Classifier
    ):
        raise WrongCall(f"{option} {quoted(spec)} is no river classifier, nor a pipeline of one.")
    return with_own_labels(model)


def weights(model: Any) -> Json:
    """What `inspect` shows of a model. Only our perceptron has weights to show."""
    if not isinstance(model, Perceptron):
        return {"weights": None, "intercept": None, "votes": {}}
    shown = {"weights": model.weights, "intercept": model.intercept}
    if len(model.labels) > 2:
        shown = {name: by_text(by_label) for name, by_label in shown.items()}
    positive = model.learner.labels.values[1:] if len(model.labels) <= 2 else []
    return shown | {"positive": next(iter(positive), None), "votes": by_text(model.learner.votes())}


def by_text(by_label: dict[Any, Any]) -> Json:
    return {label_text(label): value for label, value in by_label.items()}
