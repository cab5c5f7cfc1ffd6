"""Times `streamlearn serve` against the same HTTP stack round river's forest.

    python -m scripts.benchmark.serving [--seconds S] [--words N]

The client is one process on the same machine, with kept-alive connections. `--words` gives the
model this many words, to make it large, and times only its reloading.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from scripts.benchmark.measure import environment

FIELDS, TRAINING_RECORDS, RATE = 30, 3000, 500
RELOAD_SECONDS = 2.0  # as often as a daemon saves
LOADS = [("one record", 1, 1), ("one record", 1, 8), ("one record", 1, 64), ("arrays", 100, 8)]


def records(count: int, seed: int) -> Iterator[tuple[dict[str, Any], bool]]:
    rng = random.Random(seed)
    for _ in range(count):
        x = {f"f{field}": round(rng.gauss(0, 1), 4) for field in range(FIELDS)}
        yield x, x["f0"] * x["f1"] + x["f2"] > 0


def serve_forest(port: int) -> None:
    from river.forest import ARFClassifier
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    from streamlearn.serve.access import Access
    from streamlearn.serve.app import run

    forest = ARFClassifier(seed=0)
    for x, y in records(TRAINING_RECORDS, 0):
        forest.learn_one(x, y)

    def answer(x: dict[str, float]) -> dict[str, Any]:
        shares = forest.predict_proba_one(x)
        label = max(shares, key=shares.__getitem__)
        return {"prediction": label, "probability": shares[label]}

    async def predict(request: Request) -> Response:
        body = msgspec.json.decode(await request.body())
        answers = list(map(answer, body)) if isinstance(body, list) else answer(body)
        return Response(msgspec.json.encode(answers), media_type="application/json")

    app = Starlette(routes=[Route("/predict", predict, methods=["POST"])])
    run(app, Access("127.0.0.1", None).listen(port))


def train(folder: Path, words: int) -> Path:
    path, data = folder / f"{words}.ckpt", folder / "records.jsonl"
    each, rng = words // TRAINING_RECORDS, random.Random(0)
    with data.open("w") as lines:
        for x, y in records(TRAINING_RECORDS, 0):
            if words:  # only a mistake adds words, and so labels are random
                text = " ".join(f"w{rng.getrandbits(40):x}" for _ in range(2 * each))
                x, y = x | {"text": text}, rng.random() < 0.5
            print(json.dumps(x | {"label": y}), file=lines)
    options = ["--checkpoint", str(path), *(["--text", "text"] if words else [])]
    command = [sys.executable, "-m", "streamlearn", "replay", str(data), *options]
    subprocess.run(command, env=environment(), capture_output=True, check=True)
    return path


@contextmanager
def server(*arguments: object) -> Iterator[tuple[int, int]]:
    """The port and the process id of `python -m ARGUMENTS PORT`, once it has answered."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), str(port)]
    with subprocess.Popen(command, env=environment()) as process:
        try:
            while True:
                try:
                    asyncio.run(flat_out(port, requests(1), 1, 0.2))
                    break
                except ConnectionRefusedError:
                    if process.poll() is not None:
                        raise
                    time.sleep(0.1)
            yield port, process.pid
        finally:
            process.terminate()


def requests(size: int) -> list[bytes]:
    found = [x for x, _ in records(2000, 1)]
    parts = (found[at : at + size] if size > 1 else found[at] for at in range(0, 2000, size))
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    return [head % len(body) + body for body in map(msgspec.json.encode, parts)]


class Connection(asyncio.Protocol):
    """As light a client as may be, since it shares the machine with the server."""

    def connection_made(self, transport: Any) -> None:
        self.transport, self._received = transport, b""

    def ask(self, request: bytes) -> asyncio.Future[None]:
        self._answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._answered

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, _, body = self._received.partition(b"\r\n\r\n")
        if body and len(body) >= int(head.split(b"content-length: ")[1].split(b"\r")[0]):
            self._received = b""
            if head.startswith(b"HTTP/1.1 200") and b'"prediction"' in body:
                self._answered.set_result(None)
            else:
                self._answered.set_exception(RuntimeError(head + body))


