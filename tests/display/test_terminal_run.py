"""What a user sees of a whole run, on a real terminal."""

import os
import random
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from streamlearn.records.options import Reading
from streamlearn.run.witness import look_up

pty = pytest.importorskip("pty")


def seen(*arguments):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streamlearn", *map(str, arguments)]
    variables = os.environ | {"TERM": "dumb", "COLUMNS": "80"}
    output = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=variables) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux tells that the other end has closed
            while piece := os.read(ours, 65536):
                output += piece
    os.close(ours)
    assert process.returncode == 0, output
    return output.decode()


def test_a_flipped_label_is_shown_with_its_row(tmp_path):
    rng = random.Random(0)
    sizes = [rng.choice((-1, 1)) * rng.randint(10, 99) for _ in range(3000)]
    flipped = range(1000, 3000, 25)
    labels = ["yes" if (size > 0) != (n in flipped) else "no" for n, size in enumerate(sizes, 1)]
    rows = "".join(f"{size},{label}\n" for size, label in zip(sizes, labels, strict=True))
    (path := tmp_path / "flips.csv").write_text("size,label\n" + rows)
    suspects = seen("replay", path).partition("Suspects")[2]
    shown = [
        (int(n), label, int(size))
        for n, label, size in re.findall(r"(\d+) +(yes|no) +(\S+)", suspects)
    ]
    assert len(shown) == 10
    assert all((labels[n - 1], sizes[n - 1]) == (label, size) for n, label, size in shown)
    assert sum(n in flipped for n, _, _ in shown) >= 8


def test_a_record_that_is_asked_for_twice_is_found_once(tmp_path):
    (path := tmp_path / "few.csv").write_text("x,label\n1,a\n2,\n3,b\n")
    positions = [{"record": number} for number in (3, 1, 3, 2, 99)]
    found = look_up(str(path), "utf-8", Reading(), positions)
    assert [(row["position"]["record"], row["label"]) for row in found] == [(1, "a"), (3, "b")]
