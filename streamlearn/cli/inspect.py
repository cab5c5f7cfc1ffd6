"""`streamlearn inspect`."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import FILE, option
from streamlearn.cli.process import Job, command
from streamlearn.errors import WrongCall
from streamlearn.run.options import ModelOptions

log = logging.getLogger(__name__)


@click.command(cls=Sectioned, first=["group", "bootstrap-server", "save"])
@click.argument("path", metavar="[CHECKPOINT]", type=FILE, required=False)
@option("--group", "NAME", "Show this group's mixed model, in place of a checkpoint.")
@option("--save", "PATH", "Also save the group's model, for predict or --init-from.", type=FILE)
@shared.connecting(required=False)
@command
def inspect(job: Job, path: Path | None, group: str | None, **options: Any) -> None:
    """Show a saved model and its verdict: as one JSON object, when piped.

    \b
    Example:
      streamlearn inspect churn.ckpt
      streamlearn inspect --group churn --bootstrap-server localhost:9092 --save churn.ckpt
    """
    from msgspec import to_builtins

    from streamlearn.checkpoint import file
    from streamlearn.checkpoint.history import history_of
    from streamlearn.run import models
    from streamlearn.run.outputs import StandardOutput

    source = click.get_current_context().get_parameter_source
    typed = [n for n in ("group", "save") if source(n) is click.core.ParameterSource.COMMANDLINE]
    if path and typed:  # a worker's environment names its group, which is no reason to refuse
        raise WrongCall(f"--{typed[0]} is for a group's model, and cannot go with a checkpoint.")
    if path:
        title, saved = path.name, file.read(path)
    elif group is not None and options["bootstrap_server"]:
        from streamlearn.group.inspection import read_group

        target = options["save"] and _claim(job, options)
        title, saved = f"group {group}", read_group(shared.connection(options), group, job.stopping)
        if target:
            file.write(target, saved)
    else:
        raise WrongCall("Give a checkpoint, or --group with --bootstrap-server.")
    model_options, report = ModelOptions.restored(saved.options), to_builtins(saved.report)
    # The user's own model is a pickle, which inspecting must not load.
    weights = models.weights(None if model_options.model else models.build(model_options, saved))
    history = [
        {"path": str(it.path), "time": it.time.isoformat(), "records": it.records}
        for it in (history_of(path) if path else ())
    ]
    if sys.stdout.isatty():
        from streamlearn.display.summary import print_summary

        print_summary(title, report, weights["votes"])
        for it in history:
            log.info("Earlier: %s, after %s records.", it["path"], f"{it['records']:,}")
    else:
        about = {"options": to_builtins(saved.options), "position": saved.position}
        StandardOutput(job.stop).event(report | weights | about | {"history": history})


def _claim(job: Job, options: shared.Options) -> Path:
    """The path for --save, locked. It may replace only a model that --save wrote."""
    from streamlearn.checkpoint.file import CheckpointFile
    from streamlearn.cli.wiring import check_paths
    from streamlearn.persistence.files import is_resumable

    check_paths(options)
    path = job.own(CheckpointFile(options["save"], 0)).path
    if is_resumable(path):
        raise WrongCall(
            f"--save {path} would overwrite the checkpoint of another run. Give it another "
            "path, or delete the file."
        )
    return path
