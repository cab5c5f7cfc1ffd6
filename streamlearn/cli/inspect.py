"""`streamlearn inspect`."""

import sys
from pathlib import Path

import click

from streamlearn.cli.options import FILE
from streamlearn.cli.process import Job, command
from streamlearn.run.options import Recipe


@click.command()
@click.argument("path", metavar="CHECKPOINT", type=FILE)
@command
def inspect(job: Job, path: Path) -> None:
    """Show a saved model and its verdict: as one JSON object, when piped.

    \b
    Example:
      streamlearn inspect churn.ckpt
    """
    from streamlearn.run import checkpoint, models
    from streamlearn.run.outputs import StandardOutput

    saved = checkpoint.read(path)
    recipe = Recipe.from_json(saved["recipe"])
    # The user's own model is a pickle, which inspecting must not load.
    weights = models.weights(None if recipe.model else models.build(recipe, saved["model"]))
    if sys.stdout.isatty():
        from streamlearn.display.summary import print_summary

        print_summary(path.name, saved["report"], weights["votes"])
    else:
        about = {"options": saved["recipe"], "position": saved["position"]}
        StandardOutput(job.stop).event(saved["report"] | weights | about)
