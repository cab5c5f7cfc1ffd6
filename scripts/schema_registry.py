"""Run a real schema registry on loopback, with Java and Maven but no Docker.

    python -m scripts.schema_registry --port 8081

prints its URL once it is ready, and stops it on Ctrl-C. It is Apicurio Registry, which speaks
Confluent's API and keeps its schemas in memory only.
"""

import argparse
import contextlib
import signal
import sys
from pathlib import Path

from scripts.kafka_node import HOST, BrokerUnavailable, JavaServer, fetched, free_ports, run

VERSION = "2.3.1.Final"
_APP = f"apicurio-registry-app-{VERSION}"


def _fetch(folder: Path) -> None:
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
    run("mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=folder)
    (folder / "jars").mkdir()
    run("tar", "xzf", f"../{_APP}-all.tar.gz", cwd=folder / "jars")


class SchemaRegistry(JavaServer):
    """It serves at `url`. Each start has no schemas, and gives out ids from 1."""

    name, ready = "The schema registry", "Listening on"

    def __init__(self, port: int | None = None) -> None:
        super().__init__()
        self._jar = fetched(_APP, _fetch) / f"{_APP}-runner.jar"
        self.port = port or free_ports(1)[0]
        self.url = f"http://{HOST}:{self.port}/apis/ccompat/v6"

    def _prepare(self) -> list[str]:
        place = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        return ["-Xmx400m", *place, f"-Djava.io.tmpdir={self.folder}", "-jar", str(self._jar)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a real schema registry on loopback.")
    parser.add_argument("--port", type=int, help="the port to listen on (default: a free one)")
    port = parser.parse_args().port
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), SchemaRegistry(port) as registry:
            print(registry.url, flush=True)
            registry.wait()
            sys.exit("The schema registry has stopped.")
    except BrokerUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
