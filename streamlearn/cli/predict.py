"""`streamlearn predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.field_options import record_id
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import FILE
from streamlearn.cli.process import Job, command
from streamlearn.errors import StreamlearnError
from streamlearn.run.options import ModelOptions, RunOptions, one_by_one


@click.command(cls=Sectioned, first=["id", "predictions", "threshold", "top", "explain"])
@click.argument("path", metavar="CHECKPOINT", type=FILE)
@click.argument("file")
@record_id
@shared.own_model
@shared.answers
@shared.encoding
@shared.bad_records
@command
def predict(job: Job, path: Path, file: str, **options: Any) -> None:
    """Predict each record of a file with a saved model, learning nothing.

    Fields are read as they were in training. Predictions go to standard output, unless
    --predictions names a file.

    \b
    Example:
      streamlearn predict churn.ckpt new-customers.csv --id customerID
    """
    from streamlearn.checkpoint.file import read
    from streamlearn.cli import wiring
    from streamlearn.fields.decoder import trained_dialect
    from streamlearn.formats.files import FileSource
    from streamlearn.persistence.files import check_can_answer
    from streamlearn.run.outputs import StandardOutput
    from streamlearn.run.runner import Runner
    from streamlearn.run.session import Session

    wiring.check_paths(options, file, path)
    saved = read(path)
    check_can_answer(saved, path)
    made = ModelOptions.restored(saved.options)
    reading = replace(made.reading, id=options["id"] or made.reading.id)
    model_options = ModelOptions(reading, model=options["model"]).continuing(made, path)
    run_options = shared.settings(RunOptions, options, learning=False)
    small = one_by_one(model_options, run_options)
    source = job.own(
        FileSource(
            file,
            encoding=options["encoding"],
            reading=reading,
            small_chunks=small,
            trained=trained_dialect(saved.fields),
        )
    )
    sinks = wiring.output_files(job, options)
    if not options["predictions"]:
        sinks.append(StandardOutput(job.stop, predictions=True))
    session = Session(model_options, run_options, sinks, saved, model_only=True)
    Runner(session, None, job.stopping).run(source)
    if job.signalled:
        raise StreamlearnError(f"Stopped before the end of {file}, so predictions are missing.")
