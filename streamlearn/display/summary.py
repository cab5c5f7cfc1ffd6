"""What a run came to, for a terminal."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

from rich.bar import Bar
from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

from streamlearn.display import listings
from streamlearn.display.measures import (
    BASELINES,
    NAMES,
    RANKING,
    Measure,
    grouped_fields,
    leading_field,
)
from streamlearn.display.terminal import (
    CELL_WIDTH,
    SEPARATOR,
    finding,
    fitted,
    heading,
    one_line,
    plain_console,
    table,
)
from streamlearn.display.wording import counted, counts, duration, percent, printable
from streamlearn.stream import Json

MAX_LABELS = 10
MAX_WEIGHTS = 8
_COMPARED_HEADINGS = NAMES | {"rolling_accuracy": "accuracy"}

Votes = Mapping[str, Mapping[str, float]]


def print_summary(title: str, report: Json, votes: Votes, records: Sequence[Json] = ()) -> None:
    """Print a report's figures and verdict, the strongest `votes`, any witness, and the suspects.

    `records` holds the position, label and record of those that could be looked up.
    """
    console = plain_console()
    seen = counts(report)
    if report.get("seconds") is not None:
        seen.append(duration(report["seconds"]))
    parts: list[RenderableType] = [
        heading(title) if title else "",
        Text(SEPARATOR.join(seen), "dim"),
    ]
    width = fitted("", console).width or console.width
    for section in (
        _figures(report),
        _comparison(report),
        _labels(report["labels"]),
        _weights(votes, report["serving"]),
        _verdict(report),
        listings.witness(report, records, width),
        listings.suspects(report, records, width),
    ):
        if lines := list(section):
            parts += ["", *lines]
    console.print(fitted(Group(*parts), console))


def _figure(header: str = "") -> Column:
    return Column(header, justify="right", no_wrap=True)


def _figures(report: Json) -> Iterator[RenderableType]:
    if not report["records"]:
        return
    rows = table(Column(max_width=40), _figure(), Column(style="dim", max_width=44))
    for fields in grouped_fields(report, "balanced_accuracy", "accuracy"):
        if rows.row_count:
            rows.add_row()
        for measure in map(Measure, fields):
            style = "bold" if measure.field == leading_field(report) else ""
            rows.add_row(
                one_line("  " * (measure.field in BASELINES) + measure.name, style),
                Text(measure.text(report), style),
                one_line(measure.remark(report)),
            )
    yield rows


def _comparison(report: Json) -> Iterator[RenderableType]:
    if not (report["records"] and report.get("compared")):
        return
    ranking = RANKING if len(report["labels"]) == 2 else ()
    fields = list(dict.fromkeys([leading_field(report), *ranking, "log_loss", "rolling_accuracy"]))
    headings = (_figure(_COMPARED_HEADINGS[field]) for field in fields)
    rows = table(Column("model", max_width=CELL_WIDTH), *headings)
    for model in (None, *report["compared"]):
        cells = (Measure(field, model).text(report) for field in fields)
        rows.add_row(one_line(model or "this run's"), *cells, style="" if model else "bold")
    yield rows


def _labels(labels: Mapping[str, Json]) -> Iterator[RenderableType]:
    if not labels:
        return
    rows = table(
        Column("label", max_width=CELL_WIDTH), *map(_figure, ("support", "precision", "recall"))
    )
    for label, row in heapq.nlargest(MAX_LABELS, labels.items(), lambda item: item[1]["support"]):
        rows.add_row(
            one_line(label),
            f"{row['support']:,}",
            percent(row["precision"]),
            percent(row["recall"]),
        )
    yield rows
    if len(labels) > MAX_LABELS:
        yield one_line(f"and {counted(len(labels) - MAX_LABELS, 'rarer label')}", "dim")


def _weights(votes: Votes, serving: str | None) -> Iterator[RenderableType]:
    """Only votes in favour: of two labels, a vote against one is a vote for the other."""
    each = MAX_WEIGHTS if len(votes) <= 2 else max(1, MAX_WEIGHTS // len(votes))
    strongest = heapq.nlargest(
        max(MAX_WEIGHTS, min(len(votes), MAX_LABELS)),
        (
            (weight, feature, label)
            for label, weights in votes.items()
            for feature, weight in heapq.nlargest(each, weights.items(), itemgetter(1))
            if weight > 0
        ),
        itemgetter(0),
    )
    if not strongest:
        return
    rows = table(
        Column("the line's " * (serving == "curves") + "strongest weights", max_width=34),
        Column("vote for", max_width=18),
        _figure(),
        Column(max_width=12),
    )
    for weight, feature, label in strongest:
        size = f"{weight:,.2f}" if 0.01 <= weight < 1e5 else f"{weight:.2g}"
        bar = Bar(strongest[0][0], 0, weight, color="cyan")
        rows.add_row(one_line(feature), one_line(label), size, bar)
    yield rows


def _verdict(report: Json) -> Iterator[RenderableType]:
    yield finding(report["state"], report["message"])
    if report.get("note"):
        yield from ("", Text(printable(report["note"]), "yellow"))
