"""Joins the parts of a run as the options say."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

from streamlearn import paths
from streamlearn.checkpoint.file import CheckpointFile, draft_of, lock_of
from streamlearn.checkpoint.history import History
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.cli.options import Options, settings
from streamlearn.cli.process import Job
from streamlearn.errors import WrongCall
from streamlearn.records.batch import Position
from streamlearn.records.options import Reading
from streamlearn.run import models
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.outputs import PredictionsFile, RejectsFile, StandardOutput
from streamlearn.run.runner import Runner, open_session
from streamlearn.stream import Json, Sink

log = logging.getLogger(__name__)

LookUp = Callable[[list[Position]], list[Json]]


def model_options_of(options: Options) -> ModelOptions:
    model_options = settings(ModelOptions, options, reading=settings(Reading, options))
    model_options.check_late_options()
    return model_options


def screen(job: Job, title: str, weights: Callable[[], Json], look_up: LookUp | None) -> Sink:
    """The live view on a terminal; otherwise JSON events."""
    if not sys.stdout.isatty():
        return StandardOutput(job.stop)
    from streamlearn.display.live import LiveView

    return job.own(LiveView(title, weights, look_up))


def output_files(job: Job, options: Options, resumed: Checkpoint | None = None) -> list[Sink]:
    kinds = (PredictionsFile, RejectsFile)
    return [
        job.own(kind(options[kind.option], resumed)) for kind in kinds if options.get(kind.option)
    ]


def check_paths(options: Options, *inputs: str | Path) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    read = [paths.STANDARD_INPUT if path == "-" else Path(path) for path in inputs]
    # A checkpoint may carry on its own model.
    if (seed := options.get("init_from")) and not _same(seed, options.get("checkpoint")):
        read.append(seed)
    written: dict[str, Path] = {}
    for name in ("checkpoint", "save", "predictions", "rejects", "plot"):
        if (path := options.get(name)) == Path("-"):
            raise WrongCall(f"--{name} cannot be standard output. Give it a file's path.")
        if path and not (name in ("predictions", "rejects") and paths.standard_stream(path)):
            written[f"--{name}"] = path
        if path and name in ("checkpoint", "save"):
            written |= {f"--{name}'s draft": draft_of(path), f"--{name}'s lock": lock_of(path)}
    paths.check_apart(read, written)


def _same(path: Path, other: Path | None) -> bool:
    return other is not None and paths.identity(path) == paths.identity(other)


class Run:
    """A session, resumed if there is a checkpoint, and the sinks that the caller adds to."""

    def __init__(
        self,
        job: Job,
        options: Options,
        run_options: RunOptions,
        fits: Callable[[Json], bool] = lambda _: True,
    ) -> None:
        self.sinks: list[Sink] = []
        self.store, self._init_from = None, options.get("init_from")
        model_options = model_options_of(options)
        if path := options.get("checkpoint"):
            history = History(path, options["history"] or 0, options["history_seconds"])
            self.store = job.own(CheckpointFile(path, options["checkpoint_seconds"], history))
        elif options.get("history"):
            raise WrongCall("--history has no effect without --checkpoint.")
        self.session, self.resumed = open_session(
            model_options,
            run_options,
            self.sinks,
            self.store,
            self._init_from,
            options["fresh"],
            fits,
        )
        if self.store and model_options.model:  # fail now, if it cannot be saved
            models.saved(model_options, self.session.monitor.model)
        replaces = self.store is not None and self.store.path.exists()
        self.starts_over = not self.resumed and bool(
            options["fresh"] or self._init_from or replaces
        )
        """Whether it is known, and meant, that an earlier run's position is given up."""
        self.position = self.resumed.position if self.resumed else None
        self.runner = Runner(self.session, self.store, job.stopping, self.resumed)

    def weights(self) -> Json:
        return models.weights(self.session.monitor.model)

    def announce(self) -> None:
        if self._init_from and not self.resumed:
            log.info("Starting from the model in %s.", self._init_from)
        if self.store and self.resumed:
            log.info(
                "Resuming from %s after %s records.", self.store.path, f"{self.session.records:,}"
            )
        elif self.store:
            log.info("Saving checkpoints to %s.", self.store.path)
