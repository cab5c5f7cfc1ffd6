"""One session's run over a file or a topic, with its checkpoint."""

import dataclasses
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
from streamlearn.records.options import IN_PYTHON, Reading
from streamlearn.run.loop import SAVING_SHARE, Loop
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Json, Progress, Sink, Source

log = logging.getLogger(__name__)

UNNOTICED_SECONDS = 0.05
PAUSE_SHARE = 0.004
"""Copying a large model pauses a live run. What such pauses last beyond `UNNOTICED_SECONDS` takes
this share of the time at most, which keeps them out of the 99th percentile."""
BYTES_A_SECOND = 4_000_000
"""For its pause, a save is put off by a second at most for each so many bytes."""


def open_session(
    model_options: ModelOptions,
    run_options: RunOptions,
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
        made = ModelOptions.restored(saved.options)
        if saved.position is None:
            raise StreamlearnError(
                f"{store.path} holds a model from a group or from Python, and no position. Carry "
                "it on with --init-from and a new --checkpoint."
            )
        if init_from:
            model_options = model_options.continuing(made, store.path)
        if saved.learner and not saved.learner.curves:  # which can start at any time
            made = dataclasses.replace(made, line=model_options.line)
        if (conflicts := model_options.conflicts(made)) and _is_blank(saved):
            log.info("%s had learned nothing, so these options start it over.", store.path)
            return open_session(model_options, run_options, sinks, None, init_from, fresh)
        if conflicts:
            raise StreamlearnError(
                f"{store.path} was made {conflicts}. Give the same options; or carry its model on "
                "with --init-from and a new --checkpoint; or start over with --fresh."
            )
        return Session(model_options, run_options, sinks, saved), saved
    if init_from:
        saved = file.read(init_from)
        model_options = model_options.continuing(_as_seed(saved, model_options), init_from)
        return Session(model_options, run_options, sinks, saved, model_only=True), None
    return Session(model_options, run_options, sinks), None


def _as_seed(saved: Checkpoint, model_options: ModelOptions) -> ModelOptions:
    """A seed's options. One from Python had none about fields, and accepts those that fit it."""
    made, reading = ModelOptions.restored(saved.options), model_options.reading
    if made.reading.label != IN_PYTHON or not saved.learner:
        return made
    is_binary = saved.learner.labels in ([], [False, True])
    accepted = Reading(positive=reading.positive if is_binary else None, text=reading.text)
    return dataclasses.replace(made, reading=accepted)


def _is_blank(saved: Checkpoint) -> bool:
    """As after a mistyped --label: no model, nothing waiting, nothing that could be lost."""
    return bool(saved.learner and not saved.learner.labels and not saved.options.late_labels)


class Runner:
    """The `Work` of feeding a session from a source, until it ends or `stopping()` is true."""

    def __init__(
        self,
        session: Session,
        store: CheckpointFile | None,
        stopping: Callable[[], bool],
        resumed: Checkpoint | None = None,
    ) -> None:
        self._before_unfinished = resumed.before_unfinished if resumed else None
        self._session, self._store = session, store
        seconds = store.interval if store else None
        self._loop = Loop(session.sinks, stopping, seconds, session.run_options.live)
        self._next_copy = 0.0
        self._saved: tuple[int, Json] | None = None

    def run(self, source: Source[Chunk], again: Callable[[], Source[Chunk]] | None = None) -> None:
        """`again` opens the input afresh for each further pass. Sources are closed here."""
        session, learning = self._session, self._session.run_options.learning
        while True:
            with closing(source):
                self._source = source
                ended = self._loop.run(self)
                if ended:
                    self._check_learned()
                if not (ended and again and self._another_pass()):
                    self.save(source)
                    break
            session.repeat_input(source.position()["records"])
            source = again()
        if not ended and self._store:
            log.info("Stopped and saved. The same command goes on from here.")
        elif not ended and learning and any(sink.wants_predictions for sink in session.sinks):
            log.warning("Stopped early, so the predictions end at record %s.", f"{session.rows:,}")
        if learning:
            self._loop.emit_summary(session.report(), [session])

    def save(self, source: Source[Chunk], wait: bool = True) -> None:
        """Outputs first, then the checkpoint, then the source's own note of its position.

        A crash between any two repeats some work, and loses none. Without `wait`, the last two
        happen in another thread.
        """
        outputs = self._loop.flush()
        if not self._store:
            return
        position = source.position()
        now, began, cpu = time.time(), time.monotonic(), time.thread_time()

        def then() -> None:
            source.saved(position)
            self._loop.saved_at = now
            self._next_copy = max(
                self._next_copy, began + (time.monotonic() - began) / SAVING_SHARE
            )

        self._saved = self._session.rows, position
        saved = self._checkpoint(position, outputs)
        saved.before_unfinished = self._before_unfinished
        self._store.save(saved, then, wait)
        pause, path = time.thread_time() - cpu - UNNOTICED_SECONDS, self._store.path
        # A small model can be slow once, while its code is loaded.
        longest = path.stat().st_size / BYTES_A_SECOND if path.exists() else 0
        self._next_copy = max(self._next_copy, began + min(pause / PAUSE_SHARE, longest))

    def _checkpoint(self, position: Json, outputs: dict[str, SavedOutput]) -> Checkpoint:
        return replace(self._session.saved(), position=position, outputs=outputs)

    @property
    def rows(self) -> int:
        return self._session.rows

    def step(self) -> bool:
        source = self._source
        position, chunks = source.position(), source.read()
        if chunks is None:
            return False
        if self._store and chunks and source.position() != position:
            self._before_unfinished = None
            if isinstance(chunks[0], FileChunk) and chunks[0].unfinished:
                self._before_unfinished = deepcopy(self._checkpoint(position, self._loop.flush()))
        self._session.take(*chunks)
        return True

    def save_changes(self) -> bool:
        """A live run goes on predicting while its checkpoint is written."""
        live = self._session.run_options.live
        if self._store and self._store.busy():
            return False
        if (self.rows, self._source.position()) == self._saved:
            return True
        if not live or time.monotonic() >= self._next_copy:
            self.save(self._source, wait=not live)
        return not live

    def emit_news(self) -> None:
        self._session.emit_report(only_news=True)

    def report(self) -> Json:
        return self._session.report()

    def progress(self) -> Progress:
        return self._source.progress()

    def _check_learned(self) -> None:
        session = self._session
        if not session.watch.passes:
            session.mention_fields()
        waiting = not session.records and session.report().get("late_labels", {}).get("waiting")
        if session.run_options.learning and not waiting:
            self._loop.check_learned([session], session.records)
        if not session.run_options.learning and session.rejects.count and not session.rows:
            raise StreamlearnError(f"Nothing was predicted: {session.why_nothing()}.")

    def _another_pass(self) -> bool:
        session, run_options = self._session, self._session.run_options
        if run_options.epochs is None:
            return False
        settled = session.end_pass()
        return session.watch.passes < run_options.epochs and (run_options.keep_going or not settled)
