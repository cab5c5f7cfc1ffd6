"""The view of a run in progress, on a terminal."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from streamlearn.display.listings import wanted
from streamlearn.display.measures import Measure, compared, grouped_fields, leading_field
from streamlearn.display.summary import print_summary
from streamlearn.display.terminal import (
    SEPARATOR,
    finding,
    fitted,
    heading,
    one_line,
    plain_console,
)
from streamlearn.display.wording import counted, counts, duration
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
        look_up: Callable[[list[Position]], list[Json]] | None = None,
    ) -> None:
        self._weights = weights
        self._look_up = look_up
        self._console = plain_console()
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),  # a log that goes to a file stays there
        )
        self._history: deque[Json] = deque(maxlen=SPARKLINE_LENGTH)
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
                self._history.append(event | {"labels": {}})  # which may be a thousand
                self._epoch = event.get("epoch", self._epoch)
            case "state" | "drift":
                self._findings_since_redraw += 1
                if self._findings_since_redraw <= FINDINGS_PER_REDRAW:
                    self._print_finding(event)
                else:
                    self._last_held_back = event
            case "summary":
                self.close()
                positions = wanted(event)
                records = self._look_up(positions) if self._look_up and positions else []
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
            self._figures(report),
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

    def _figures(self, report: Json) -> Table:
        """Each figure with its recent past, and compared models under the leading one."""
        room = self._console.width - _NAME_WIDTH - _FIGURE_WIDTH - 6
        shown = [*self._history, report][-min(room, SPARKLINE_LENGTH - 2) :] if room > 0 else []
        fields = [field for group in grouped_fields(report) for field in group]
        leading = Measure(leading_field(report))
        measures = [leading, *compared(report, leading.field), *map(Measure, fields[1:])]
        pasts = {measure: [measure.value(past) for past in shown] for measure in measures}
        table = Table.grid(
            Column(max_width=_NAME_WIDTH),
            Column(width=_FIGURE_WIDTH, justify="right", no_wrap=True),
            Column(no_wrap=True),
            padding=(0, 2),
        )
        for measure, past in pasts.items():
            text, line = ("bold", "cyan") if measure == leading else ("", "bright_black")
            table.add_row(
                one_line(measure.label(report), text),
                Text(measure.text(report), text),
                Text(_sparkline(past, *_scale(measure, pasts)), line),
            )
        return table


def _scale(measure: Measure, pasts: dict[Measure, list[float | None]]) -> tuple[float, float]:
    """The lowest and highest bar. All accuracies share one scale, so that their heights compare."""
    known = [
        value
        for other, past in pasts.items()
        if other.field == measure.field or (other.is_accuracy and measure.is_accuracy)
        for value in past
        if value is not None
    ]
    if measure.is_accuracy or measure.field == "roc_auc":
        return min([0.9, *known]), 1
    return 0, max(known, default=0) or 1


def _sparkline(values: Sequence[float | None], low: float, high: float) -> str:
    steps = (len(_BLOCKS) - 1) / (high - low)
    return "".join(
        " " if value is None else _BLOCKS[round((value - low) * steps)] for value in values
    )
