"""Draws a run with matplotlib: verdicts, figures and updates, one above the other."""

import textwrap
import warnings
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from streamlearn.display.measures import (
    BASELINES,
    PERCEPTRONS,
    RANKING,
    Measure,
    compared,
    grouped_fields,
)
from streamlearn.display.wording import counted, counts, printable
from streamlearn.stream import Json

_OURS, _DRIFT, _INK, _FAINT = "#1565c0", "#8e44ad", "#24292f", "#6e7781"
_COMPARED = ("#e67e22", "#16a085", "#c2185b", "#795548")
_LINES: dict[str, dict[str, Any]] = {
    "majority_accuracy": {"color": "#57606a", "linewidth": 1},
    "no_change_accuracy": {"color": "#afb8c1", "linewidth": 1},
    "line_accuracy": {"color": "#cf222e", "linewidth": 1.3, "linestyle": "dotted"},
    "curves_accuracy": {"color": "#1a7f37", "linewidth": 1.3, "linestyle": "dotted"},
    "average_precision": {"linestyle": "dashed"},
}
_STATES = {
    "learning": "#b6d4f0",
    "converged": "#5cb87a",
    "cycling": "#e06c63",
    "stalled": "#f0c05a",
}
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a $ in a user's name is a $
    "svg.fonttype": "none",
    "font.size": 10,
    "text.color": _INK,
    "axes.labelcolor": _FAINT,
    "axes.edgecolor": "#d0d7de",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#eaeef2",
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_FEW_POINTS = 12


@dataclass(frozen=True)
class Run:
    title: str
    reports: list[Json]
    """The last of them is the summary."""
    epochs: list[Json]
    states: list[Json]
    drifts: list[Json]


def save(run: Run, path: Path, maker: str) -> None:
    metadata = {"Creator" if path.suffix.lower() == ".svg" else "Software": maker}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        _figure(run).savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.2, metadata=metadata)


def _figure(run: Run) -> Figure:
    summary = run.reports[-1]
    panels = _panels(summary)
    heights = (1.1, 0.22, 3.4, *[2.4 if len(panel) > 3 else 1.4 for panel in panels[1:]], 1.4)
    figure = Figure(figsize=(10, 0.8 * sum(heights) + 0.5), layout="constrained")
    heading, verdicts, *middle, updates = figure.subplots(len(heights), height_ratios=heights)
    _draw_heading(heading, run.title, summary)
    for axes, measures in zip(middle, panels, strict=True):
        axes.sharex(verdicts)
        _draw_figures(axes, run, measures)
        axes.tick_params(labelbottom=bool(run.epochs) and axes is middle[-1])
    _draw_verdicts(verdicts, run)
    verdicts.set_xlim(_first_record(run), max(summary["records"], _first_record(run) + 1))
    if run.epochs:
        _count_along(middle[-1], "records")
        _draw_passes(updates, run.epochs)
    else:
        updates.sharex(verdicts)
        _draw_updates(updates, run)
    updates.set_ylim(0, max(1, updates.get_ylim()[1]))
    updates.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    updates.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    updates.grid(axis="y")
    figure.align_ylabels()
    return figure


def _panels(summary: Json) -> list[list[Measure]]:
    """What each panel draws: accuracies, ranking or log loss, the leading figure's first."""
    panels: dict[object, list[Measure]] = {}
    for measure in (Measure(field) for group in grouped_fields(summary) for field in group):
        others = (
            [] if measure.field in BASELINES + PERCEPTRONS else compared(summary, measure.field)
        )
        kind = measure.is_accuracy, measure.field in RANKING
        panels.setdefault(kind, []).extend([measure, *others])
    return list(panels.values())


def _first_record(run: Run) -> int:
    """Zero, unless the run was resumed so late that most of the picture would be empty."""
    first, last = run.reports[0]["records"], run.reports[-1]["records"]
    return int(first) if last / 2 < first < last and len(run.reports) > 2 else 0


def _draw_heading(axes: Axes, title: str, summary: Json) -> None:
    axes.axis("off")
    verdict = f"{summary['state'].capitalize()}. {printable(summary['message'])}"
    name = printable(title)
    lines: list[tuple[float, str, dict[str, Any]]] = [
        (1.0, name if len(name) <= 70 else name[:69] + "…", {"size": 14, "weight": "bold"}),
        (0.66, " · ".join(counts(summary)), {"color": _FAINT}),
        (0.4, textwrap.fill(verdict, 115, max_lines=2, placeholder=" …"), {"size": 9.5}),
    ]
    for height, text, style in lines:
        axes.text(0, height, text, va="top", **style)


