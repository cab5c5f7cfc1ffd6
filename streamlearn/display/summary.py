"""What a run came to, for a terminal."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

from rich.bar import Bar
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamlearn.display.terminal import (
    SEPARATOR,
    finding,
    fitted,
    heading,
    one_line,
    plain_console,
)
from streamlearn.display.wording import (
    ROLLING,
    UNDEFINED,
    accuracies,
    counted,
    counts,
    duration,
    percent,
    printable,
)
from streamlearn.records.batch import Position, describe
from streamlearn.stream import Json

MAX_LABELS = 10
MAX_WEIGHTS = 8
MAX_POSITIONS = 12
_CELL_WIDTH = 24
_GAP = 2

Votes = Mapping[str, Mapping[str, float]]


def print_summary(
    title: str, report: Json, votes: Votes, contradicting: Sequence[Json] = ()
) -> None:
    """Print a report's figures and verdict, the strongest `votes`, and any witness of a cycle."""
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
        _accuracies(report),
        _labels(report["labels"]),
        _weights(votes),
        _verdict(report),
        _witness(report.get("witness") or [], contradicting, width),
    ):
        if lines := list(section):
            parts += ["", *lines]
    console.print(fitted(Group(*parts), console))


def _table(*columns: Column) -> Table:
    headed = any(column.header for column in columns)
    return Table(*columns, box=None, pad_edge=False, show_header=headed, header_style="dim")


def _figure(header: str = "") -> Column:
    return Column(header, justify="right", no_wrap=True)


def _accuracies(report: Json) -> Iterator[RenderableType]:
    if not report["records"]:
        return
    table = _table(Column(max_width=40), _figure(), Column(style="dim"))
    for name, share in accuracies(report).items():
        ours = name == ROLLING
        scope = one_line(f"over the last {counted(report['window'], 'record')}" if ours else "")
        style = "bold" if ours else ""
        table.add_row(
            one_line(name if ours else f"  {name}", style), Text(percent(share), style), scope
        )
    table.add_row(one_line("balanced accuracy"), percent(report["balanced_accuracy"]))
    table.add_row(one_line("accuracy from the start"), percent(report["accuracy"]))
    yield table


def _labels(labels: Mapping[str, Json]) -> Iterator[RenderableType]:
    if not labels:
        return
    table = _table(
        Column("label", max_width=_CELL_WIDTH), *map(_figure, ("support", "precision", "recall"))
    )
    for label, row in heapq.nlargest(MAX_LABELS, labels.items(), lambda item: item[1]["support"]):
        table.add_row(
            one_line(label),
            f"{row['support']:,}",
            percent(row["precision"]),
            percent(row["recall"]),
        )
    yield table
    if len(labels) > MAX_LABELS:
        yield one_line(f"and {counted(len(labels) - MAX_LABELS, 'rarer label')}", "dim")


def _weights(votes: Votes) -> Iterator[RenderableType]:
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
    table = _table(
        Column("strongest weights", max_width=34),
        Column("vote for", max_width=18),
        _figure(),
        Column(max_width=12),
    )
    for weight, feature, label in strongest:
        size = f"{weight:,.2f}" if 0.01 <= weight < 1e5 else f"{weight:.2g}"
        bar = Bar(strongest[0][0], 0, weight, color="cyan")
        table.add_row(one_line(feature), one_line(label), size, bar)
    yield table


def _verdict(report: Json) -> Iterator[RenderableType]:
    yield finding(report["state"], report["message"])
    if report.get("note"):
        yield from ("", Text(printable(report["note"]), "yellow"))


def _witness(
    witness: Sequence[Position], records: Sequence[Json], width: int
) -> Iterator[RenderableType]:
    if not witness:
        return
    heading = f"These {len(witness):,} records contradict each other"
    if 0 < len(records) < len(witness):
        heading += f" (here {'is' if len(records) == 1 else 'are'} {len(records)})"
    yield Text(heading + ":", "bold")
    if records:
        yield _records(records, width)
    shown = [record["position"] for record in records]
    if others := [where for where in witness if where not in shown]:
        yield Text(("and " if records else "") + _positions(others), "dim" if records else "")


def _positions(positions: Sequence[Position]) -> str:
    first = positions[:MAX_POSITIONS]
    if "record" in first[0]:
        noun = "record" if len(first) == 1 else "records"
        text = f"{noun} " + ", ".join(str(where["record"]) for where in first)
    else:
        text = "; ".join(map(describe, first))
    return text + (f" and {len(positions) - len(first):,} more" if first != positions else "")


def _records(records: Sequence[Json], width: int) -> Table:
    """A row a record, with as many of its fields as fit."""
    fields = dict.fromkeys(field for record in records for field in record["record"])
    columns = [
        [":".join(records[0]["position"])]
        + [":".join(map(str, record["position"].values())) for record in records],
        ["label", *(printable(record["label"]) for record in records)],
    ]
    room = width - sum(map(_column_width, columns))
    for field in fields:
        cells = [printable(field), *(_cell(record["record"].get(field)) for record in records)]
        room -= _column_width(cells)
        if room < 1:
            columns.append(["…"] * len(cells))
            break
        columns.append(cells)
    table = _table(*(Column(one_line(cells[0]), max_width=_CELL_WIDTH) for cells in columns))
    for row in zip(*(cells[1:] for cells in columns), strict=True):
        table.add_row(*map(one_line, row))
    return table


def _column_width(cells: Sequence[str]) -> int:
    return min(_CELL_WIDTH, max(map(cell_len, cells))) + _GAP


def _cell(value: object) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, float):
        return f"{value:.10g}"
    text = " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    return printable(text[: _CELL_WIDTH + 1])
