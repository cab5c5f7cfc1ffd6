"""`streamlearn consume`."""

import gc
import hashlib
import importlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamlearn.cli import options as shared
from streamlearn.cli.field_options import fields
from streamlearn.cli.help_sections import Sectioned
from streamlearn.cli.options import Options, option, settings
from streamlearn.cli.process import Job, command
from streamlearn.cli.registry_options import decoding_of, schema_registry
from streamlearn.cli.rollback_options import DAEMON_HISTORY, history, start_of, stretch_of
from streamlearn.errors import WrongCall
from streamlearn.run.options import RunOptions, flag, one_by_one

if TYPE_CHECKING:
    from streamlearn.broker.cluster import Cluster
    from streamlearn.broker.labelled import LabelledSource
    from streamlearn.broker.positions import TopicPosition
    from streamlearn.broker.settings import Connection
    from streamlearn.broker.source import TopicSource
    from streamlearn.stream import Sink

_OUTPUT_TOPICS = ("predictions_topic", "events_topic", "dead_letter_topic")
_NOT_IN_A_GROUP = {
    "model": "only our perceptron can be mixed, and nothing read from Kafka is ever unpickled",
    "compare": "the compared models could be neither mixed nor handed over",
    "checkpoint": "the model lives in Kafka, and `inspect --group NAME --save PATH` copies it",
    "commit_group": "the workers commit under the name of their group",
    "history": "the model lives in Kafka. Run `inspect --group NAME --save PATH` now and then",
    "fresh": "other workers may be using the model. Give a new group name",
    "predictions": "no worker sees every record. Use --predictions-topic",
    "rejects": "no worker sees every record. Use --dead-letter-topic",
}


@click.command(
    cls=Sectioned, first=["topic", "bootstrap-server", "label", "checkpoint", "predictions-topic"]
)
@shared.topic
@option("--group", "NAME", "Share the topic and one model with the other daemons of this group.")
@option("--commit-group", "NAME", "Commit a lone daemon's offsets under this group.")
@option("--labels-topic", "NAME", "Late labels come on this topic. Implies --late-labels.")
@option("--until-end", None, "Stop at the topic's present end.")
@option(
    "--start", "WHERE", "Where a first run begins: earliest, latest or a time.", default="earliest"
)
@option("--skip", "FROM/TO", "Pass over messages between two times. Repeats.", multiple=True)
@fields
@shared.learning
@history
@option("--predictions-topic", "NAME", "Send each prediction there, keyed as its record.")
@option("--events-topic", "NAME", "Send the events there too.")
@option("--dead-letter-topic", "NAME", "Send each rejected message there.")
@option("--metrics-port", "PORT", "Serve /metrics and /health.", type=click.IntRange(1, 65535))
@option("--metrics-host", "HOST", "The address to serve them on.", default="127.0.0.1")
@shared.connecting()
@schema_registry
@command
def consume(job: Job, topic: str, **options: Any) -> None:
    """Learn from a Kafka topic of JSON, Avro or Protobuf records, until stopped.

    Unless --checkpoint says otherwise, it saves to streamlearn-TOPIC.ckpt in this folder.
    With --group, it saves to the topic streamlearn-NAME-state, and needs no disk.

    \b
    Example:
      streamlearn consume --topic churn --bootstrap-server localhost:9092 --label Churn
    """
    from streamlearn.broker.cluster import Interrupted
    from streamlearn.broker.settings import check_topic_name
    from streamlearn.monitor.watch import warm_up

    check_topic_name(topic)
    options["start"] = start_of(options["start"])
    options["skip"] = list(map(stretch_of, options["skip"]))
    if labels := options["labels_topic"]:
        check_topic_name(labels)
        options["late_labels"] = True
    if labels == topic:
        raise WrongCall(
            "--labels-topic is --topic. For labels on the same topic, use --late-labels."
        )
    for name in {topic, labels or topic}.intersection(map(options.get, _OUTPUT_TOPICS)):
        raise WrongCall(
            f"Topic {name} is both input and output, so the run would feed on itself. "
            "Name another topic for the output."
        )
    options["decoding"] = decoding_of(options)
    connection = shared.connection(options)
    run_options = settings(RunOptions, options, live=not options["until_end"])
    if run_options.live:
        warm_up()
        importlib.import_module("polars")  # writes the predictions
    run = _consume_alone if options["group"] is None else _consume_in_group
    with suppress(Interrupted):
        run(job, connection, topic, run_options, options)


