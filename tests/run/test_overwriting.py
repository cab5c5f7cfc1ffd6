"""No input, no other output and no file that is not ours is ever overwritten."""

import os
from pathlib import Path

import pytest

from tests.cli_support import lines_of, noisy_records, refused, run, write_lines


@pytest.fixture(autouse=True)
def files(own_folder):
    write_lines("data", noisy_records(50))
    run("replay data --checkpoint m --predictions p")
    for name in ("table.csv", "chart.png", "theirs.lock"):
        Path(name).write_text("a,label\n1,0\n")
    Path("places").write_text('{"position":{"x":1},"speed":2}\n')
    os.link("data", "twin")
    os.link("p", "p2")
    Path("link").symlink_to("data")
    Path("dangling").symlink_to("new")


def contents():
    return {p.name: p.read_bytes() for p in Path().iterdir() if p.is_file() and p.stat().st_size}


@pytest.mark.parametrize(
    ("call", "status", "complaint"),
    [
        ("replay data --predictions twin", 2, "an input"),
        ("replay link --rejects twin", 2, "an input"),
        ("replay data --checkpoint twin --fresh", 2, "an input"),
        ("replay data --predictions p --rejects p2", 2, "--predictions"),
        ("replay data --predictions new --rejects dangling", 2, "--predictions"),
        ("replay data --init-from m --predictions m", 2, "an input"),
        ("predict m p --predictions p2", 2, "an input"),
        ("replay theirs.lock --checkpoint theirs", 2, "an input"),
        ("replay data --checkpoint new --predictions new.lock", 2, "lock"),
        ("replay data --checkpoint new --predictions .new.saving", 2, "draft"),
        ("replay data --checkpoint theirs", 1, "not streamlearn's"),
        ("replay data --checkpoint table.csv --fresh", 1, "not a streamlearn checkpoint"),
        ("replay data --predictions table.csv", 2, "something other"),
        ("replay data --predictions places", 2, "something other"),
        ("replay data --checkpoint m --fresh --rejects table.csv", 2, "something other"),
        ("replay data --rejects p", 2, "something other"),
        ("predict m data --predictions table.csv", 2, "something other"),
        ("replay data --plot chart.png", 2, "overwrite"),
    ],
)
def test_it_is_refused_and_nothing_changes(call, status, complaint):
    before = contents()
    assert complaint in refused(call, status=status)
    assert contents() == before


@pytest.mark.parametrize(("path", "status"), [("table.csv", 1), ("m", 2)])
def test_inspect_saves_over_no_other_file(dead_address, path, status):
    before = contents()
    call = f"inspect --group g --bootstrap-server {dead_address} --save {path}"
    assert "delete the file" in refused(call, status=status)
    assert contents() == before


def test_an_output_that_was_empty_and_now_is_anothers_is_kept():
    run("replay data --checkpoint n --rejects r")
    Path("r").write_text("notes\n")
    assert "something other" in refused("replay data --checkpoint n --rejects r", status=2)
    assert Path("r").read_text() == "notes\n"


def test_files_named_like_a_checkpoints_draft_are_unharmed():
    Path("data").rename("n.tmp")
    run("replay n.tmp --checkpoint n")
    run("replay n.tmp --checkpoint o --predictions o.tmp")
    assert len(lines_of("n.tmp")) == len(lines_of("o.tmp")) == 50


@pytest.mark.parametrize("picture", ["run.png", "run.SVG"])
def test_our_own_outputs_are_replaced(picture):
    write_lines("data", [*noisy_records(20), b"{bad"])
    for _ in range(2):
        run("replay data --checkpoint m --fresh --id a --predictions p --rejects r --plot", picture)
    assert (len(lines_of("p")), len(lines_of("r"))) == (20, 1)


def test_standard_output_and_error_are_only_added_to(start):
    write_lines("data", [*noisy_records(300), b"{bad"])
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log, Path("out").open("w") as out:
        call = "replay data --rejects /dev/stderr --predictions /dev/stdout"
        start(call, stdout=out, stderr=log).finish()
    logged = Path("log").read_text()
    assert logged.startswith("earlier\n") and '"raw":"{bad"' in logged
    assert sum("prediction" in line for line in lines_of("out")) == 300
    assert lines_of("out")[-1]["event"] == "summary"


def test_standard_output_is_neither_an_input_nor_a_checkpoint(start):
    before = contents()
    with Path("data").open("a") as data, Path("m").open("a") as model:
        assert "leads to an input" in start("replay data", stdout=data).finish(2).err
        assert "standard output" in start("replay data --checkpoint m", stdout=model).finish(2).err
    assert before.items() <= contents().items()
