"""A checkpoint that a release wrote opens whole in every later one.

`three-labels.ckpt` is never rewritten. It is the outcome of `REPLAY` on the first 600 of `RECORDS`.
"""

import shutil
from pathlib import Path

import pytest

from tests.cli_support import run, write_lines

FIXTURE = Path(__file__).with_name("three-labels.ckpt")
REPLAY = "replay data.jsonl --text note --window 200 --checkpoint m"
RECORDS = [
    {
        "name": f"n{n}",
        "size": n * 37 % 101 / 4,
        "town": "xyz"[n % 3],
        "note": f"Lot {n % 7} of grain",
        "label": ("small", "middling", "large")[n * 37 % 101 // 34 if n % 23 else 0],
    }
    for n in range(1000)
]


def test_format_1_is_inspected_and_predicts():
    shown = run("inspect", [str(FIXTURE)]).lines[0]
    assert (shown["records"], shown["state"]) == (600, "cycling")
    assert shown["weights"]["large"].keys() >= {"size", "town=x", "note=grain"}
    write_lines("new.jsonl", [RECORDS[0] | {"size": size} for size in (0, 25)])
    predictions = run("predict", [str(FIXTURE)], "new.jsonl").lines
    assert [line["prediction"] for line in predictions] == ["small", "large"]


def test_format_1_resumes_as_if_it_had_never_stopped():
    write_lines("data.jsonl", RECORDS)
    shutil.copy(FIXTURE, "m")
    resumed = run(REPLAY, "--line")
    assert "after 600 records" in resumed.err
    weights = run("inspect m").lines[0]["weights"]
    whole = run(REPLAY, "--fresh --line").summary
    for field in ("records", "updates", "accuracy", "rolling_accuracy", "labels", "state"):
        assert resumed.summary[field] == whole[field]
    assert weights["large"] == pytest.approx(run("inspect m").lines[0]["weights"]["large"])


def test_format_1_gets_curves_that_start_blank_beside_the_same_line():
    write_lines("data.jsonl", RECORDS)
    lines = []
    for option in ("--line", ""):
        shutil.copy(FIXTURE, "m")
        summary = run(REPLAY, option).summary
        lines.append(run("inspect m").lines[0]["weights"])
    assert lines[0] == lines[1]
    assert summary["curves_accuracy"] > 0.5
