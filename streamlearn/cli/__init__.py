"""The command line. Commands import what they run only when they run, so `--help` is quick."""

import click

from streamlearn.cli.consume import consume
from streamlearn.cli.demo import demo
from streamlearn.cli.inspect import inspect
from streamlearn.cli.predict import predict
from streamlearn.cli.publish import publish
from streamlearn.cli.replay import replay


@click.group(
    commands=[demo, replay, publish, consume, predict, inspect],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="streamlearn")
def main() -> None:
    """A mistake-driven perceptron for streams, which proves when no line can separate them.

    Each option can also come from the environment: --label from STREAMLEARN_LABEL, and so on.

    \b
    Example:
      streamlearn demo
    """
