"""`streamlearn publish`."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import option
from streamlearn.cli.process import Job, command
from streamlearn.display.wording import counted
from streamlearn.errors import StreamlearnError, WrongCall

log = logging.getLogger(__name__)


@click.command(cls=Sectioned, first=["topic", "bootstrap-server", "rate"])
@click.argument("file")
@shared.topic
@option("--rate", "N", "Messages a second; by default as fast as possible.", type=float)
@shared.encoding
@shared.bad_records
@shared.connecting()
@command
def publish(job: Job, file: str, topic: str, rate: float | None, **options: Any) -> None:
    """Replay a file into a Kafka topic, one JSON object a message, in order.

    A topic that does not exist is created, with one partition.

    \b
    Example:
      streamlearn publish customers.csv --topic churn --bootstrap-server localhost:9092
    """
    from streamlearn.broker import publisher
    from streamlearn.broker.cluster import Cluster, Interrupted
    from streamlearn.cli import wiring
    from streamlearn.formats.files import FileSource
    from streamlearn.formats.publishing import as_json
    from streamlearn.run.rejects import Rejects

    if rate is not None and not 0 < rate < math.inf:
        raise WrongCall(f"--rate must be a number above 0, not {rate}.")
    connection = shared.connection(options)
    wiring.check_paths(options, file)
    source = job.own(FileSource(file, encoding=options["encoding"]))
    sinks = wiring.output_files(job, options)
    rejects = Rejects(sinks, options["strict"])

    def messages() -> Iterator[list[bytes]]:
        while (chunks := source.read()) is not None:
            if not chunks:
                yield []
            for values, rejected in map(as_json, chunks):
                yield values[: rejected[0].row] if rejected and options["strict"] else values
                for reject in rejected:
                    rejects.add(reject)

    sent = 0
    with suppress(Interrupted):
        cluster = job.own(Cluster(connection, job.stopping))
        sent = publisher.publish(cluster, topic, messages(), rate)
    for sink in sinks:
        sink.flush()
    if not sent and not job.stopping():
        raise StreamlearnError(f"Nothing was published: {file} holds no usable record.")
    early = ", and stopped before the end" if job.stopping() else ""
    records, rejected = counted(sent, "record"), f"{rejects.count:,}"
    log.info("Published %s to %s%s; rejected %s.", records, topic, early, rejected)