def _draw_verdicts(axes: Axes, run: Run) -> None:
    opening = run.reports[0]
    resumed = not run.states or opening["records"] < run.states[0]["records"]
    starts = [_first_record(run), *(event["records"] for event in run.states)]
    names = [opening["state"] if resumed else "learning", *(e["state"] for e in run.states)]
    last = run.reports[-1]["records"]
    # A verdict on the very last record, as under --epochs, must still be seen.
    starts[-1] = min(starts[-1], last - (last - starts[0]) / 100)
    spans = list(zip(names, starts, [*starts[1:], last], strict=True))
    for state, colour in _STATES.items():
        if own := [(start, end - start) for name, start, end in spans if name == state]:
            axes.broken_barh(own, (0, 1), color=colour, linewidth=0, label=state)
    axes.set_ylim(0, 1)
    axes.axis("off")
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(_STATES),
        borderpad=0,
        borderaxespad=0.3,
        handlelength=0.8,
    )


def _draw_figures(axes: Axes, run: Run, measures: list[Measure]) -> None:
    summary, records = run.reports[-1], [report["records"] for report in run.reports]
    colours = dict(zip(summary.get("compared", ()), cycle(_COMPARED)))
    for measure in measures:
        style: dict[str, Any] = {"color": _OURS, "linewidth": 1.8}
        if measure.model is not None:
            style = {"color": colours[measure.model], "linewidth": 1.2}
        name = textwrap.fill(measure.label(summary), 24, max_lines=2, placeholder="…")
        axes.plot(
            records,
            np.array([measure.value(report) for report in run.reports], dtype=float),
            label=f"{measure.text(summary)}  {name}",
            zorder=3 if measure == measures[0] else 2,
            **_markers(records),
            **style | _LINES.get(measure.field, {}),
        )
    _draw_drifts(axes, run.drifts, named=measures[0].is_accuracy)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if measures[0].is_accuracy:
        low = max(0, min(0.9, axes.get_ylim()[0]))
        axes.set_ylim(low, 1 + (1 - low) / 50)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_ylabel(f"accuracy over the\nlast {counted(summary['window'], 'record')}")
    elif measures[0].field in RANKING:
        axes.set_ylim(0, 1.02)
        axes.set_ylabel("ranking")
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 0.01))
        axes.set_ylabel("log loss")
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)


def _draw_drifts(axes: Axes, drifts: list[Json], named: bool = False) -> None:
    """Lines across the panel; when they are so many as to hide it, ticks along its foot."""
    if drifts:
        few = len(drifts) <= _FEW_POINTS
        axes.vlines(
            [event["records"] for event in drifts],
            0,
            1 if few else 0.04,
            transform=axes.get_xaxis_transform(),
            colors=_DRIFT,
            linestyles="dashed" if few else "solid",
            linewidth=1,
            label="drift" if named else "",
        )


def _draw_updates(axes: Axes, run: Run) -> None:
    records = [report["records"] for report in run.reports]
    updates = [report["updates"] for report in run.reports]
    if _first_record(run) == 0:
        records, updates = [0, *records], [0, *updates]
    axes.plot(records, updates, color=_OURS, linewidth=1.5)
    axes.fill_between(records, updates, color=_OURS, alpha=0.1, linewidth=0)
    _draw_drifts(axes, run.drifts)
    axes.set_ylabel("updates so far")
    _count_along(axes, "records")


def _draw_passes(axes: Axes, epochs: list[Json]) -> None:
    passes = [event["epoch"] for event in epochs]
    updates = [event["epoch_updates"] for event in epochs]
    if len(passes) > 100:
        axes.fill_between(passes, updates, step="mid", color=_OURS, alpha=0.75, linewidth=0)
    else:
        bars = axes.bar(passes, updates, width=0.7, color=_OURS, alpha=0.75)
        if len(passes) <= 2 * _FEW_POINTS:
            axes.bar_label(bars, fmt="{:,.0f}", color=_FAINT, size=8, padding=2)
            axes.margins(y=0.2)
    axes.set_xlim(passes[0] - 0.5, passes[-1] + 0.5)
    axes.set_ylabel("updates in the pass")
    _count_along(axes, "pass")


def _markers(records: list[int]) -> dict[str, Any]:
    return {"marker": "o", "markersize": 4, "clip_on": False} if len(records) <= _FEW_POINTS else {}


def _count_along(axes: Axes, name: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel(name)
