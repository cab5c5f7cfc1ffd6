"""Signals, pipes and full disks, which only a real process meets."""

import os
import pty
import resource
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from streamlearn.cli import process
from tests.cli_support import (
    encoded,
    learned,
    lines_of,
    noisy_records,
    run,
    saved_report,
    write_lines,
)


def test_a_quiet_pipe_is_answered_at_once_and_an_interrupt_saves(start):
    replay = start("replay - --predictions p --checkpoint m", stdin=subprocess.PIPE)
    replay.stdin.write(b"\n".join([*encoded(noisy_records(3)), b""]))
    replay.stdin.flush()
    replay.until(lambda _: Path("p").exists() and Path("p").read_text().count("\n") == 3)
    assert replay.stop(signal.SIGINT).summary["records"] == saved_report("m")["records"] == 3


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_a_busy_replay_goes_on_where_it_was_stopped(start, how, status):
    write_lines("data.jsonl", noisy_records(20_000))
    replay = "replay data.jsonl --checkpoint m --predictions p --checkpoint-seconds 0"
    busy = start(replay, "--every 1")
    busy.until(lambda _: saved_report("m")["records"])
    outcome = busy.stop(how, status)
    assert 0 < saved_report("m")["records"] < 20_000
    if how == signal.SIGTERM:
        assert outcome.summary["records"] == saved_report("m")["records"]
    run(replay)
    run("replay data.jsonl --checkpoint whole --predictions whole.p")
    assert learned("m") == learned("whole") and lines_of("p") == lines_of("whole.p")


def test_a_reader_that_leaves_stops_the_run_quietly(start):
    write_lines("data.jsonl", noisy_records(20_000))
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    replay = start("replay data.jsonl --every 1 --checkpoint m", **both)
    replay.stdout.readline()
    replay.stdout.close()
    replay.finish()
    assert 0 < saved_report("m")["records"] < 20_000


def test_a_stop_is_not_held_up_for_ever_by_a_pipe_that_nobody_reads(start):
    write_lines("data.jsonl", noisy_records(1000))
    Path("sitecustomize.py").write_text(f"import {process.__name__} as p; p.STOP_SECONDS = 0.2")
    impatient = os.environ | {"PYTHONPATH": str(Path.cwd())}
    replay = start("replay data.jsonl --every 1", stdout=subprocess.PIPE, env=impatient)
    replay.stdout.readline()
    assert "Could not stop" in replay.stop(status=1).err


def test_a_stopped_predict_does_not_pass_for_complete(start):
    run("replay", write_lines("data.jsonl", noisy_records(5)), "--checkpoint m")
    predict = start("predict m -", stdin=subprocess.PIPE)
    predict.stdin.write(Path("data.jsonl").read_bytes())
    predict.stdin.flush()
    predict.until(lambda outcome: len(outcome.lines) == 5)
    assert "predictions are missing" in predict.stop(status=1).err


def test_a_full_disk_leaves_the_last_checkpoint_whole(start):
    replay = "replay data.jsonl --checkpoint m"
    write_lines("data.jsonl", noisy_records(100))
    run(replay)
    saved = Path("m").read_bytes()
    write_lines("data.jsonl", noisy_records(200))
    limit = (len(saved) // 2,) * 2
    full = start(replay, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert "Cannot save the checkpoint" in full.finish(status=1).err
    assert Path("m").read_bytes() == saved and not list(Path().glob(".m.*"))
    assert run(replay).summary["records"] == 200


def test_a_terminal_gets_a_summary_with_the_witnesses_in_place_of_events(start):
    Path("xor.csv").write_text("upstairs,downstairs,label\n0,0,off\n0,1,on\n1,0,on\n1,1,off\n")
    screen, terminal = pty.openpty()
    replay = start("replay xor.csv --epochs 20", stdout=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
        while more := reader.read(4096):
            shown += more
    replay.finish()
    assert b"records/s" in shown
    assert b"cycling" in shown.lower() and b"upstairs" in shown and b'"event"' not in shown
