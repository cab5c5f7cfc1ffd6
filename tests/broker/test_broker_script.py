import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import kafka_broker, kafka_node
from scripts.kafka_broker import BrokerUnavailable, KafkaBroker

ROOT = Path(__file__).parents[2]


def test_missing_java_and_maven_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(BrokerUnavailable, match="Install Java 17"):
        KafkaBroker()
    with pytest.raises(BrokerUnavailable, match="Install Maven"):
        kafka_node.fetch_jars()


@pytest.mark.usefixtures("broker")
def test_the_command_prints_its_address_and_stops_on_an_interrupt():
    (port,) = kafka_broker.free_ports(1)
    command = [sys.executable, "-m", "scripts.kafka_broker", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert process.stdout.readline() == f"127.0.0.1:{port}\n"
            socket.create_connection(("127.0.0.1", port)).close()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
