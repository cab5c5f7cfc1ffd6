"""Each guide runs as written, in one shell, and shows what it says."""

import contextlib
import csv
import doctest
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from scripts import guide_data
from tests.cli_support import own_folder, strict_json
from tests.kafka_support import unavailable, wait_until

__all__ = ["own_folder"]

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs" / "guides"


@contextlib.contextmanager
def shell():
    """Gives a function that runs commands in one shell, and returns their lines of JSON."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["sh", "-e"],
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "no_proxy": "127.0.0.1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:

        def run(commands):
            print(commands, "printf '\\nfinished\\n'", sep="\n", file=process.stdin, flush=True)
            lines = []
            while (line := process.stdout.readline()) != "finished\n":
                assert line, f"this failed: {commands}"
                lines.append(line)
            return [strict_json(line) for line in lines if line.startswith("{")]

        try:
            yield run
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def shows(shown, got):
    """A guide shows some of the fields, and rounds their fractions."""
    if isinstance(shown, dict):
        return all(field in got and shows(value, got[field]) for field, value in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(got) and all(map(shows, shown, got))
    return abs(shown - got) < 0.02 if isinstance(shown, float) else shown == got


def follow(text):
    """Runs each `sh` block, and holds its last lines to the `json` block after it. Returns them."""
    blocks, outputs = re.findall(r"```(sh|json)\n(.*?)```", text, re.DOTALL), []
    with shell() as run:
        for (kind, commands), (next_kind, lines) in zip(
            blocks, [*blocks[1:], ("", "")], strict=True
        ):
            if kind != "sh":
                continue
            shown = list(map(strict_json, lines.splitlines())) if next_kind == "json" else []
            if commands.startswith("curl"):  # people take longer than the server does
                asking = f"{commands.strip()} || true"
                with contextlib.suppress(AssertionError):
                    wait_until(lambda s=shown, a=asking: shows(s, run(a)), pause=0.2)
            outputs.append(run(commands)[-len(shown) :] if shown else run(commands))
            assert not shown or shows(shown, outputs[-1]), (commands, outputs[-1])
    return outputs


def test_a_rare_event_is_scored_served_and_rolled_back(broker):
    """But on the tests' broker, and on a free port."""
    if not shutil.which("curl"):
        unavailable("curl is not installed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    text = (GUIDES / "rare-event.md").read_text(encoding="utf-8")
    assert "$ python -m scripts.kafka_broker --port 9092\n127.0.0.1:9092\n" in text
    text = re.sub(r"(?<=[ :])8000\b", str(port), text).replace("127.0.0.1:9092", broker.address)
    (past,), (today,), *_, (mended,), _ = follow(text)
    assert past["serving"] == "curves"
    assert (mended["updates"], mended["log_loss"]) == (today["updates"], today["log_loss"])


def test_texts_are_routed_and_the_suspects_were_misfiled():
    (summary,), *_ = follow((GUIDES / "routing-texts.md").read_text(encoding="utf-8"))
    rows = list(csv.DictReader(Path("tickets.csv").read_text(encoding="utf-8").splitlines()))
    suspects = [rows[place["record"] - 1] for place in summary["suspects"]]
    assert len(suspects) == 20
    for row in suspects:
        assert not any(request in row["message"] for request in guide_data.REQUESTS[row["team"]])


def test_it_is_used_in_river():
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    page = str(GUIDES / "river.md")
    failed, tried = doctest.testfile(page, False, optionflags=flags, encoding="utf-8")
    assert (failed, tried > 0) == (0, True)
