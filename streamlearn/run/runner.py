"""The loop that serves files and topics alike."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from streamlearn.checkpoint import file
from streamlearn.checkpoint.file import CheckpointFile
from streamlearn.checkpoint.run import Checkpoint, SavedOutput
from streamlearn.errors import StreamlearnError
from streamlearn.fields.decoder import Chunk
from streamlearn.formats.chunks import FileChunk
from streamlearn.monitor.verdict import CONVERGED
from streamlearn.run.options import Conduct, Recipe
from streamlearn.run.session import Session
from streamlearn.stream import Json, Progress, Sink, Source, Status

log = logging.getLogger(__name__)

PULSE_SECONDS = 0.25
LIVE_REPORT_SECONDS = 5.0
SAVING_SHARE = 0.2
"""A large model is saved less often, so that saving takes this share of the time at most."""
_BASELINES = {
    "majority_accuracy": "always answering the most common label",
    "no_change_accuracy": "repeating the last label",
}


def open_session(
    recipe: Recipe,
    conduct: Conduct,
    sinks: Sequence[Sink],
    store: CheckpointFile | None,
    init_from: Path | None,
    fresh: bool,
    fits: Callable[[Json], bool] = lambda _: True,
) -> tuple[Session, Checkpoint | None]:
    """The session to go on with, and the checkpoint that it resumes, if any.

    `fits` tells whether the input can be resumed at a position.
    """
    if store and not fresh and (saved := store.load()):
        if saved.before_unfinished and saved.position and not fits(saved.position):
            saved = saved.before_unfinished
        made = Recipe.restored(saved.options)
        if init_from:
            recipe = recipe.continuing(made, store.path)
        if (conflicts := recipe.conflicts(made)) and _is_blank(saved):
            log.info("%s had learned nothing, so these options start it over.", store.path)
            return open_session(recipe, conduct, sinks, None, init_from, fresh)
        if conflicts:
            raise StreamlearnError(
                f"{store.path} was made {conflicts}. Give the same options; or carry its model on "
                "with --init-from and a new --checkpoint; or start over with --fresh."
            )
        if saved.position is None:
            raise StreamlearnError(
                f"{store.path} holds a group's model and no position. Carry it on with "
                "--init-from and a new --checkpoint."
            )
        return Session(recipe, conduct, sinks, saved), saved
    if init_from:
        saved = file.read(init_from)
        recipe = recipe.continuing(Recipe.restored(saved.options), init_from)
        return Session(recipe, conduct, sinks, saved, model_only=True), None
    return Session(recipe, conduct, sinks), None


def _is_blank(saved: Checkpoint) -> bool:
    """As after a mistyped --label: no model, nothing waiting, nothing that could be lost."""
    return bool(saved.learner and not saved.learner.labels and not saved.options.late_labels)


class Pulse:
    """Tells the sinks how the run is going, a few times a second."""

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self.saved_at: float | None = None
        self.began = time.monotonic()
        self._sinks = sinks  # not a copy: the caller may add to them before the run
        self._last, self._rows, self._rate = self.began - PULSE_SECONDS, 0, 0.0

    def beat(self, rows: int, report: Callable[[], Json], progress: Callable[[], Progress]) -> None:
        now = time.monotonic()
        if now - self._last >= PULSE_SECONDS and any(map(_listens, self._sinks)):
            rate = (rows - self._rows) / (now - self._last)
            self._rate = (self._rate + rate) / 2 if self._rate >= 1 else rate
            self._last, self._rows = now, rows
            status = Status(report(), progress(), self._rate, self.saved_at, progress)
            for sink in self._sinks:
                sink.pulse(status)


def _listens(sink: Sink) -> bool:
    return type(sink).pulse is not Sink.pulse


def summary(report: Json, seconds: float, notes: Sequence[str] = ()) -> Json:
    note = " ".join(filter(None, [*notes, _note(report)])) or None
    return {"event": "summary"} | report | {"note": note, "seconds": round(seconds, 3)}


def _note(report: Json) -> str | None:
    """Names the baselines that do as well as the model."""
    ours = report["rolling_accuracy"]
    # A converged model has put the window's mistakes behind it.
    if ours is None or report["state"] == CONVERGED:
        return None
    unbeaten = [
        f"{rule} ({report[field]:.1%})"
        for field, rule in _BASELINES.items()
        if report[field] is not None and report[field] >= ours
    ]
    if not unbeaten:
        return None
    return (
        f"At {ours:.1%} in the window, the model does no better than {' or '.join(unbeaten)}: "
        "look for better features, or shuffle the data if it is sorted."
    )


class Runner:
    """Feeds a session from a source until the input ends or `stopping()` is true."""

    def __init__(
        self,
        session: Session,
        store: CheckpointFile | None,
        stopping: Callable[[], bool],
        resumed: Checkpoint | None = None,
    ) -> None:
        self._before_unfinished = resumed.before_unfinished if resumed else None
        self._session, self._store, self._stopping = session, store, stopping
        self._pulse = Pulse(session.sinks)
        self._saved: tuple[int, Json] | None = None
        self._save_due = self._report_due = time.monotonic()

    def run(self, source: Source[Chunk], again: Callable[[], Source[Chunk]] | None = None) -> None:
        """`again` opens the input afresh for each further pass. Sources are closed here."""
        session = self._session
        if self._store:
            self._save_due += self._store.interval
        self._report_due += LIVE_REPORT_SECONDS
        while True:
            with closing(source):
                ended = self._drain(source)
                if ended:
                    self._check_learned()
                if not (ended and again and self._another_pass()):
                    self.save(source)
                    break
            session.repeat_input(source.position()["records"])
            source = again()
        if not ended and self._store:
            log.info("Stopped and saved. The same command goes on from here.")
        elif (
            not ended
            and session.conduct.learning
            and any(s.wants_predictions for s in session.sinks)
        ):
            log.warning("Stopped early, so the predictions end at record %s.", f"{session.rows:,}")
        if session.conduct.learning:
            event = summary(
                session.report(), time.monotonic() - self._pulse.began, session.decoder.notes()
            )
            session.emit(event)
            self._flush()

    def save(self, source: Source[Chunk]) -> None:
        """Outputs first, then the checkpoint, then the source's own note of its position.

        A crash between any two repeats some work, and loses none.
        """
        outputs = self._flush()
        if self._store:
            self._saved = self._session.rows, source.position()
            saved = self._checkpoint(source.position(), outputs)
            saved.before_unfinished = self._before_unfinished
            file.write(self._store.path, saved)
            source.saved()
            self._pulse.saved_at = time.time()

    def _checkpoint(self, position: Json, outputs: dict[str, SavedOutput]) -> Checkpoint:
        return replace(self._session.saved(), position=position, outputs=outputs)

    def _flush(self) -> dict[str, SavedOutput]:
        outputs: dict[str, SavedOutput] = {}
        for sink in self._session.sinks:
            outputs |= sink.flush()
        return outputs

    def _drain(self, source: Source[Chunk]) -> bool:
        """Whether the input ended."""
        session = self._session
        while not self._stopping():
            self._pulse.beat(session.rows, session.report, source.progress)
            position, chunks = source.position(), source.read()
            if chunks is None:
                return True
            if self._store and chunks and source.position() != position:
                self._before_unfinished = None
                if isinstance(chunks[0], FileChunk) and chunks[0].unfinished:
                    self._before_unfinished = deepcopy(self._checkpoint(position, self._flush()))
            session.take(*chunks)
            now = time.monotonic()
            if self._store and now >= self._save_due:
                if (session.rows, source.position()) != self._saved:
                    self.save(source)
                self._pulse.saved_at = time.time()
                self._save_due = now + max(
                    self._store.interval, (time.monotonic() - now) / SAVING_SHARE
                )
            if session.conduct.live and now >= self._report_due:
                session.emit_report(only_news=True)
                self._report_due = now + LIVE_REPORT_SECONDS
        return False

    def _check_learned(self) -> None:
        session = self._session
        if not session.watch.passes:
            for notice in session.decoder.finish():
                log.info("%s", notice)
        if session.conduct.learning and (not session.records or session.featureless):
            if not session.records and session.report().get("late_labels", {}).get("waiting"):
                return
            self._flush()  # the dead letters may say why
            raise StreamlearnError(f"Nothing was learned: {session.why_nothing()}.")
        if not session.conduct.learning and session.rejects.count and not session.rows:
            raise StreamlearnError(f"Nothing was predicted: {session.why_nothing()}.")

    def _another_pass(self) -> bool:
        session, conduct = self._session, self._session.conduct
        if conduct.epochs is None:
            return False
        settled = session.end_pass()
        return session.watch.passes < conduct.epochs and (conduct.keep_going or not settled)
