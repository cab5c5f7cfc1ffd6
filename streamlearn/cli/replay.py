"""`streamlearn replay`."""

from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.field_options import fields
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import COUNT, FILE, option, settings
from streamlearn.cli.process import Job, command
from streamlearn.cli.rollback_options import history
from streamlearn.errors import WrongCall
from streamlearn.run.options import RunOptions, one_by_one


@click.command(cls=Sectioned, first=["label", "id", "checkpoint", "predictions", "plot"])
@click.argument("file")
@fields
@shared.learning
@history
@option("--time", "NAME", "The field with each record's time, for --late-age.")
@shared.encoding
@option("--epochs", "N", "Make up to N passes, until one ends converged or cycling.", type=COUNT)
@option("--keep-going", None, "Make all N passes, whatever the verdict.")
@option("--plot", "PATH", "Draw the run as a .png or .svg.", type=FILE)
@command
def replay(job: Job, file: str, **options: Any) -> None:
    """Learn from a file, or from standard input with -.

    FILE is CSV, TSV, JSON Lines or Parquet, and may be gzipped.

    \b
    Example:
      streamlearn replay customers.csv --label Churn --checkpoint churn.ckpt
    """
    from streamlearn.cli import wiring
    from streamlearn.formats.files import FileSource, InputChanged
    from streamlearn.run.witness import look_up

    wiring.check_paths(options, file)
    regular = file != "-" and not (Path(file).is_fifo() or Path(file).is_char_device())
    passes = options["epochs"] or 1
    if passes > 1 and not regular:
        raise WrongCall(
            "--epochs reads the input again, which a pipe cannot do. Save it to a file."
        )
    if passes > 1 and options["late_labels"]:
        raise WrongCall("--late-labels follows one stream in time, so it cannot have --epochs.")
    if options["keep_going"] and not options["epochs"]:
        raise WrongCall("--keep-going has no effect without --epochs.")
    if options["late_age"] is not None and not options["time"]:
        raise WrongCall("--late-age needs --time FIELD, since a file has no times of its own.")
    run_options = settings(RunOptions, options, live=not regular)

    def fits(position: dict[str, Any]) -> bool:
        with suppress(InputChanged):
            FileSource(file, encoding=options["encoding"], resume=position).close()
            return True
        return False

    run = wiring.Run(job, options, run_options, fits)
    model_options = run.session.model_options
    title = "standard input" if file == "-" else Path(file).name
    if options["plot"]:
        from streamlearn.display.plot import Plot

        run.sinks.append(job.own(Plot(options["plot"], title)))
    open_file = partial(
        FileSource,
        file,
        encoding=options["encoding"],
        small_chunks=one_by_one(model_options, run_options),
        reading=model_options.reading,
    )
    with closing(open_file(resume=run.position)) as source:
        run.sinks += wiring.output_files(job, options, run.resumed)
        records = (
            partial(look_up, file, options["encoding"], model_options.reading) if regular else None
        )
        run.sinks.append(wiring.screen(job, title, run.weights, records))
        run.announce()
        run.runner.run(source, again=open_file)
