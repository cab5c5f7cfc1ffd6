import io
import re
import sys
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

from streamlearn.display import live
from streamlearn.display.live import LiveView
from streamlearn.stream import Progress, Status

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
VOTES = {"votes": {"yes": {"tenure": 2.0}, "no": {"tenure": -2.0}}}


class Terminal(io.StringIO):
    """Obeys the few controls that redrawing in place needs."""

    def isatty(self):
        return True

    def screen(self):
        lines, row = [""], 0
        for piece in re.split(r"(\x1b\[[0-9;?]*[A-Za-z]|\n|\r)", self.getvalue()):
            if piece == "\n":
                row += 1
                lines += [""] * (row + 1 - len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                lines[row] = ""
            elif not piece.startswith(("\x1b", "\r")):
                lines[row] += piece
        return "\n".join(line.rstrip() for line in lines).strip()


@pytest.fixture
def show(monkeypatch, report):
    """Opens a view on a terminal, with a clock that moves only when a status says so."""
    views = []
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(live, "time", clock)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def open_view(columns=80, stderr=None, title="churn.csv", look_up=None):
        terminal = Terminal()
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setattr(sys, "stdout", terminal)
        monkeypatch.setattr(sys, "stderr", stderr or terminal)
        view = LiveView(title, lambda: VOTES, look_up)
        views.append(view)

        def send(after=1.0, fields=None, **progress):
            clock.now += after
            view.status(Status(report(**fields or {}), Progress(**progress), 12345.6, None))

        return view, terminal, send

    yield open_view
    for view in views:
        view.close()


def drift(records):
    return {"event": "drift", "records": records, "message": "The error rate rose."}


def test_shows_accuracy_beside_baselines_with_the_verdict(show, report, compared):
    view, terminal, send = show()
    view.event(report(rolling_accuracy=0.52, log_loss=0.7, **compared("logistic")))
    view.event(report(rolling_accuracy=1.0, **compared("logistic")))
    send(fields=compared("logistic"))
    screen = terminal.screen()
    assert re.search(r"rolling accuracy +93.4% +▁█▇\n", screen)
    assert re.search(r"majority baseline +61.0% +▂▂▂\n", screen)
    assert re.search(r"vs logistic +90.0%", screen)
    assert re.search(r"log loss +0.183 +█▃▃\n", screen)
    assert re.search(r"line +56.1%.*\ncurves \(serving\) +93.1%", screen)
    assert re.search(r"learning +Mistakes are still falling.", screen)


def test_a_rare_label_leads_with_the_ranking(show, rare, compared):
    _, terminal, send = show()
    send(fields=rare | compared("logistic"))
    assert re.search(
        r"updates\n\nROC AUC +0.740.*\nvs logistic +0.620.*\naverage precision +0.011",
        terminal.screen(),
    )


def test_time_left_counts_from_where_a_resumed_run_began(show):
    _, terminal, send = show()
    send(done=0.5)
    send(after=10, done=0.6)
    assert "60% · 12,346 records/s · 40 s left" in terminal.screen()
    assert terminal.screen().count("records/s") == 1


@pytest.mark.parametrize(
    ("progress", "words"),
    [
        ({"lag": 4200}, "lag 4,200"),
        ({"lag": 0}, "caught up"),
        ({"reachable": False}, "unreachable"),
    ],
)
def test_a_topic_shows_its_lag_or_its_outage(show, progress, words):
    _, terminal, send = show()
    send(**progress)
    assert words in terminal.screen()


def test_close_leaves_only_findings_and_messages(show):
    view, terminal, send = show()
    send()
    view.event(drift(1500))
    sys.stderr.write("record 7: [bold]bad\n")
    send()
    view.close()
    assert terminal.screen().splitlines() == [
        "churn.csv",
        "drift      At record 1,500: The error rate rose.",
        "record 7: [bold]bad",
    ]
    assert terminal.getvalue().rfind(SHOW_CURSOR) > terminal.getvalue().rfind(HIDE_CURSOR)
    assert sys.stderr is terminal


def test_messages_sent_to_a_file_stay_there(show):
    log = io.StringIO()
    _, terminal, send = show(stderr=log)
    send()
    sys.stderr.write("a warning\n")
    assert log.getvalue() == "a warning\n"
    assert "a warning" not in terminal.getvalue()


def test_a_flood_of_events_is_cut_short_but_keeps_the_last(show, report):
    view, terminal, send = show()
    for records in range(1, 1001):
        view.event(report())
        view.event(drift(records))
        send(after=0)
    view.close()
    assert terminal.screen().splitlines()[-2:] == [
        "… 992 more changes …",
        "drift      At record 1,000: The error rate rose.",
    ]
    assert len(terminal.getvalue()) < 20_000


@pytest.mark.parametrize("columns", [20, 40, 80, 200])
def test_fits_the_terminal(show, report, compared, columns):
    view, terminal, send = show(columns, title="長い名前" * 30)
    for _ in range(100):
        view.event(report(**compared("model" * 20)))
    for done in (0.1, 0.2):
        send(done=done, fields={"message": "Word " * 40, **compared("model" * 20)})
    assert max(map(cell_len, terminal.screen().splitlines())) <= min(columns, 80) - 2


def test_no_color_means_no_colour(show, report, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    view, terminal, send = show()
    view.event(drift(1))
    send(done=0.5)
    view.event(report("summary"))
    assert set(re.findall(r"\x1b\[([0-9;]*)m", terminal.getvalue())) <= {"0", "1", "2", "1;4"}


def test_draws_before_any_figure_is_defined(show, empty_report):
    _, terminal, send = show()
    send(fields=empty_report, done=0.0)
    assert re.search(r"rolling accuracy +-\n", terminal.screen())


def test_the_summary_replaces_the_view_and_looks_up_the_witness(show, report):
    def look_up(witness):
        return [{"position": where, "label": "yes", "record": {"x": 1.5}} for where in witness]

    view, terminal, send = show(look_up=look_up)
    send(done=0.5)
    view.event(report("summary", state="cycling", witness=[{"record": 3}, {"record": 9}]))
    screen = terminal.screen()
    assert "records/s" not in screen and screen.count("churn.csv") == 1
    assert re.search(r"tenure +yes +2.00", screen)
    assert re.search(r"9 +yes +1.5", screen)
