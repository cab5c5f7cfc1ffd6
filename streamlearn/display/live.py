"""The view of a run in progress, on a terminal."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from streamlearn.display.summary import print_summary
from streamlearn.display.terminal import (
    SEPARATOR,
    finding,
    fitted,
    heading,
    one_line,
    plain_console,
)
from streamlearn.display.wording import ROLLING, accuracies, counted, counts, duration, percent
from streamlearn.records.batch import Position
from streamlearn.stream import Json, Sink, Status

REDRAW_SECONDS = 0.2
FINDINGS_PER_REDRAW = 6
SPARKLINE_LENGTH = 48
_BLOCKS = "▁▂▃▄▅▆▇█"
_NAME_WIDTH = 22
_FIGURE_WIDTH = 6


class LiveView(Sink):
    """A title, and a few lines redrawn in place until the summary replaces them.

    Verdicts, drifts and messages stay between the two. The view is up from its construction to
    the summary or `close`, and all drawing is on the caller's thread.
    """

    def __init__(
        self,
        title: str,
        weights: Callable[[], Json],
        contradictions: Callable[[list[Position]], list[Json]] | None = None,
    ) -> None:
        self._weights = weights
        self._contradictions = contradictions
        self._console = plain_console()
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),  # a log that goes to a file stays there
        )
        self._history: deque[dict[str, float | None]] = deque(maxlen=SPARKLINE_LENGTH)
        self._epoch: int | None = None
        self._drawn_at = -math.inf
        self._first_progress: tuple[float, float] | None = None
        self._findings_since_redraw = 0
        self._last_held_back: Json = {}
        self._console.print(fitted(heading(title), self._console))
        self._live.start()

    def event(self, event: Json) -> None:
        match event["event"]:
            case "report" | "epoch":
                self._history.append(accuracies(event))
                self._epoch = event.get("epoch", self._epoch)
            case "state" | "drift":
                self._findings_since_redraw += 1
                if self._findings_since_redraw <= FINDINGS_PER_REDRAW:
                    self._print_finding(event)
                else:
                    self._last_held_back = event
            case "summary":
                self.close()
                witness = event.get("witness")
                records = self._contradictions(witness) if self._contradictions and witness else []
                print_summary("", event, self._weights()["votes"], records)

    def status(self, status: Status) -> None:
        now = time.monotonic()
        if now - self._drawn_at < REDRAW_SECONDS:
            return
        self._drawn_at = now
        self._print_held_back()
        self._live.update(fitted(self._view(status, now), self._console), refresh=True)

    def close(self) -> None:
        self._live.stop()
        self._print_held_back()

    def _print_finding(self, event: Json) -> None:
        sentence = f"At record {event['records']:,}: {event['message']}"
        self._console.print(fitted(finding(event.get("state", "drift"), sentence), self._console))

    def _print_held_back(self) -> None:
        """Of a flood of findings, prints how many were left out, and the last."""
        held_back = self._findings_since_redraw - FINDINGS_PER_REDRAW
        self._findings_since_redraw = 0
        if held_back > 1:
            self._console.print(one_line(f"… {counted(held_back - 1, 'more change')} …", "dim"))
        if held_back > 0:
            self._print_finding(self._last_held_back)

    def _view(self, status: Status, now: float) -> Group:
        report = status.report
        passes = [] if self._epoch is None else [f"pass {self._epoch + 1:,}"]
        return Group(
            "",
            self._progress(status, now),
            Text(SEPARATOR.join(counts(report) + passes), "dim"),
            "",
            self._accuracies(accuracies(report)),
            "",
            finding(report["state"], report["message"]),
        )

    def _progress(self, status: Status, now: float) -> RenderableType:
        progress = status.progress
        if not progress.reachable:
            return one_line("The broker is unreachable; waiting for it.", "bold yellow")
        parts = [f"{status.rate:,.0f} records/s"]
        if progress.lag is not None:
            parts.append(f"lag {progress.lag:,}" if progress.lag else "caught up")
        if progress.done is None:
            return one_line(SEPARATOR.join(parts))
        if (left := self._seconds_left(progress.done, now)) is not None:
            parts.append(f"{duration(left)} left")
        text = SEPARATOR.join([f"{int(progress.done * 100):3}%", *parts])
        bar_width = max(4, min(32, self._console.width - 48))
        row = Table.grid(Column(width=bar_width), Column(), padding=(0, 1))
        row.add_row(ProgressBar(1, progress.done, complete_style="cyan"), one_line(text))
        return row

    def _seconds_left(self, done: float, now: float) -> float | None:
        """Measured from the first share seen, as a resumed run does not begin at zero."""
        if self._first_progress is None or done < self._first_progress[1]:
            self._first_progress = now, done
        began, done_then = self._first_progress
        return (now - began) * (1 - done) / (done - done_then) if done > done_then else None

    def _accuracies(self, latest: dict[str, float | None]) -> Table:
        """Each figure with its recent past, all on one scale so that their heights compare."""
        room = self._console.width - _NAME_WIDTH - _FIGURE_WIDTH - 6
        shown = [*self._history, latest][-min(room, SPARKLINE_LENGTH - 2) :] if room > 0 else []
        known = [share for figures in shown for share in figures.values() if share is not None]
        floor = min([0.9, *known])
        table = Table.grid(
            Column(max_width=_NAME_WIDTH),
            Column(width=_FIGURE_WIDTH, justify="right", no_wrap=True),
            Column(no_wrap=True),
            padding=(0, 2),
        )
        for name, share in latest.items():
            text, line = ("bold", "cyan") if name == ROLLING else ("", "bright_black")
            past = _sparkline((figures.get(name) for figures in shown), floor)
            table.add_row(one_line(name, text), Text(percent(share), text), Text(past, line))
        return table


def _sparkline(shares: Iterable[float | None], floor: float) -> str:
    steps = (len(_BLOCKS) - 1) / (1 - floor)
    return "".join(
        " " if share is None else _BLOCKS[round((share - floor) * steps)] for share in shares
    )
