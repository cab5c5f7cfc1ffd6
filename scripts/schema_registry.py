"""Run a real schema registry on loopback, with Java and Maven but no Docker.

    python -m scripts.schema_registry --port 8081

prints its URL once it is ready, and stops it on Ctrl-C. It is Apicurio Registry, which speaks
Confluent's API and keeps its schemas in memory only.
"""

import argparse
import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from scripts.kafka_node import (
    HOST,
    START_SECONDS,
    BrokerUnavailable,
    fetched,
    free_ports,
    require,
    run,
)

VERSION = "2.3.1.Final"
_APP = f"apicurio-registry-app-{VERSION}"


def _fetch(folder: Path) -> None:
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    run("mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=folder)
    (folder / "jars").mkdir()
    run("tar", "xzf", f"../{_APP}-all.tar.gz", cwd=folder / "jars")


class SchemaRegistry:
    """It serves at `url` within a `with` block."""

    def __init__(self, port: int | None = None) -> None:
        require("java", "Java 17 or newer (Debian: default-jre-headless)")
        self._jar = fetched(_APP, _fetch) / f"{_APP}-runner.jar"
        self.port = port or free_ports(1)[0]
        self.url = f"http://{HOST}:{self.port}/apis/ccompat/v6"
        self._running = contextlib.ExitStack()

    def start(self) -> None:
        """Return once it serves. It starts with no schemas, and gives out ids from 1."""
        folder = Path(self._running.enter_context(tempfile.TemporaryDirectory()))
        light = ["-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        place = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                ["java", *light, *place, f"-Djava.io.tmpdir={folder}", "-jar", self._jar],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._running.callback(self.process.wait)
        self._running.callback(self.process.kill)
        deadline = time.monotonic() + START_SECONDS
        while "Listening on" not in (said := (folder / "log").read_text(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BrokerUnavailable(f"The schema registry did not start: {said[-2000:]}")
            time.sleep(0.05)

    def kill(self) -> None:
        self._running.close()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a real schema registry on loopback.")
    parser.add_argument("--port", type=int, help="the port to listen on (default: a free one)")
    port = parser.parse_args().port
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), SchemaRegistry(port) as registry:
            print(registry.url, flush=True)
            registry.process.wait()
            sys.exit("The schema registry has stopped.")
    except BrokerUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