async def connect(port: int, count: int) -> list[Connection]:
    opening = asyncio.get_running_loop().create_connection
    return [(await opening(Connection, "127.0.0.1", port))[1] for _ in range(count)]


async def flat_out(port: int, asked: Sequence[bytes], connections: int, seconds: float) -> int:
    """How many requests were answered, each connection sending its next at once."""
    opened, turns = await connect(port, connections), cycle(asked)
    end = time.perf_counter() + seconds

    async def keep_asking(connection: Connection) -> int:
        count = 0
        while time.perf_counter() < end:
            await connection.ask(next(turns))
            count += 1
        connection.transport.close()
        return count

    return sum(await asyncio.gather(*map(keep_asking, opened)))


async def latencies(port: int, seconds: float, checkpoint: Path) -> list[float]:
    """At `RATE`, from when each request was due, while the checkpoint keeps being replaced."""
    idle, asked = await connect(port, 400), requests(1)
    copies = [checkpoint.with_suffix(f".{n}") for n in range(int(seconds / RELOAD_SECONDS))]
    for copy in copies:
        shutil.copy(checkpoint, copy)
    os.sync()
    loop, began = asyncio.get_running_loop(), time.perf_counter()
    for turn, copy in enumerate(copies):  # in a thread, since freeing a large file takes a while
        loop.call_later(turn * RELOAD_SECONDS, loop.run_in_executor, None, copy.replace, checkpoint)

    async def ask(request: bytes, due: float) -> float:
        connection = idle.pop() if idle else (await connect(port, 1))[0]
        await connection.ask(request)
        idle.append(connection)
        return time.perf_counter() - due

    tasks = []
    for number, request in zip(range(int(seconds * RATE)), cycle(asked), strict=False):
        await asyncio.sleep((due := began + number / RATE) - time.perf_counter())
        tasks.append(asyncio.create_task(ask(request, due)))
    taken = await asyncio.gather(*tasks)
    for connection in idle:
        connection.transport.close()
    return taken


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def print_rates(servers: Sequence[tuple[int, int]], seconds: float) -> None:
    print("| Requests | Connections | Records/s | Forest | Ratio | CPU µs a request | Forest |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, size, connections in LOADS:
        asked, counts, costs = requests(size), np.zeros(2), np.zeros(2)
        for _ in range(3):  # in turns, so that a slow spell of the machine falls on both
            for at, (port, pid) in enumerate(servers):
                before = cpu_seconds(pid)
                counts[at] += asyncio.run(flat_out(port, asked, connections, seconds / 3))
                costs[at] += cpu_seconds(pid) - before
        (ours, theirs), costs = counts * size / seconds, costs / counts * 1e6
        print(
            f"| {name} | {connections} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} "
            f"| {costs[0]:,.0f} | {costs[1]:,.0f} |"
        )


def print_latencies(port: int, checkpoint: Path, seconds: float) -> None:
    taken = np.array(asyncio.run(latencies(port, seconds, checkpoint))) * 1000
    median, p99, most = np.percentile(taken, [50, 99, 100])
    print(
        f"\n{RATE} requests/s, {checkpoint.stat().st_size / 1e6:.1f} MB reloaded every "
        f"{RELOAD_SECONDS:g} s: median {median:.1f} ms, p99 {p99:.1f} ms, longest {most:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="for each figure")
    parser.add_argument("--words", type=int, default=0)
    parser.add_argument("--forest", type=int, metavar="PORT", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.forest:
        serve_forest(options.forest)
        return
    with TemporaryDirectory() as folder:
        checkpoint = train(Path(folder), options.words)
        with server("streamlearn", "serve", checkpoint, "--log-level=error", "--port") as ours:
            if not options.words:
                with server("scripts.benchmark.serving", "--forest") as forest:
                    print_rates([ours, forest], options.seconds)
            print_latencies(ours[0], checkpoint, 4 * options.seconds)


if __name__ == "__main__":
    main()
