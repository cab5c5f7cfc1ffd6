"""Joins the parts of a run as the options say."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from streamlearn.cli.options import Options, settings
from streamlearn.cli.process import Job
from streamlearn.errors import WrongCall
from streamlearn.records.batch import Position
from streamlearn.records.options import Reading
from streamlearn.run import models
from streamlearn.run.checkpoint import CheckpointFile
from streamlearn.run.options import Conduct, Recipe
from streamlearn.run.outputs import PredictionsFile, RejectsFile, StandardOutput
from streamlearn.run.runner import Runner, open_session
from streamlearn.stream import Json, Sink

log = logging.getLogger(__name__)

LookUp = Callable[[list[Position]], list[Json]]


def recipe_of(options: Options) -> Recipe:
    return settings(Recipe, options, reading=settings(Reading, options))


def screen(job: Job, title: str, weights: Callable[[], Json], look_up: LookUp | None) -> Sink:
    """The live view on a terminal; otherwise JSON events."""
    if not sys.stdout.isatty():
        return StandardOutput(job.stop)
    from streamlearn.display.live import LiveView

    return job.own(LiveView(title, weights, look_up))


def output_files(job: Job, options: Options, resumed: Json) -> list[Sink]:
    kinds = (PredictionsFile, RejectsFile)
    return [
        job.own(kind(options[kind.option], resumed)) for kind in kinds if options.get(kind.option)
    ]


def check_paths(options: Options, *inputs: str | Path) -> None:
    """Refuse to write over an input, or to write two things to one file."""
    # Standard input may be redirected from a file, to which this name then leads.
    taken = {os.path.realpath("/dev/stdin" if p == "-" else p): "an input" for p in inputs}
    for name in ("checkpoint", "init_from", "predictions", "rejects", "plot"):
        if (path := options.get(name)) and not path.is_char_device():
            with suppress(FileNotFoundError):
                path.stat()  # names a loop of links, which `resolve` would not
            flag = "--" + name.replace("_", "-")
            if path == Path("-"):
                raise WrongCall(f"{flag} cannot be standard output. Give it a file's path.")
            other = taken.setdefault(os.path.realpath(path), flag)
            if other != flag and name != "init_from":
                raise WrongCall(f"{flag} {path} would overwrite {other}. Give it another path.")


class Run:
    """A session, resumed if there is a checkpoint, and the sinks that the caller adds to."""

    def __init__(self, job: Job, options: Options, conduct: Conduct) -> None:
        self.sinks: list[Sink] = []
        self.store, self._init_from = None, options.get("init_from")
        recipe = recipe_of(options)
        if options.get("checkpoint"):
            self.store = job.own(
                CheckpointFile(options["checkpoint"], options["checkpoint_seconds"])
            )
        self.session, self.resumed = open_session(
            recipe, conduct, self.sinks, self.store, self._init_from, options["fresh"]
        )
        if self.store and recipe.model:
            models.state(recipe, self.session.monitor.model)  # fail now, if it cannot be saved
        replaces = self.store is not None and self.store.path.exists()
        self.starts_over = not self.resumed and bool(
            options["fresh"] or self._init_from or replaces
        )
        """Whether it is known, and meant, that an earlier run's position is given up."""
        self.position: Json | None = self.resumed.get("position")
        self.runner = Runner(self.session, self.store, job.stopping)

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
