"""A learner and a user's table: checked as a whole, so that a bad one changes nothing."""

import copy
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from streamlearn.errors import BadRecord, quoted
from streamlearn.learner.batches import BatchSteps
from streamlearn.learner.learner import MAX_WEIGHTS, Learner
from streamlearn.records.frames import Frame, labelled


def predicting_table(learner: Learner, frame: Frame, label_columns: int = 0) -> BatchSteps:
    """The caller holds the learner's lock."""
    _check_columns(learner, frame)
    return BatchSteps(learner, frame.features, label_columns=label_columns)


@contextmanager
def learning_table(learner: Learner, frame: Frame, y: Any, w: Any) -> Iterator[BatchSteps]:
    with learner.lock:
        codes, labels, weights = labelled(len(frame.features), y, w, learner.labels)
        _check_columns(learner, frame)
        count, features = len({*learner.labels.places, *labels}), frame.features
        most_rows = len(learner.names) + len(features.column_keys) + len(features.keys)
        may_refuse = count > len(learner.labels.places) and most_rows * count > MAX_WEIGHTS // 2
        before = copy.deepcopy(learner.saved()) if may_refuse else None
        with BatchSteps(learner, features, codes, labels, weights) as steps:
            yield steps
        if before and steps.refused:
            learner.load(before)
            raise next(iter(steps.refused.values()))
        if frame.is_array and len(codes):
            learner.array_width = len(frame.columns)


def _check_columns(learner: Learner, frame: Frame) -> None:
    """An array's columns are known only by their places, so other places mean other fields."""
    names, width = learner.names, learner.array_width
    features = (names[row] for row in range(1 + learner.model.state.hidden, len(names)))
    if not frame.is_array:
        numbered = any(isinstance(column, int) for column in frame.columns)
        if (
            not numbered
            and (width or len(names) > 1 + learner.model.state.hidden)
            and all(map(_is_numbered, features))
        ):
            raise BadRecord(
                "the model has learned from an array, whose columns have no names; give an array "
                "with the same columns, or learn from a frame"
            )
        return
    if width is None and (first := next(features, None)) is not None:
        numbers = [_column(name) for name in (first, *features) if _is_numbered(name)]
        if not numbers:
            raise BadRecord(
                f"X is an array, but the model knows its features by names such as "
                f"{quoted(first)}; give a frame with those columns"
            )
        width = 1 + max(map(int, numbers))
        width = width if len(set(numbers)) == width else max(width, len(frame.columns))
    if width is not None and width != len(frame.columns):
        raise BadRecord(
            f"X has {len(frame.columns)} columns, but the model has learned from {width}; give the "
            "same columns in the same order, with NaN for unknown values"
        )


def _column(name: Hashable) -> str:
    return str(name).partition("=")[0].partition(".")[0]


def _is_numbered(name: Hashable) -> bool:
    return _column(name).isdecimal() and _column(name) != name
