"""The results, as Markdown."""

import math
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from scripts.benchmark.extras import Extra, seconds
from scripts.benchmark.measure import Contender
from scripts.benchmark.rows import Row

PACKAGES = (
    "streamlearn numba polars kafka-python vowpalwabbit river scikit-learn confluent-kafka orjson"
)
_MET = {True: "yes", False: "**no**", None: ""}


def setting(seed: int, scale: float) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    return (
        f"Seed {seed}, scale {scale:g}. {model[1] if model else platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}. "
        "Figures are medians; of each pair, ours is first. A peer "
        '"on 5%" ran on that share of the records: its time is for all of them at that rate, '
        "with its start-up counted once, and its accuracy is for the share."
    )


def comparisons(rows: Sequence[Row]) -> str:
    header = "Row,What,Records,Peer,Time,µs a record,Ratio,Reach,Met,Accuracy,Peak MB,Runs"
    return _markdown(header.split(","), map(_comparison, rows))


def others(extras: Sequence[Extra]) -> str:
    return _markdown(["Row", "What", "Result", "Reach", "Met", "Runs"], map(_other, extras))


def _comparison(row: Row) -> list[str]:
    opening = [row.name, row.what, f"{row.ours.records:,}"]
    if failure := _failure(row.contenders):
        return [*opening, failure]
    peer = row.peer
    pair = row.ours, peer
    ratio = peer.median() / row.ours.median()

    def figures(figure: str, form: str) -> str:
        values = [contender.median(figure) for contender in pair]
        return "" if None in values else " / ".join(format(value, form) for value in values)

    return [
        *opening,
        peer.name + (f", on {peer.share:.0%}" if peer.share < 1 else ""),
        " / ".join(seconds(each.median()) for each in pair),
        " / ".join(f"{each.median() / each.records * 1e6:.3g}" for each in pair),
        f"**{math.floor(ratio * 100) / 100:.2f}x**",  # never rounded up to its reach
        f"{row.reach:g}x" if row.reach else "",
        _MET[ratio >= row.reach if row.reach else None],
        figures("accuracy", ".1%"),
        figures("peak_megabytes", ".0f"),
        " / ".join(str(len(each.runs)) for each in pair),
    ]


def _other(extra: Extra) -> list[str]:
    if failure := _failure(extra.contenders):
        return [extra.name, extra.what, failure]
    text, met = extra.outcome(*extra.contenders)
    runs = str(len(extra.contenders[0].runs))
    return [extra.name, extra.what, text, extra.reach, _MET[met], runs]


def _failure(contenders: Iterable[Contender]) -> str:
    return "; ".join(f"**failed**: {each.name}" for each in contenders if each.failed)


def _markdown(header: list[str], lines: Iterable[list[str]]) -> str:
    padded = (cells + [""] * (len(header) - len(cells)) for cells in lines)
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *padded)
    )
