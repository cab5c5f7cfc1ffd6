"""The one loop, for files, topics and groups: it steps, saves, reports and stops."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from streamlearn.checkpoint.run import SavedOutput
from streamlearn.display.note import baseline_note
from streamlearn.errors import StreamlearnError
from streamlearn.run.session import Session
from streamlearn.stream import Json, Progress, Sink, Status

STATUS_SECONDS = 0.25
LIVE_REPORT_SECONDS = 5.0
SAVING_SHARE = 0.2
"""A large model is saved less often, so that saving takes this share of the time at most."""


class Work(Protocol):
    """What the loop drives."""

    @property
    def rows(self) -> int:
        """The records that this process has taken."""

    def step(self) -> bool:
        """Read and learn a little. False once the input has ended."""

    def save_changes(self) -> bool:
        """Make all that was learned durable, now or soon. True if it now is."""

    def emit_news(self) -> None:
        """Emit a report, unless nothing has changed since the last."""

    def report(self) -> Json: ...

    def progress(self) -> Progress:
        """For any thread. It never blocks."""


class Loop:
    """Saves every `save_seconds`, if given. On a `live` input, reports are also due by the clock.

    The caller may add to `sinks` until the run begins.
    """

    def __init__(
        self,
        sinks: Sequence[Sink],
        stopping: Callable[[], bool],
        save_seconds: float | None,
        live: bool,
    ) -> None:
        self._sinks, self._stopping = sinks, stopping
        self._save_seconds, self._live = save_seconds, live
        self._began = now = time.monotonic()
        self._save_due, self._report_due = now + (save_seconds or 0), now + LIVE_REPORT_SECONDS
        self._status_at, self._rows, self._rate = now - STATUS_SECONDS, 0, 0.0
        self._save_times = deque([0.0], maxlen=3)
        self.saved_at: float | None = None

    def run(self, work: Work) -> bool:
        """True if the input has ended, and False if the run was stopped. The caller then saves."""
        while not self._stopping():
            self._send_status(work)
            if not work.step():
                return True
            now = time.monotonic()
            if self._save_seconds is not None and now >= self._save_due:
                if work.save_changes():
                    self.saved_at = time.time()
                self._save_times.append(time.monotonic() - now)
                # The least, since a save that has waited out an outage says nothing of its cost.
                self._save_due = now + max(self._save_seconds, min(self._save_times) / SAVING_SHARE)
            if self._live and now >= self._report_due:
                work.emit_news()
                self._report_due = now + LIVE_REPORT_SECONDS
        return False

    def emit(self, event: Json) -> None:
        for sink in self._sinks:
            sink.event(event)

    def flush(self) -> dict[str, SavedOutput]:
        """Make all output durable. Returns what a checkpoint keeps of it."""
        return {name: kept for sink in self._sinks for name, kept in sink.flush().items()}

    def check_learned(self, sessions: Sequence[Session], records: int) -> None:
        """Raise, with the cause, if there were no `records`, or none with a usable feature."""
        taught = [session for session in sessions if session.records]
        if not records or (taught and all(session.featureless for session in taught)):
            self.flush()  # the dead letters may say why
            fullest = max(taught or sessions, key=lambda s: s.rows + s.rejects.count, default=None)
            why = fullest.why_nothing() if fullest else "the group has met no labelled record"
            raise StreamlearnError(f"Nothing was learned: {why}.")

    def emit_summary(self, report: Json, sessions: Sequence[Session]) -> None:
        notes = dict.fromkeys(note for session in sessions for note in session.decoder.notes())
        note = " ".join(filter(None, [*notes, baseline_note(report)])) or None
        seconds = round(time.monotonic() - self._began, 3)
        self.emit({"event": "summary"} | report | {"note": note, "seconds": seconds})
        self.flush()

    def _send_status(self, work: Work) -> None:
        now = time.monotonic()
        wanted = any(type(sink).status is not Sink.status for sink in self._sinks)
        if wanted and now - self._status_at >= STATUS_SECONDS:
            rate = (work.rows - self._rows) / (now - self._status_at)
            self._rate = (self._rate + rate) / 2 if self._rate >= 1 else rate
            self._status_at, self._rows = now, work.rows
            status = Status(
                work.report(), work.progress(), self._rate, self.saved_at, work.progress
            )
            for sink in self._sinks:
                sink.status(status)
