"""The compose file, as compose reads it, and its streamlearn commands on the local broker."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.error import URLError

import pytest
from river import datasets

from scripts.kafka_broker import KAFKA_VERSION, free_ports
from tests import kafka_support as kafka
from tests.cli_support import run, saved_report

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def services():
    if shutil.which("docker-compose") is None:
        kafka.unavailable("docker-compose is not on the PATH")
    command = ["docker-compose", "config", "--format", "json"]
    read = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (read.returncode, read.stderr) == (0, "")
    return json.loads(read.stdout)["services"]


def test_the_file_is_safe_to_run_and_to_scale(services):
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not services["worker"].keys() & {"ports", "volumes", "container_name"}
    steps = [line.partition(" ") for line in (ROOT / "Dockerfile").read_text().splitlines()]
    image = {step: value for step, _, value in steps}
    assert int(image["USER"]) > 0
    assert [volume["target"] for volume in services["daemon"]["volumes"]] == [image["WORKDIR"]]
    assert services["serve"]["volumes"] == services["daemon"]["volumes"]
    assert "serve]" in (ROOT / "Dockerfile").read_text()


def test_its_commands_learn_all_that_is_published(services, broker, tmp_path):
    creation = services["topic"]["command"]
    topic, partitions = (creation[creation.index(flag) + 1] for flag in ("--topic", "--partitions"))
    kafka.create_topic(broker, int(partitions), name=topic)
    port, serving_port = free_ports(2)
    local = {
        "STREAMLEARN_BOOTSTRAP_SERVER": broker.address,
        "STREAMLEARN_METRICS_HOST": "127.0.0.1",
        "STREAMLEARN_METRICS_PORT": str(port),
        "STREAMLEARN_HOST": "127.0.0.1",
        "STREAMLEARN_PORT": str(serving_port),
        "STREAMLEARN_RATE": "25000",
    }
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    total = datasets.Shuttle().n_samples

    with ExitStack() as stack:

        def up(name):
            given = {k: local.get(k, v) for k, v in services[name]["environment"].items()}
            command = [word.replace("$$", "$") for word in services[name]["command"]]
            process = subprocess.Popen(
                command, cwd=tmp_path, env=os.environ | path | given, stdout=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        publisher, *daemons = map(up, ("publisher", "daemon", "worker", "worker", "serve"))
        assert publisher.wait(kafka.PATIENCE_SECONDS) == 0
        kafka.wait_until(lambda: saved_report(tmp_path / "shuttle.ckpt")["records"] == total, 0.2)
        kafka.wait_until(lambda: sum(kafka.committed(broker, "shuttle").values()) == total, 0.2)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health") as answer:
            assert answer.status == 200
        bearer = {"Authorization": f"Bearer {(tmp_path / 'token').read_text().strip()}"}

        def ask(path, body=None):
            request = urllib.request.Request(f"http://127.0.0.1:{serving_port}{path}", body, bearer)
            with suppress(URLError), urllib.request.urlopen(request) as answer:
                return json.load(answer)
            return {}

        kafka.wait_until(lambda: ask("/health").get("records") == total)
        # A group's model depends on timing, so no single answer is certain. Most labels are 0.
        records, labels = zip(*datasets.Shuttle().take(1000), strict=True)
        answers = ask("/predict", json.dumps(records).encode())
        wrong = sum(answer["prediction"] != y for answer, y in zip(answers, labels, strict=True))
        assert wrong < sum(labels) / 4
        for process in daemons:
            process.terminate()
        assert [process.wait(kafka.PATIENCE_SECONDS) for process in daemons] == [0] * 4

    (group,) = run("inspect --group shuttle --bootstrap-server", broker.address).lines
    assert group["records"] == total
    assert group["accuracy"] > 0.98
    assert len(kafka.read_all(broker, "shuttle-predictions")) == total
