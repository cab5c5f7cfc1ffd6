"""The library's own models as checkpoints, and any checkpoint as a river classifier."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import convert
from msgspec.structs import replace

from streamlearn.checkpoint import file
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint, SavedOptions, SavedProgress, SavedReport
from streamlearn.errors import WrongCall, quoted
from streamlearn.fields.labels import LabelState
from streamlearn.fields.repeats import FIRST_JUDGED_AT, MAX_JUDGED_FIELDS, Tally
from streamlearn.fields.roles import INDEX_NAMES, WHOLE_NUMBER
from streamlearn.fields.state import State
from streamlearn.fields.survey import MAX_SURVEYED_FIELDS, Profile, Survey
from streamlearn.learner.index_kernel import LAST_BUCKET_KEY
from streamlearn.learner.perceptron import Perceptron
from streamlearn.monitor.classifier import Monitor
from streamlearn.persistence.files import AnyPath, learner_of, write
from streamlearn.persistence.loaded import LoadedModel
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER
from streamlearn.records.keys import number_key
from streamlearn.records.options import IN_PYTHON, Reading
from streamlearn.records.timestamps import HOUR, WEEKDAY
from streamlearn.records.values import is_plain
from streamlearn.run import models
from streamlearn.run.options import ModelOptions


def load(path: AnyPath) -> Any:
    """The model in a checkpoint, as a river classifier. No pickle is opened.

    What `save` wrote comes back as the `Perceptron` or `Monitor` that it was. What a command
    wrote comes as a `LoadedModel`, which reads raw records as that command did.
    """
    saved = file.read(Path(path))
    learner_of(saved, path)
    model_options = ModelOptions.restored(saved.options)
    if model_options.reading.label != IN_PYTHON:
        return LoadedModel.restored(saved)
    model = models.build(model_options, saved)
    if saved.progress is None:
        return model
    monitor = Monitor(model, model_options.window)
    monitor.watch.load(saved.progress.watch)
    return monitor


def save(model: Perceptron | Monitor, path: AnyPath) -> None:
    monitor = model if isinstance(model, Monitor) else Monitor(model)
    if isinstance(monitor.model, LoadedModel):  # which keeps figures of its own
        monitor.model.save(path)
        return
    if not isinstance(perceptron := monitor.model, Perceptron):
        raise WrongCall(
            f"Only a Perceptron, or a Monitor round one, can be saved, not {perceptron}: "
            "a checkpoint holds no pickle. In place of a scaler, give standardize=True."
        )
    with perceptron.learner.lock:
        model_options = _model_options(perceptron, monitor.window)
        learner = models.saved_learner(perceptron)
        learner = replace(
            learner,
            labels=[None if label is None else _label(label) for label in learner.labels],
            names=list(map(_name, learner.names)),
        )
        report = monitor.report()
        report["labels"] = models.by_text(report["labels"])
        saved = Checkpoint(
            SavedOptions(**model_options.flat()),
            _fields(learner).saved(),
            learner,
            None,
            convert(report, SavedReport),
        )
        if model is monitor:
            watch = replace(monitor.watch.saved(), labels=learner.labels)
            saved.progress = SavedProgress(watch, 0, False, True, None, None)
        write(path, saved)


def _model_options(model: Perceptron, window: int) -> ModelOptions:
    """The nearest options. The saved learner itself knows the rest."""
    extras = model.standardize, model.average, model.curves, model.balance, model.margin
    return ModelOptions(
        Reading(label=IN_PYTHON),
        textbook=not any(extras),
        line=not model.curves,
        margin=float(model.margin),
        hidden=int(model.hidden),
        seed=int(model.seed) % 2**62,
        max_features=int(model.max_features),
        window=int(window),
    )


def _label(label: Hashable) -> Hashable:
    if type(label) not in (str, int, float, bool):
        raise WrongCall(
            f"The label {quoted(label)} is a {type(label).__name__}, which a checkpoint cannot "
            "hold. Learn with strings, numbers or booleans as labels."
        )
    return label


def _name(name: Hashable) -> Hashable:
    name = name.item() if isinstance(name, np.generic) else name
    if not (type(name) is str or (type(name) is int and name >= 0)):
        raise WrongCall(
            f"The field {quoted(name)} cannot be named so in a file or a message. Learn with "
            "strings, or whole numbers from 0, as the names of fields."
        )
    return name


def _fields(learner: SavedLearner) -> State:
    """How the decoder must read for records to mean what they meant to this learner."""
    numbers: set[str] = set()
    only_plain: dict[str, bool] = {}
    """For each field of categories, whether all would be read as such anyway."""
    as_int: set[bool] = set()
    for name, key in zip(learner.names, learner.keys.tolist(), strict=True):
        field, category = _field_of(name, key)
        if field is not None and WHOLE_NUMBER.fullmatch(str(field)):
            as_int.add(isinstance(field, int))
        if field is not None and category is None:
            numbers.add(str(field))
        elif field is not None:
            only_plain[str(field)] = only_plain.get(str(field), True) and is_plain(category or "")
    if len(as_int) > 1:
        raise WrongCall(
            "Some fields are named by numbers such as 0 and some by texts such as '1', which a "
            "file or a message cannot tell apart. Name them all alike."
        )
    # A field that the user chose to learn is never left out for want of repeats.
    judged = sorted(only_plain)[:MAX_JUDGED_FIELDS]
    return State(
        Reading(label=IN_PYTHON),
        codes=sorted(name for name, plain in only_plain.items() if not (plain or name in numbers)),
        indexes=[name for name in INDEX_NAMES if name not in numbers and name not in only_plain],
        tallies={name: Tally(FIRST_JUDGED_AT, settled=True) for name in judged},
        labels=LabelState([label for label in learner.labels if label is not None]),
        survey=_survey(numbers, set(only_plain)),
        numbered=True in as_int,
    )


def _survey(numbers: set[str], categories: set[str]) -> Survey:
    """It names the fields, so that `predict` can match a table's columns to them."""
    names = sorted(n for n in numbers | categories if not n.endswith((f".{HOUR}", f".{WEEKDAY}")))
    profiles = {
        name: Profile(
            "numbers" if name in numbers else "categories",
            whole=False,
            numbers=name in numbers,
            keys=None if name in categories else [],
        )
        for name in (names if len(names) <= MAX_SURVEYED_FIELDS else ())
    }
    return Survey(profiles=profiles)


def _field_of(name: Any, key: int) -> tuple[str | int | None, str | None]:
    """A row's field and category, found by its key, since either may hold an equals sign."""
    if key <= LAST_BUCKET_KEY:
        return None, None
    if key & IS_NUMBER:
        return name, None
    for sign in re.finditer("=", name):
        text = name[: sign.start()]
        for field in (text, int(text)) if WHOLE_NUMBER.fullmatch(text) else (text,):
            if not (number_key(field) ^ key) & FIELD_BITS:
                return field, name[sign.end() :]
    return None, None
