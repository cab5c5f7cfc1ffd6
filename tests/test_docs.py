"""The docs say what the product does: their examples run, and their generated pages are current."""

import doctest
import itertools
import json
import re
import runpy
import shlex
from pathlib import Path

import numba
import pytest
from click.testing import CliRunner

from scripts.refresh_docs import PAGES
from streamlearn import Monitor, Perceptron, jit
from streamlearn.cli import main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def run(command):
    result = CliRunner().invoke(main, shlex.split(command)[1:])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert PAGES[name]() + "\n" == (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_library_examples_run():
    failed, tried = doctest.testfile(str(ROOT / "docs/library.md"), False, encoding="utf-8")
    assert (failed, tried > 0) == (0, True)


def test_the_readmes_river_example_runs(capsys):
    (code,) = blocks("python")
    exec(code, {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]


def test_the_readmes_output_is_the_demos():
    title, *verdict = blocks("text")[0].splitlines()
    output = run("streamlearn demo")
    summaries = re.findall(r'^{"event":"summary".*', output, re.MULTILINE)
    assert title in output
    assert json.loads(summaries[1])["message"] == " ".join(verdict)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_the_compile_notice_says_whether_the_result_is_kept(tmp_path, monkeypatch, caplog):
    def notice(scope):
        monkeypatch.setattr(jit, "_compilations", itertools.count())  # as in a new process
        caplog.clear()
        assert jit.compiled(scope["kernel"])(1) == 2
        return caplog.text

    monkeypatch.setattr(jit.log, "handlers", [caplog.handler])
    caplog.set_level("INFO", jit.log.name)
    source, path = "def kernel(x: int) -> int:\n    return x + 1\n", tmp_path / "kernels.py"
    path.write_text(source)
    assert "when it is first needed, and kept" in notice(runpy.run_path(path, run_name=__name__))
    assert notice(runpy.run_path(path, run_name=__name__)) == ""
    exec(source, without_a_file := {})  # which numba has nowhere to cache
    assert "set NUMBA_CACHE_DIR" in notice(without_a_file)


def test_the_readmes_file_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{months},{'Yes' if months < 12 else 'No'}\n" for months in range(24))
    Path("customers.csv").write_text("tenure,Churn\n" + rows * 20)
    Path("new-customers.csv").write_text("tenure\n1\n23\n")
    replay, predict, _ = blocks("sh")[1].splitlines()
    run(replay)
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    assert re.findall(r'"prediction":"(\w+)"', run(predict)) == ["Yes", "No"]


@pytest.mark.parametrize("name", main.commands)
def test_each_helps_example_is_a_valid_call(name):
    command = main.commands[name]
    examples = re.findall(rf"^ +streamlearn {name}(.*)$", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


def test_every_report_field_is_documented():
    page = (ROOT / "docs/events.md").read_text(encoding="utf-8")
    assert [field for field in Monitor(Perceptron()).report() if f"`{field}`" not in page] == []


def test_the_readme_leads_to_every_page():
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in README] == []


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
