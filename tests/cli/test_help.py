import re
import subprocess
import sys

import click
import pytest

from streamlearn.cli import main
from tests.cli_support import run


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_an_example_and_each_option_a_variable(name):
    assert f"streamlearn {name}" in run(name, "--help").out.partition("Example")[2]
    for option in main.commands[name].params:
        if isinstance(option, click.Option):
            assert option.help
            assert option.envvar == "STREAMLEARN_" + option.opts[0][2:].replace("-", "_").upper()


def sections(name):
    """The flags under each heading of a command's help."""
    _, *parts = re.split(r"^(\w[\w ]*):\n", run(name, "--help").out, flags=re.MULTILINE)
    flags = [re.findall(r"^  (?:-h, )?(--[\w-]+)", text, re.MULTILINE) for text in parts[1::2]]
    return dict(zip(parts[::2], flags, strict=True))


@pytest.mark.parametrize("name", sorted(set(main.commands) - {"demo"}))
def test_help_lists_a_few_main_options_first_and_every_option_once(name):
    shown = sections(name)
    options = [it for it in main.commands[name].params if isinstance(it, click.Option)]
    listed = [flag for flags in shown.values() for flag in flags]
    assert sorted(listed) == sorted(["--help", *(option.opts[0] for option in options)])
    assert next(iter(shown)) == "Main options"
    assert 3 <= len(shown["Main options"]) <= 5
    assert {option.opts[0] for option in options if option.required} <= set(shown["Main options"])
    assert shown["Other options"] == ["--log-level", "--help"], "a new option needs a subject"


@pytest.mark.parametrize(
    "call",
    [
        "consume --topic a --topic b",
        "replay d --label=a --drop x --label b",
        "replay d --strict --strict",
        "predict m d --id a --id a",
        "publish d --rate 1 --rate 2",
        "inspect --group a --group b",
        "demo --log-level info --log-level error",
    ],
)
def test_an_option_that_does_not_repeat_is_refused_when_given_twice(call):
    assert "is given 2 times" in run(call, status=2).err


def test_a_value_or_a_variable_is_no_second_option():
    call = "replay absent --label --label --drop a --drop b"
    assert "Cannot read absent" in run(call, status=1, env={"STREAMLEARN_LABEL": "c"}).err


def test_the_version_and_a_wrong_command():
    assert "version" in run("--version").out
    assert "No such command" in run("learn", status=2).err


def test_help_loads_no_heavy_library():
    heavy = "{'numpy', 'numba', 'polars', 'kafka', 'river'} & set(sys.modules)"
    script = f"import sys, streamlearn.cli; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
