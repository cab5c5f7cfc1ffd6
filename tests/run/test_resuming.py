"""A file's run, cut at many points, is the same as one run; and what cannot resume is refused."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from streamlearn.checkpoint import encoding, file
from streamlearn.cli.process import Job
from streamlearn.formats import files
from tests.cli_support import (
    learned,
    lines_of,
    noisy_records,
    refused,
    run,
    without,
    write_lines,
)

REPLAY = "replay data.jsonl --checkpoint m"


def with_faults(records):
    return [b"{bad" if n % 53 == 7 else record for n, record in enumerate(records)]


def changing():
    records = noisy_records(2200)
    for record in records[1200:]:
        record["label"] = {"yes": "no", "no": "yes"}[record["label"]]
    records[1500]["label"] = "maybe"
    return records


def named():
    return [r | {"name": f"n{n}", "note": f"Lot {n % 7}"} for n, r in enumerate(noisy_records(240))]


def delayed():
    records, messages = named(), []
    for n, record in enumerate(records):
        messages.append(without(record, "label") | {"at": n})
        if n % 4:
            other = records[(n - n * n % 31 + 3) % len(records)]
            messages.append({"name": other["name"], "label": other["label"].upper(), "at": n})
    return messages


LATE = "--late-labels --id name --time at --late-age 20 --late-max 15 --expired-label no"
CASES = {
    "drift and a third label": (changing, "", 170),
    "a left-out id and words": (named, "--text note", 11),
    "epochs": (lambda: named()[:60], "--epochs 4 --keep-going", 10),
    "textbook": (named, "--textbook --id name --window 30", 37),
    "hidden units": (named, "--hidden 8", 37),
    "hashing": (named, "--keep name --max-features 16", 37),
    "late labels": (delayed, f"{LATE} --text note", 17),
    "late labels in too little room": (
        delayed,
        "--late-labels --id name --time at --late-max 9",
        17,
    ),
    "own model": (named, "--model own_models:bayes --drop town --drop note --id name", 37),
}


def stop_after_one_chunk(monkeypatch):
    """As a signal would, but at a moment that does not depend on timing."""
    chunks, read = [], files.FileSource.read

    def noting(source):
        result = read(source)
        chunks.extend(result or ())
        return result

    monkeypatch.setattr(files.FileSource, "read", noting)
    monkeypatch.setattr(Job, "stopping", lambda _: bool(chunks))


@pytest.mark.parametrize(("records", "options", "rows"), CASES.values(), ids=CASES)
def test_many_short_runs_equal_one(monkeypatch, records, options, rows):
    write_lines("data.jsonl", with_faults(records()))

    def replay(name):
        outputs = f"--checkpoint {name} --predictions {name}.p --rejects {name}.r"
        return run("replay data.jsonl --every 25", options, outputs)

    whole, events, stops = replay("whole"), [], 0
    monkeypatch.setattr(files, "_SMALL_ROWS", rows)
    while True:
        with monkeypatch.context() as patch:
            stop_after_one_chunk(patch)
            part = replay("parts")
        events += part.lines[:-1]
        if "Stopped" not in part.err:
            break
        stops += 1
        for name in ("parts.p", "parts.r"):  # what a crash leaves behind the checkpoint
            with Path(name).open("a") as file:
                file.write('{"position":')
    assert stops > 5
    assert events == whole.lines[:-1]
    assert without(part.summary, "seconds") == without(whole.summary, "seconds")
    assert lines_of("parts.p") == lines_of("whole.p")
    assert lines_of("parts.r") == lines_of("whole.r")
    if "--model" not in options:  # equal objects may pickle differently
        assert learned("parts") == learned("whole")


@pytest.fixture
def trained():
    write_lines("data.jsonl", noisy_records(100))
    run(REPLAY, "--predictions p")
    return Path("m").read_bytes()


def append(records):
    with Path("data.jsonl").open("ab") as file:
        file.write(Path(write_lines("more.jsonl", records)).read_bytes())


def test_a_finished_run_does_nothing_more_until_its_file_grows(trained):
    assert run(REPLAY, "--predictions p").summary["records"] == 100
    assert Path("m").read_bytes() == trained
    append(noisy_records(20, seed=1))
    assert run(REPLAY, "--predictions p").summary["records"] == len(lines_of("p")) == 120


def test_more_epochs_can_follow_and_later_bad_records_are_still_named():
    write_lines("data.jsonl", with_faults(noisy_records(50)))
    passes = "--keep-going --epochs"
    run(REPLAY, passes, 2)
    assert [event["epoch"] for event in run(REPLAY, passes, 4).events("epoch")] == [3, 4]
    run("replay data.jsonl --checkpoint whole", passes, 4)
    assert learned("m") == learned("whole")
    append([b"{worse"])
    assert run(REPLAY).summary["rejected"] == 2


def test_records_added_after_the_last_pass_do_not_count_as_a_clean_one():
    write_lines("data.jsonl", noisy_records(300))
    assert run(REPLAY, "--epochs 9").summary["state"] == "cycling"
    append([{"a": 9, "b": 30, "label": "yes"}])
    outcome = run(REPLAY, "--epochs 9")
    assert outcome.summary["state"] == "cycling"
    assert [event["epoch_updates"] > 0 for event in outcome.events("epoch")] == [True]


def test_a_file_that_is_emptied_between_passes_is_an_error(monkeypatch):
    write_lines("data.jsonl", noisy_records(30))
    monkeypatch.setattr(files.FileSource, "close", lambda _: write_lines("data.jsonl", []))
    assert "has changed" in refused(REPLAY, "--epochs 3 --keep-going")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: b"", "not a streamlearn checkpoint"),
        (lambda data: data[:30], "damaged"),
        (lambda data: data[:-1], "checksum"),
        (lambda data: flipped(data, len(data) // 2), "checksum"),
        (lambda data: flipped(data, len(encoding.MAGIC)), "newer"),
    ],
)
def test_a_damaged_or_newer_checkpoint_is_refused_until_fresh(trained, spoil, complaint):
    Path("m").write_bytes(spoil(trained))
    error = refused(REPLAY)
    assert complaint in error and "--fresh" in error
    assert complaint in refused("predict m data.jsonl")
    assert Path("m").read_bytes() == spoil(trained)
    run(REPLAY, "--fresh --predictions p")
    assert Path("m").read_bytes() == trained


@pytest.mark.parametrize(
    "option",
    ["--textbook", "--hidden 4", "--window 10", "--label town", "--positive yes", "--drop a"],
)
def test_conflicting_options_are_named_and_nothing_is_touched(trained, option):
    error = refused(REPLAY, "--predictions p", option)
    assert option.split()[0] in error and "--fresh" in error
    assert Path("m").read_bytes() == trained and len(lines_of("p")) == 100


def test_a_changed_input_is_refused_and_init_from_carries_the_model(trained):
    write_lines("both.jsonl", noisy_records(100) + noisy_records(150, seed=1))
    run("replay both.jsonl --checkpoint both")
    write_lines("data.jsonl", noisy_records(150, seed=1))
    error = refused(REPLAY, "--predictions p")
    assert "not the input" in error and "--init-from" in error and len(lines_of("p")) == 100
    carry = "replay data.jsonl --init-from m --checkpoint next"
    assert "Starting from the model in m" in run(carry).err
    assert run("inspect next").lines[0]["weights"] == run("inspect both").lines[0]["weights"]
    Path("m").unlink()
    assert run(carry).summary["records"] == 150


def test_init_from_inherits_the_models_shape_and_refuses_another():
    write_lines("data.jsonl", noisy_records(50))
    run(REPLAY, "--hidden 4")
    for _ in range(2):
        run("replay data.jsonl --init-from m --checkpoint next")
    assert run("inspect next").lines[0]["options"]["hidden"] == 4
    assert "--hidden 4" in refused("replay data.jsonl --init-from m --hidden 5")


def test_a_second_user_of_a_checkpoint_is_refused(trained):
    Path("link").symlink_to("m")
    with closing(file.CheckpointFile(Path("m"), 1)):
        assert "Another process" in refused(REPLAY, "--fresh")
        assert "Another process" in refused("replay data.jsonl --checkpoint link")
        assert run("inspect m").lines[0]["records"] == 100
    run(REPLAY)


def test_a_pipe_is_neither_resumed_nor_a_checkpoint(trained):
    assert "pipe" in refused("replay - --checkpoint m")
    os.mkfifo("fifo")
    assert "must name a file" in refused("replay data.jsonl --checkpoint fifo --fresh")


def test_an_output_file_may_be_moved_or_rotated(trained):
    append(noisy_records(10))
    shutil.move("p", "moved")
    run(REPLAY, "--predictions moved")
    append(noisy_records(5))
    assert "is new" in run(REPLAY, "--predictions p").err
    assert [line["position"]["record"] for line in lines_of("moved") + lines_of("p")] == [
        *range(1, 116)
    ]


def test_resuming_never_overwrites_a_file_that_the_checkpoint_does_not_know(trained):
    written = Path("p").read_text()
    for text in (written[:-5], written.replace("yes", "yet") + "more"):
        Path("p").write_text(text)
        assert "new path" in refused(REPLAY, "--predictions p")
        assert "new path" in refused(REPLAY, "--rejects p")
        assert Path("p").read_text() == text


def test_a_checkpoint_is_private_unless_its_permissions_were_changed(trained):
    assert Path("m").stat().st_mode & 0o777 == 0o600
    Path("m").chmod(0o640)
    run(REPLAY)
    assert Path("m").stat().st_mode & 0o777 == 0o640


def test_each_pass_over_a_small_file_is_saved(monkeypatch):
    passes, body_of = set(), file.body_of

    def note(state, *room):
        passes.add(state.progress.watch.passes)
        return body_of(state, *room)

    monkeypatch.setattr(file, "body_of", note)
    monkeypatch.setattr("streamlearn.run.loop.SAVING_SHARE", float("inf"))
    write_lines("data.jsonl", noisy_records(50))
    run(REPLAY, "--epochs 3 --keep-going --checkpoint-seconds 0")
    assert passes == {0, 1, 2, 3}


def test_a_checkpoint_that_learned_nothing_does_not_bind_the_options(monkeypatch):
    write_lines("data.jsonl", noisy_records(50))
    with monkeypatch.context() as patch:
        patch.setattr(Job, "stopping", lambda _: True)
        run(REPLAY, "--label typo")
    assert run(REPLAY).summary["records"] == 50
    assert "--label" in refused(REPLAY, "--label typo")


@pytest.mark.parametrize("cut_back", [1, 2, 3, 9, 14])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_half_written_last_line_counts_as_it_ends_up(kind, cut_back):
    rows = [
        {"a": n % 7 - 3.25, "b": n % 5, "label": ("ham", "spam")[n % 7 > 3]} for n in range(300)
    ]
    table = pl.DataFrame(rows)
    data = (table.write_csv() if kind == "csv" else table.write_ndjson()).encode()
    cut = data.index(b"\n", len(data) // 2) + 1 - cut_back
    outputs = "--predictions {0}.p --rejects {0}.r --checkpoint {0}"
    for end in cut, cut, len(data):
        Path("data").write_bytes(data[:end])
        run("replay data", outputs.format("grown"))
    run("replay data", outputs.format("whole"))
    assert learned("grown") == learned("whole")
    assert (lines_of("grown.p"), lines_of("grown.r")) == (lines_of("whole.p"), [])


def test_a_finished_file_with_no_last_line_end_is_saved_whole():
    Path("data").write_text("a,label\n1,yes\n-1,no\n2,yes")
    for _ in range(2):
        assert run("replay data --checkpoint m").summary["records"] == 3
        assert run("inspect m").lines[0]["records"] == 3
