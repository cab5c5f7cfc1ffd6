"""Java servers run from jars that Maven fetches once, and the one that is an Apache Kafka node."""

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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

KAFKA_VERSION = "4.3.1"
HOST = "127.0.0.1"
START_SECONDS = 120
_JAVA = ("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
"""The quick compiler and the simple collector start sooner and leave clients more CPU."""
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


def fetched(name: str, fetch: Callable[[Path], None]) -> Path:
    """A folder in the user's cache. The first caller's `fetch` makes it, as `jars` in a folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamlearn"
    jars = cache / name
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            require("mvn", f"Maven, which fetches {name} (Debian: maven)")
            print(f"Fetching {name} into {jars}, once.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                fetch(Path(scratch))
                (Path(scratch) / "jars").rename(jars)
    return jars


def fetch_jars() -> Path:
    def fetch(project: Path) -> None:
        (project / "pom.xml").write_text(POM)
        goal = "dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=jars"
        run("mvn", "-B", "-q", *goal.split(), cwd=project)

    return fetched(f"kafka-{KAFKA_VERSION}", fetch)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class JavaServer:
    """It serves within a `with` block. Leaving that kills it and drops its `folder`."""

    name: str
    ready: str
    """What it logs once it serves."""

    def __init__(self) -> None:
        require("java", "Java 17 or newer (Debian: default-jre-headless)")
        self._scratch = tempfile.TemporaryDirectory(prefix="streamlearn-kafka-")
        self._process: subprocess.Popen[bytes] | None = None
        self._frozen = False
        self.folder = Path(self._scratch.name)
        self.log = self.folder / "broker.log"

    def _prepare(self) -> list[str]:
        """Make `folder` ready for a start, and return the arguments for `java`."""
        raise NotImplementedError

    def start(self) -> None:
        """Return once it serves. After `stop` or `kill` it has its folder and ports again."""
        if self._process is not None:
            return
        command = [*_JAVA, *self._prepare()]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + START_SECONDS
        while self.ready not in (said := self.log.read_text(errors="replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                causes = [line for line in said.splitlines() if "Exception" in line]
                raise BrokerUnavailable(
                    f"{self.name} did not start in {self.folder}: {causes[-1] if causes else said}"
                )
            time.sleep(0.05)

    def stop(self) -> None:
        """Shut down cleanly."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def freeze(self) -> None:
        """It keeps its connections open and answers nothing, until `thaw`."""
        os.kill(self.pid, signal.SIGSTOP)
        self._frozen = True

    def thaw(self) -> None:
        os.kill(self.pid, signal.SIGCONT)
        self._frozen = False

    @property
    def serving(self) -> bool:
        return self._process is not None and not self._frozen

    def restart(self) -> None:
        self.stop()
        self.start()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise BrokerUnavailable(f"{self.name} is not running.")
        return self._process.pid

    def wait(self) -> None:
        """Block for as long as it runs."""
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
            self._process, self._frozen = None, False


class KafkaNode(JavaServer):
    """A broker or a controller.

    `properties` may be changed until the first start. `logins` are SCRAM users, as NAME, PASSWORD.
    """

    name, ready = "Kafka", "Kafka Server started"

    def __init__(self, cluster_id: str, logins: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__()
        self._jars = "-cp", f"{fetch_jars()}/*"
        self._cluster_id, self._logins = cluster_id, logins
        self.properties: dict[str, object] = {"log.dirs": "data"}

    def _prepare(self) -> list[str]:
        if not (self.folder / "data").exists():
            self._format()
        return [*self._jars, "-Xmx512m", "-Dlog4j2.level=INFO", "kafka.Kafka", "server.properties"]

    def _format(self) -> None:
        lines = [f"{name}={value}\n" for name, value in self.properties.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={password}]"
            for name, password in self._logins
            for bits in (256, 512)
        ]
        options = [f"--cluster-id={self._cluster_id}", "--config=server.properties", *users]
        run(*_JAVA, *self._jars, "kafka.tools.StorageTool", "format", *options, cwd=self.folder)
