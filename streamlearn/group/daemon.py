"""A worker's run, as its user sees it: events, metrics and a summary, all of the whole group."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from streamlearn.broker.cluster import Interrupted
from streamlearn.group.worker import Worker
from streamlearn.run.options import Conduct
from streamlearn.run.runner import LIVE_REPORT_SECONDS, Pulse, summary
from streamlearn.run.session import next_report
from streamlearn.stream import Json, Sink

_SPEAKERS = ("streamlearn.run.session", "streamlearn.run.rejects")


def serve(
    worker: Worker, conduct: Conduct, sinks: Sequence[Sink], stopping: Callable[[], bool]
) -> None:
    def emit(event: Json) -> None:
        for sink in sinks:
            sink.event(event)

    pulse = Pulse(sinks)
    reported, reported_at = (worker.records, 0), pulse.began
    finished = False
    with _saying_things_once(), suppress(Interrupted):
        while not stopping() and not (finished := worker.finished()):
            worker.step()
            now, counts = time.monotonic(), (worker.records, worker.rows)
            overdue = conduct.live and now - reported_at >= LIVE_REPORT_SECONDS
            if counts[0] >= next_report(reported[0], conduct.every) or (
                overdue and counts != reported
            ):
                reported, reported_at = counts, now
                report = worker.report()
                del report["witness"], report["period"]  # long, and the state event has them
                emit({"event": "report"} | report)
            pulse.saved_at = worker.saved_at
            pulse.beat(worker.rows, worker.report, worker.progress)
    worker.save()
    if finished:
        worker.check_learned()
    emit(summary(worker.report(), time.monotonic() - pulse.began))
    for sink in sinks:
        sink.flush()


@contextmanager
def _saying_things_once() -> Iterator[None]:
    """Each partition would repeat the same notices about the fields."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    for name in _SPEAKERS:
        logging.getLogger(name).addFilter(is_new)
    try:
        yield
    finally:
        for name in _SPEAKERS:
            logging.getLogger(name).removeFilter(is_new)
