"""The command line. Commands import what they run only when they run, so `--help` is quick."""

from collections import Counter
from typing import Any

import click

from streamlearn.cli.consume import consume
from streamlearn.cli.demo import demo
from streamlearn.cli.inspect import inspect
from streamlearn.cli.predict import predict
from streamlearn.cli.publish import publish
from streamlearn.cli.replay import replay
from streamlearn.cli.serve import serve
from streamlearn.display.wording import printable


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuses an option that is given twice, of which click would quietly take the last."""
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            trial = click.Context(command, ctx, name, resilient_parsing=True)
            _, _, given = command.make_parser(trial).parse_args(list(words))
            for option, times in Counter(given).items():
                if times > 1 and not option.multiple:
                    raise click.UsageError(
                        f"{option.opts[-1]} is given {times} times, and does not repeat. "
                        "Give it once.",
                        trial,
                    )
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it may quote a file's name
            raise click.UsageError(printable(error.format_message()), error.ctx) from None


@click.group(
    cls=_Commands,
    commands=[demo, replay, publish, consume, predict, serve, inspect],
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


for _command in main.commands.values():  # or click cuts each summary off at the line's end
    _command.short_help = (_command.help or "").partition("\n")[0]
