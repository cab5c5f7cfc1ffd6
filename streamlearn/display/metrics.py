"""Prometheus metrics and a health check, over HTTP."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamlearn.display.wording import printable
from streamlearn.errors import StreamlearnError, quoted
from streamlearn.monitor.verdict import CONVERGED, CYCLING, LEARNING, STALLED
from streamlearn.stream import Json, Sink, Status

MAX_SILENCE_SECONDS = 30

_STATES = (LEARNING, CONVERGED, CYCLING, STALLED)
_COUNTS = {
    "records": "Labelled records learned from",
    "updates": "Mistakes of the perceptron, each of which moved its weights",
    "rejected": "Records that could not be used",
    "unlabelled": "Records that came without a label",
}
_LATE_COUNTS = {
    "expired": ("late_labels_expired", "Records that were given up before a label came"),
    "too_late": ("late_labels_too_late", "Labels that came after their record was given up"),
    "unmatched_labels": ("late_labels_unmatched", "Labels that were not learned"),
}
_GAUGES = {
    "accuracy": "Share of right predictions from the start.",
    "rolling_accuracy": "Share of right predictions in the window.",
    "balanced_accuracy": "Mean recall of the labels in the window.",
    "majority_accuracy": "Accuracy of the majority baseline in the window.",
    "no_change_accuracy": "Accuracy of repeating the previous label, in the window.",
    "roc_auc": "Area under the ROC curve of the recent scores.",
    "average_precision": "Average precision of the recent scores, for the positive label.",
    "log_loss": "Mean log loss of the recent predictions.",
    "line_accuracy": "Recent accuracy of the line.",
    "curves_accuracy": "Recent accuracy of the curves.",
    "margin_bound": "No separator of the recent updates has a larger margin.",
}
_COMPARED = {
    "rolling_accuracy": ("compared_accuracy", "Rolling accuracy"),
    "roc_auc": ("compared_roc_auc", "ROC AUC"),
    "average_precision": ("compared_average_precision", "Average precision"),
    "log_loss": ("compared_log_loss", "Log loss"),
}


class Metrics(Sink):
    """Serves `/metrics` and `/health`. A figure that is undefined is left out, never zero.

    The run only hands over its latest status; the work is done on each scrape, in its thread.
    """

    def __init__(self, port: int, host: str = "127.0.0.1") -> None:
        self._status: Status | None = None
        self._status_at = time.monotonic()
        self._drifts = 0
        self._counts: Counter[str] = Counter()
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._serve_metrics = make_wsgi_app(registry)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise StreamlearnError(
                f"cannot serve metrics on {quoted(host)}, port {port}: {error.strerror}; "
                "give --metrics-port a free port, on an address of this machine"
            ) from error
        self._server.set_app(self._serve)
        self.port = self._server.server_port

    def event(self, event: Json) -> None:
        self._drifts += event["event"] == "drift"

    def counted(self, counts: Mapping[str, int]) -> None:
        self._counts.update(counts)

    def status(self, status: Status) -> None:
        self._status = status
        self._status_at = time.monotonic()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        yield _gauge("healthy", "1 while /health answers 200.", self._ailment() is None)
        yield _counter("drifts", "Drifts that this process has detected.", self._drifts)
        if status := self._present_status():
            yield from (family for family in _families(status, self._counts) if family.samples)

    def _present_status(self) -> Status | None:
        status = self._status
        if status and status.latest_progress:
            return replace(status, progress=status.latest_progress())
        return status

    def _ailment(self) -> str | None:
        if (status := self._present_status()) and not status.progress.reachable:
            return "the broker is unreachable"
        if status and status.progress.stalled:
            return "messages are waiting, but none arrive"
        if status and status.progress.shut_out:
            return "this worker cannot join its group"
        if (silence := time.monotonic() - self._status_at) > MAX_SILENCE_SECONDS:
            return f"the run has given no sign of life for {silence:.0f} s"
        return None

    def _serve(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            page: Iterable[bytes] = self._serve_metrics(environ, respond)
            return page
        if environ["PATH_INFO"] not in ("/health", "/healthz"):
            status, text = "404 Not Found", "try /metrics or /health"
        elif ailment := self._ailment():
            status, text = "503 Service Unavailable", ailment
        else:
            status, text = "200 OK", "ok"
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]


def _families(status: Status, own: Counter[str]) -> Iterator[Metric]:
    report, progress = status.report, status.progress
    for field, meaning in _COUNTS.items():
        yield from _count(field, meaning, own[field], report[field])
    for field, meaning in _GAUGES.items():
        yield _gauge(field, meaning, report[field])
    verdicts = {state: state == report["state"] for state in _STATES}
    yield _gauges("state", "1 for the present verdict.", "state", verdicts)
    if serving := report["serving"]:
        served = {name: name == serving for name in ("line", "curves")}
        yield _gauges("serving", "1 for the perceptron that is served.", "perceptron", served)
    for field, (name, meaning) in _COMPARED.items():
        values = {model: own[field] for model, own in report.get("compared", {}).items()}
        yield _gauges(name, f"{meaning} of a compared model.", "model", values)
    late = report.get("late_labels") or {}
    yield _gauge("late_labels_waiting", "Records and labels not yet matched.", late.get("waiting"))
    for field, (name, meaning) in _LATE_COUNTS.items():
        if field in late:
            yield from _count(name, meaning, own[field], late[field])
    yield _gauge("records_per_second", "Recent throughput.", status.rate)
    yield _gauge("lag_messages", "Messages in the topic that are not yet read.", progress.lag)
    yield _gauge("broker_reachable", "1 while the broker answers.", progress.reachable)
    age = None if status.saved_at is None else time.time() - status.saved_at
    yield _gauge("checkpoint_age_seconds", "Time since the last checkpoint.", age)


def _count(name: str, meaning: str, own: int, lifetime: int) -> Iterator[Metric]:
    """A lifetime count steps back after a crash, which `rate()` would take for a reset."""
    yield _counter(name, f"{meaning}, in this process.", own)
    yield _gauge(f"lifetime_{name}", f"{meaning}, across resumes and workers.", lifetime)


def _counter(name: str, meaning: str, value: float | None) -> Metric:
    return CounterMetricFamily(f"streamlearn_{name}", meaning, value)


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    return GaugeMetricFamily(f"streamlearn_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"streamlearn_{name}", meaning, labels=[label])
    for text, value in values.items():
        if value is not None:
            family.add_metric([printable(text)], value)
    return family