def _consume_alone(
    job: Job, connection: "Connection", topic: str, run_options: RunOptions, options: Options
) -> None:
    from streamlearn.broker.cluster import Cluster
    from streamlearn.broker.positions import TopicPosition, refuse_lost_checkpoint
    from streamlearn.cli import wiring

    path = options["checkpoint"] = (
        options["checkpoint"] or Path(f"streamlearn-{topic}.ckpt")
    ).resolve()
    group = options["commit_group"]
    group = group or f"streamlearn-{topic}-{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if options["history"] is None:
        options["history"] = DAEMON_HISTORY
    wiring.check_paths(options)
    run = wiring.Run(job, options, run_options)
    start = TopicPosition.from_json(run.position, topic) if run.position else None
    cluster = job.own(Cluster(connection, job.stopping))
    cluster.require_topic(topic)
    if start is None:
        refuse_lost_checkpoint(cluster, topic, group, run.starts_over)
        start = TopicPosition.at_start(cluster, topic, options["start"], options["labels_topic"])
    small = one_by_one(run.session.model_options, run_options)
    source = _source(job, cluster, start, group, options, small=small, member=False)
    run.sinks += wiring.output_files(job, options, run.resumed)
    run.sinks += _daemon_sinks(job, cluster, topic, options)
    run.sinks.append(wiring.screen(job, topic, run.weights, None))
    run.announce()
    if options["start"] != "earliest" and not run.resumed:
        run.runner.save(source)  # or else a crash would skip on to a later "latest"
    gc.freeze()  # what is loaded by now stays, so no collection need walk it
    run.runner.run(source)


def _consume_in_group(
    job: Job, connection: "Connection", topic: str, run_options: RunOptions, options: Options
) -> None:
    for name, reason in _NOT_IN_A_GROUP.items():
        if options[name]:
            raise WrongCall(f"{flag(name)} cannot go with --group: {reason}.")
    if options["late_labels"] and not options["labels_topic"]:
        raise WrongCall(
            "--late-labels cannot go with --group: a record and its label may reach different "
            "workers. Send the labels to a --labels-topic that is keyed and partitioned alike."
        )

    from streamlearn.broker.cluster import Cluster
    from streamlearn.broker.positions import CannotResume
    from streamlearn.cli import wiring
    from streamlearn.group.founding import found_or_join
    from streamlearn.group.state_topic import CannotGoOn, StateTopic, state_topic_of
    from streamlearn.group.worker import Worker

    group, labels = options["group"], options["labels_topic"]
    model_options = wiring.model_options_of(options)
    if (state_topic := state_topic_of(group)) in (topic, labels, *map(options.get, _OUTPUT_TOPICS)):
        raise WrongCall(f"Topic {state_topic} holds the group's state. Name another topic.")
    cluster = job.own(Cluster(connection, job.stopping))
    state = job.own(StateTopic(cluster, group, topic))
    start = found_or_join(
        cluster, state, model_options, options["init_from"], options["start"], labels
    )
    sinks = _daemon_sinks(job, cluster, topic, options)
    try:
        source = _source(job, cluster, start, group, options, small=False, member=True)
        worker = Worker(cluster, state, source, run_options, sinks, options["checkpoint_seconds"])
        sinks.append(wiring.screen(job, f"{topic}, group {group}", worker.weights, None))
        gc.freeze()
        worker.run()
    except CannotResume as error:  # a lone daemon's remedies do not apply
        raise CannotGoOn(error.cause) from error


def _source(
    job: Job,
    cluster: "Cluster",
    start: "TopicPosition",
    group: str,
    options: Options,
    small: bool,
    member: bool,
) -> "TopicSource | LabelledSource":
    from streamlearn.broker.labelled import LabelledSource
    from streamlearn.broker.source import TopicSource

    def opened(position: "TopicPosition", joins: bool) -> TopicSource:
        source = TopicSource(
            cluster,
            position,
            group,
            member=member,
            joins=joins,
            until_end=options["until_end"],
            keys=keys,
            skip=options["skip"],
            strict_order=options["late_labels"],
            small_chunks=small,
            as_json=options["decoding"](position.topic),
        )
        return job.own(source)

    start.check_labels_topic(options["labels_topic"])
    keys = any(map(options.get, ("predictions_topic", "dead_letter_topic", "labels_topic")))
    records = opened(start, joins=True)
    if start.labels is None:
        return records
    return LabelledSource(records, opened(start.labels, joins=False), member)


def _daemon_sinks(job: Job, cluster: "Cluster", topic: str, options: Options) -> list["Sink"]:
    sinks: list[Sink] = []
    topics = {name: options[name] for name in _OUTPUT_TOPICS}
    if any(topics.values()):
        from streamlearn.broker.sinks import TopicSink

        sinks.append(job.own(TopicSink(cluster, topic, options["labels_topic"], **topics)))
    if options["metrics_port"]:
        from streamlearn.display.metrics import Metrics

        sinks.append(job.own(Metrics(options["metrics_port"], options["metrics_host"])))
    return sinks
