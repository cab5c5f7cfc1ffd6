"""Times contenders, taking turns, and checks that each did all its work."""

import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Self

STREAMLEARN = Path(sys.executable).with_name("streamlearn")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float | None = None
    peak_megabytes: float | None = None
    accuracy: float | None = None

    def scored(self, accuracy: float | None, records: int, expected: int) -> Self:
        if records != expected:
            raise RuntimeError(f"it got through {records:,} records, not {expected:,}")
        return replace(self, accuracy=accuracy)


@dataclass(eq=False)
class Contender:
    """One program on one input. Rows that share a contender share its runs."""

    name: str
    records: int
    run: Callable[[], Measurement]
    once: bool = False
    share: float = 1.0
    """Of `records`, what a slow peer really reads. Its time is for all of them, at that rate."""
    prepare: Callable[[], object] = lambda: None
    """Writes the files that it reads, if they are not there."""
    runs: list[Measurement] = field(default_factory=list)
    failed: bool = False

    def median(self, figure: str = "seconds") -> float | None:
        values = [getattr(run, figure) for run in self.runs]
        return None if None in values else median(values)


def race(contenders: Iterable[Contender], repeats: int, patience: float) -> None:
    """Round after round, so that a slow spell of the machine falls on all alike."""
    distinct = list(dict.fromkeys(contenders))
    for turn in range(1, repeats + 1):
        for contender in distinct:
            spent = sum(run.seconds for run in contender.runs)
            if contender.failed or (turn > 1 and (contender.once or spent >= patience)):
                continue
            print(f"round {turn}: {contender.name}: ", end="", file=sys.stderr, flush=True)
            try:
                contender.runs.append(contender.run())
                print(f"{contender.runs[-1].seconds:.3f} s", file=sys.stderr)
            except Exception:  # the table shows the failure, and keeps the other figures
                contender.failed = True
                traceback.print_exc()


@dataclass(frozen=True)
class Finished:
    cost: Measurement
    stdout: str
    stderr: str


def environment(extra: Mapping[str, str] = {}) -> dict[str, str]:
    """Without the variables that would move streamlearn off its defaults.

    Bytecode is kept, as in an installed package: compiling the source is no part of a run.
    """
    ignored = ("STREAMLEARN_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: text for name, text in os.environ.items() if not name.upper().startswith(ignored)}
    return kept | dict(extra)


def run_process(command: Sequence[object], variables: Mapping[str, str] = {}) -> Finished:
    """A whole process, from start to exit, in an empty working folder.

    GNU time stands between because Linux counts a parent's memory into its child's peak.
    """
    with TemporaryDirectory() as folder:
        usage, stdout, stderr = (Path(folder, name) for name in ("usage", "stdout", "stderr"))
        timed = ["time", "-f", "%U %S %M", "-o", usage, *map(str, command)]
        with stdout.open("wb") as out, stderr.open("wb") as err:
            os.sync()  # writing back an earlier run's files is not this run's work
            began = time.perf_counter()
            process = subprocess.run(
                timed, stdout=out, stderr=err, cwd=folder, env=environment(variables)
            )
            seconds = time.perf_counter() - began
        if process.returncode:
            raise RuntimeError(f"{timed[5:]} failed:\n{stderr.read_text()[-2000:]}")
        user, system, kibibytes = map(float, usage.read_text().split())
        cost = Measurement(seconds, user + system, kibibytes * 1024 / 1e6)
        return Finished(cost, stdout.read_text(), stderr.read_text())


def last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]
