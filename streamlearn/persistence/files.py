"""Writing a model to a checkpoint's path, and finding a perceptron in a checkpoint."""

import os
from contextlib import closing
from pathlib import Path

from streamlearn.checkpoint import file
from streamlearn.checkpoint.encoding import Unreadable
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError

AnyPath = str | os.PathLike[str]


class Pickled(StreamlearnError):
    """The checkpoint holds the user's own model."""


def learner_of(saved: Checkpoint, name: object) -> SavedLearner:
    if saved.learner is None:
        raise Pickled(
            f"{name} holds your own --model {saved.options.model} as a pickle, and opening that "
            "would run code. Use it with `streamlearn predict --model`."
        )
    return saved.learner


def check_can_answer(saved: Checkpoint, name: object) -> None:
    """Raise if predictions from this checkpoint would mean nothing."""
    progress = saved.progress
    labels = saved.learner.labels if saved.learner else progress and progress.watch.labels
    if not (labels or saved.report.records):
        raise StreamlearnError(f"{name} was saved before anything was learned. Train it first.")
    if progress and progress.late_labels and not progress.late_labels.answering:
        raise StreamlearnError(
            f"{name} has not yet learned its --expired-label, so it would give every record "
            "another. Train it until records have expired."
        )


def is_resumable(path: Path) -> bool:
    """Whether the file is the checkpoint of a run, with its place in its input."""
    try:
        return path.exists() and file.read(path).position is not None
    except Unreadable:
        return False


def write(path: AnyPath, saved: Checkpoint) -> None:
    """It may replace only a model: no other file, and no checkpoint that a run resumes from."""
    if not Path(path).resolve().parent.is_dir() or Path(path).is_dir():
        raise StreamlearnError(f"{path} must name a file in a folder that exists.")
    with closing(file.CheckpointFile(Path(path), 0)) as claimed:
        if is_resumable(claimed.path):
            raise StreamlearnError(
                f"{path} is the checkpoint of a run, whose place in its input would be lost. "
                "Save to another path and give that to --init-from, or delete the file."
            )
        file.write(claimed.path, saved)
