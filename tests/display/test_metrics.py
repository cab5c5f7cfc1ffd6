import json
import shutil
import socket
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from re import findall

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamlearn.display import metrics
from streamlearn.display.metrics import Metrics
from streamlearn.errors import StreamlearnError
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.session import Session
from streamlearn.stream import Messages, Progress, Status
from tests.cli_support import encoded, noisy_records
from tests.kafka_support import unavailable

ALERTS = Path(__file__).parents[2] / "scripts" / "alerts.yml"


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(sink):
    families = text_string_to_metric_families(get(sink.port, "/metrics")[1])
    return {
        " ".join([sample.name.removeprefix("streamlearn_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def sink():
    with closing(Metrics(0)) as served:
        yield served


@pytest.fixture
def busy(sink, report, compared):
    fields = report(
        rejected=7,
        **compared('a"\n\udcff'),
        late_labels={"waiting": 4, "expired": 2, "unmatched_labels": 3, "too_late": 2},
    )
    sink.event({"event": "drift"})
    sink.event(fields)
    sink.counted({"records": 30, "updates": 2})
    sink.counted({"records": 10, "too_late": 1})
    sink.status(Status(fields, Progress(lag=42), 900.0, time.time() - 100))
    return sink


def test_serves_the_latest_figures(busy):
    samples = scrape(busy)
    expected = {
        "lifetime_records": 5000,
        "lifetime_updates": 321,
        "lifetime_rejected": 7,
        "lifetime_late_labels_too_late": 2,
        "records_total": 40,
        "updates_total": 2,
        "rejected_total": 0,
        "late_labels_too_late_total": 1,
        "drifts_total": 1,
        "rolling_accuracy": 0.934,
        "majority_accuracy": 0.61,
        "state learning": 1,
        "state cycling": 0,
        r'compared_accuracy a"\n\udcff': 0.9,
        r'compared_roc_auc a"\n\udcff': 0.62,
        "roc_auc": 0.971,
        "average_precision": 0.952,
        "log_loss": 0.183,
        "line_accuracy": 0.561,
        "curves_accuracy": 0.931,
        "serving line": 0,
        "serving curves": 1,
        "late_labels_waiting": 4,
        "records_per_second": 900,
        "lag_messages": 42,
        "broker_reachable": 1,
    }
    assert {name: samples[name] for name in expected} == expected
    assert samples["checkpoint_age_seconds"] >= 100


def test_a_resumed_run_counts_only_what_it_takes_itself(sink):
    def messages(first, count):
        return Messages(0, range(first, first + count), [*encoded(noisy_records(count - 1)), b"{"])

    earlier = Session(ModelOptions(), RunOptions(), [])
    earlier.take(messages(0, 101))
    resumed = Session(ModelOptions(), RunOptions(), [sink], earlier.saved())
    resumed.take(messages(101, 31))
    sink.status(Status(resumed.report(), Progress(), 0.0, None))
    samples = scrape(sink)
    assert (samples["records_total"], samples["lifetime_records"]) == (30, 130)
    assert (samples["rejected_total"], samples["lifetime_rejected"]) == (1, 2)


def test_undefined_figures_are_left_out(sink, empty_report):
    assert "records_total" not in scrape(sink)
    sink.status(Status(empty_report, Progress(), 0.0, None))
    samples = scrape(sink)
    assert samples["records_total"] == 0
    assert not {"rolling_accuracy", "lag_messages", "checkpoint_age_seconds"} & set(samples)


def test_health_follows_the_broker_and_the_status(sink, report, monkeypatch):
    assert get(sink.port, "/health") == (200, "ok\n")
    sink.status(Status(report(), Progress(reachable=False), 0.0, None))
    assert get(sink.port, "/health") == (503, "the broker is unreachable\n")
    assert scrape(sink)["healthy"] == 0
    sink.status(Status(report(), Progress(stalled=True), 0.0, None))
    assert get(sink.port, "/health") == (503, "messages are waiting, but none arrive\n")
    sink.status(Status(report(), Progress(shut_out=True), 0.0, None))
    assert get(sink.port, "/health") == (503, "this worker cannot join its group\n")
    sink.status(Status(report(), Progress(), 0.0, None))
    assert get(sink.port, "/healthz")[0] == 200
    assert get(sink.port, "/other")[0] == 404
    monkeypatch.setattr(metrics, "MAX_SILENCE_SECONDS", -1)
    status, text = get(sink.port, "/health")
    assert status == 503 and "no sign of life" in text


def test_a_port_in_use_is_explained(sink):
    with pytest.raises(StreamlearnError, match=rf"port {sink.port}: .*--metrics-port"):
        Metrics(sink.port)


def test_promtool_accepts_the_metrics(busy):
    page = get(busy.port, "/metrics")[1]
    command = [program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=page, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_alerts_use_only_metrics_that_are_served(busy):
    used = set(findall(r"streamlearn_(\w+)", ALERTS.read_text()))
    assert used and used <= set(scrape(busy))


@pytest.mark.parametrize(
    ("verb", "path"), [("check", ALERTS), ("test", Path(__file__).with_name("alert_cases.yml"))]
)
def test_alert_rules(verb, path):
    command = [program("promtool"), verb, "rules", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_real_prometheus_scrapes_it(busy, tmp_path):
    job = {"job_name": "streamlearn", "static_configs": [{"targets": [f"127.0.0.1:{busy.port}"]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    found = []
    deadline = time.monotonic() + 60
    with subprocess.Popen(command) as server:
        try:
            while not found and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.2)
                with suppress(ConnectionError):
                    status, text = get(port, "/api/v1/query?query=streamlearn_rolling_accuracy")
                    found = json.loads(text)["data"]["result"] if status == 200 else []
        finally:
            server.kill()
    assert [series["value"][1] for series in found] == ["0.934"]
