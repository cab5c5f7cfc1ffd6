"""Runs `streamlearn replay` as a user would, and scores the predictions that it writes."""

import json
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.accuracy.scoring import Answer, Figures, score
from scripts.accuracy.streams import GENERAL, RARE, SHUTTLE, Stream, flips
from scripts.benchmark.measure import STREAMLEARN, last_line, run_process

MOST_LABELS = 10
"""Of the streams whose log loss is given."""


@dataclass(frozen=True)
class Replay:
    title: str
    families: tuple[str, ...]
    options: tuple[str, ...] = ()
    command: Path = STREAMLEARN
    released: bool = False
    """Release 0.1.0 has no `--top`, and must not import this tree."""

    def run(self, stream: Stream, path: Path) -> Figures:
        """There is no log loss unless every label's probability was asked for."""
        every_label = not self.released and stream in GENERAL + RARE
        options = [*stream.options(), *self.options, *[f"--top={MOST_LABELS}"] * every_label]
        with TemporaryDirectory() as folder:
            output = Path(folder, "predictions.jsonl")
            finished = run_process(
                [self.command, "replay", path, *options, "--predictions", output],
                {"PYTHONPATH": ""} if self.released else {},
            )
            with output.open(encoding="utf-8") as lines:
                pairs = zip(stream.labels(path), map(json.loads, lines), strict=True)
                figures = score(starmap(_answer, pairs), stream in RARE)
        summary = json.loads(last_line(finished.stdout))
        figures |= {name: summary[name] for name in ("state", "rolling_accuracy")}
        if stream is SHUTTLE:
            flipped = flips(figures["records"])
            figures["flipped"] = [bool(flipped[at["record"] - 1]) for at in summary["suspects"]]
        if not every_label:
            del figures["log_loss"]
        return figures | {"megabytes": finished.cost.peak_megabytes}


def _answer(truth: object, line: dict) -> Answer:
    probabilities = {entry["label"]: entry["probability"] for entry in line.get("top", ())}
    return Answer(truth, line["prediction"], probabilities, line.get("score") or 0.0)


OURS = {
    "ours": Replay("streamlearn", ("general", "rare", "words", "verdicts")),
    "line": Replay("`--line`", ("general", "rare"), ("--line",)),
    "margin": Replay("`--margin 1`", ("words",), ("--margin=1",)),
}


def release(command: Path) -> Replay:
    return Replay("0.1.0", ("general",), command=command, released=True)
