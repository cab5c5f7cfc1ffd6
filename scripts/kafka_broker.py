"""Run a real Apache Kafka broker on loopback, with Java and Maven but no Docker.

    python scripts/kafka_broker.py --port 9092

prints the broker's address once it is ready, and stops it on Ctrl-C. Its data is temporary.
"""

import argparse
import base64
import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

KAFKA_VERSION = "4.3.1"
HOST = "127.0.0.1"
START_SECONDS = 120
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamlearn</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.4</version>
    </dependency>
  </dependencies>
</project>
"""


class BrokerUnavailable(Exception):
    """No broker can be started here; the message says why."""


def require(program: str, what: str) -> None:
    if shutil.which(program) is None:
        raise BrokerUnavailable(f"`{program}` is not on the PATH. Install {what}.")


def run(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise BrokerUnavailable(f"`{command[0]}` failed:\n{(done.stdout + done.stderr)[-2000:]}")


def fetch_jars() -> Path:
    """The folder of Kafka's jars in the user's cache, which the first caller fills."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamlearn"
    jars = cache / f"kafka-{KAFKA_VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            require("mvn", "Maven, which fetches Kafka (Debian: maven)")
            print(f"Fetching Kafka {KAFKA_VERSION} into {jars}, once.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                project = Path(scratch)
                (project / "pom.xml").write_text(POM)
                goal = "dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=jars"
                run("mvn", "-B", "-q", *goal.split(), cwd=project)
                (project / "jars").rename(jars)
    return jars


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class KafkaBroker:
    """One broker that is its own controller. Leaving a `with` block kills it and drops its data.

    `settings` override the broker's properties. `secure` adds a SASL_SSL listener at
    `secure_address`, which presents `certificate` and accepts `USERNAME` and `PASSWORD` by PLAIN,
    SCRAM-SHA-256 and SCRAM-SHA-512, and an SSL listener at `mutual_tls_address`, which asks its
    clients for that same `certificate` and its `key`.
    """

    USERNAME = "learner"
    PASSWORD = "loopback-only-password"

    def __init__(
        self,
        port: int | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        secure: bool = False,
    ) -> None:
        require("java", "Java 17 or newer (Debian: default-jre-headless)")
        self._jars = fetch_jars()
        self._scratch = tempfile.TemporaryDirectory(prefix="streamlearn-kafka-")
        self._folder = Path(self._scratch.name)
        self._settings = settings or {}
        self._secure = secure
        self._process: subprocess.Popen[bytes] | None = None
        plain, controller, sasl, mutual = free_ports(4)
        self._controller_address = f"{HOST}:{controller}"
        self.address = f"{HOST}:{port or plain}"
        self.secure_address = f"{HOST}:{sasl}"
        self.mutual_tls_address = f"{HOST}:{mutual}"
        self.certificate = self._folder / "certificate.pem"
        self.key = self._folder / "key.pem"
        self.log = self._folder / "broker.log"

    def start(self) -> None:
        """Return once the broker serves. After `stop` or `kill` it has its data and ports again."""
        if self._process is not None:
            return
        if not (self._folder / "data").exists():
            self._format()
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                self._java("-Xmx512m", "-Dlog4j2.level=INFO", "kafka.Kafka", "server.properties"),
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (said := self.log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                causes = [line for line in said.splitlines() if "Exception" in line]
                raise BrokerUnavailable(
                    f"Kafka did not start on {self.address}: {causes[-1] if causes else said}"
                )
            time.sleep(0.05)

    def stop(self) -> None:
        """Shut down cleanly."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise BrokerUnavailable("The broker is not running.")
        return self._process.pid

    def wait(self) -> None:
        """Block for as long as the broker runs."""
        if self._process is not None:
            self._process.wait()

    def close(self) -> None:
        self.kill()
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _end(self, how: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    def _java(self, *arguments: str) -> list[str]:
        # The quick compiler and the simple collector start sooner and leave clients more CPU.
        light = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return ["java", *light, "-cp", f"{self._jars}/*", *arguments]

    def _format(self) -> None:
        properties: dict[str, object] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self._controller_address}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{self._controller_address}",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            # A killed broker cannot register again until its old session has run out.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        }
        users = []
        if self._secure:
            properties |= self._secure_properties(str(properties["listeners"]))
            login = f"name={self.USERNAME},password={self.PASSWORD}"
            users = [f"--add-scram=SCRAM-SHA-{bits}=[{login}]" for bits in (256, 512)]
        lines = [f"{name}={value}\n" for name, value in {**properties, **self._settings}.items()]
        (self._folder / "server.properties").write_text("".join(lines))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = [f"--cluster-id={cluster}", "--config=server.properties", *users]
        run(*self._java("kafka.tools.StorageTool", "format", *options), cwd=self._folder)

    def _secure_properties(self, listeners: str) -> dict[str, object]:
        require("openssl", "OpenSSL, which makes the broker's certificate")
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=streamlearn-test-broker"
        files = ["-keyout", str(self.key), "-out", str(self.certificate)]
        names = ["-addext", f"subjectAltName=IP:{HOST}"]
        run("openssl", *request.split(), *names, *files, cwd=self._folder)
        (self._folder / "broker.pem").write_text(
            self.key.read_text() + self.certificate.read_text()
        )
        modules = "org.apache.kafka.common.security"
        scram = f"{modules}.scram.ScramLoginModule required;"
        plain = f'{modules}.plain.PlainLoginModule required user_{self.USERNAME}="{self.PASSWORD}";'
        return {
            "listeners": (
                f"{listeners},SASL_SSL://{self.secure_address},SSL://{self.mutual_tls_address}"
            ),
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate.name,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a real Apache Kafka broker on loopback.")
    parser.add_argument("--port", type=int, help="the port to listen on (default: a free one)")
    port = parser.parse_args().port
    for stop in (signal.SIGINT, signal.SIGTERM):  # A shell starts background jobs deaf to SIGINT.
        signal.signal(stop, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), KafkaBroker(port) as broker:
            print(broker.address, flush=True)
            broker.wait()
            sys.exit("Kafka has stopped.")
    except BrokerUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
