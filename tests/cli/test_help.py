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


def test_the_version_and_a_wrong_command():
    assert "version" in run("--version").out
    assert "No such command" in run("learn", status=2).err


def test_help_loads_no_heavy_library():
    heavy = "{'numpy', 'numba', 'polars', 'kafka', 'river'} & set(sys.modules)"
    script = f"import sys, streamlearn.cli; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
