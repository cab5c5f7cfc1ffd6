"""Contenders that read a file, each as a whole process."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.benchmark.data import JSON_LABEL, Records
from scripts.benchmark.measure import STREAMLEARN, Contender, Measurement, last_line, run_process

PEERS = (sys.executable, Path(__file__).with_name("peers.py"))


def run_learner(command: Sequence[object], expected: int, share: float = 1.0) -> Measurement:
    """For us and the Python peers, whose last line of output is a summary.

    A peer that reads a `share` of the records has its loop's time scaled up, but not its start-up.
    """
    finished = run_process(command)
    summary = json.loads(last_line(finished.stdout))
    cost = finished.cost.scored(summary["accuracy"], summary["records"], expected)
    if share == 1:
        return cost
    seconds = cost.seconds + summary["loop_seconds"] * (1 / share - 1)
    return replace(cost, seconds=seconds, cpu_seconds=None)


@dataclass(frozen=True)
class Files:
    folder: Path

    def replay(self, records: Records, suffix: str, *options: str) -> Contender:
        name = " ".join(["replay", f"{records.kind}.{suffix}", *options])
        label = ("--label", JSON_LABEL) if suffix.endswith("jsonl") else ()
        text = ("--text", "text") if records.kind == "text" else ()
        good = records.count - (records.count // 100 if suffix == "bad.csv" else 0)

        path = partial(records.file, self.folder, suffix)

        def run() -> Measurement:
            return run_learner([STREAMLEARN, "replay", path(), *label, *text, *options], good)

        return Contender(name, records.count, run, prepare=path)

    def first_replay(self, records: Records) -> Contender:
        def run() -> Measurement:
            command = [STREAMLEARN, "replay", records.file(self.folder, "csv")]
            with TemporaryDirectory() as cache:
                return run_process(command, {"NUMBA_CACHE_DIR": cache}).cost

        return Contender("replay with nothing compiled", records.count, run, once=True)

    def predict(self, records: Records) -> Contender:
        def run() -> Measurement:
            with TemporaryDirectory() as folder:
                model = Path(folder, "model")
                training = records.times(0.01).file(self.folder, "csv")
                run_process([STREAMLEARN, "replay", training, "--checkpoint", model])
                path = records.file(self.folder, "csv")
                finished = run_process([STREAMLEARN, "predict", model, path])
            return finished.cost.scored(None, finished.stdout.count("\n"), records.count)

        return Contender("predict", records.count, run)

    def forest(self, records: Records, share: float) -> Contender:
        part = records.times(share)
        path, share = partial(part.file, self.folder, "csv"), part.count / records.count

        def run() -> Measurement:
            return run_learner([*PEERS, "forest", path()], part.count, share)

        return Contender("river's ARF", records.count, run, share=share, prepare=path)

    def vowpal_wabbit(self, records: Records, suffix: str = "vw") -> Contender:
        """Its module hands the file to the C++ parser and driver: no record passes through Python.

        With `--binary` or `--oaa` its loss is the share of wrong predictions, each made first.
        Its defaults are as fast here as `--sgd` or another loss, and more accurate.
        """
        options = ["--json"] if suffix == "jsonl" else []
        loss = ["--binary"]
        if records.labels > 2:  # with its default of 18 bits, the labels' weights would collide
            options, loss = ["--oaa", str(records.labels), "-b", "24"], []
        path = partial(records.file, self.folder, suffix)

        def run() -> Measurement:
            command = [sys.executable, "-m", "vowpalwabbit", "-d", path(), *loss, *options]
            finished = run_process(command)
            figures = dict(re.findall(r"^(.+) = (\S+)$", finished.stderr, re.MULTILINE))
            accuracy = 1 - float(figures["average loss"])
            return finished.cost.scored(accuracy, int(figures["number of examples"]), records.count)

        return Contender(" ".join(["Vowpal Wabbit", *options]), records.count, run, prepare=path)
