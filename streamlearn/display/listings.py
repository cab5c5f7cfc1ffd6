"""The records that a summary names, a witness and the suspects, as rows or by position."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamlearn.display.terminal import CELL_WIDTH, one_line, table
from streamlearn.display.wording import UNDEFINED, printable
from streamlearn.monitor.verdict import CONVERGED
from streamlearn.records.batch import Position, describe
from streamlearn.stream import Json

WITNESS_ROWS, SUSPECT_ROWS = 6, 10
MAX_POSITIONS = 20
_GAP = 2


def wanted(report: Json) -> list[Position]:
    """The positions whose records a summary may show."""
    return (report.get("witness") or [])[:WITNESS_ROWS] + _suspects(report)


def _suspects(report: Json) -> list[Position]:
    """None if the model has stopped erring, since its mistakes were then made while it learned."""
    settled = report["state"] == CONVERGED or report["rolling_accuracy"] == 1
    return [] if settled else report.get("suspects", [])


def witness(report: Json, records: Sequence[Json], width: int) -> Iterator[RenderableType]:
    if positions := report.get("witness"):
        heading = f"These {len(positions):,} records contradict each other"
        yield from _listing(heading, positions, _found(positions, records)[:WITNESS_ROWS], width)


def suspects(report: Json, records: Sequence[Json], width: int) -> Iterator[RenderableType]:
    if positions := _suspects(report):
        labels = "label" if len(positions) == 1 else f"{len(positions)} labels"
        heading = f"Suspects: the {labels} that the model most firmly contradicted"
        yield from _listing(heading, positions, _found(positions, records)[:SUSPECT_ROWS], width)


def _found(positions: Sequence[Position], records: Sequence[Json]) -> list[Json]:
    return [record for where in positions for record in records if record["position"] == where]


def _listing(
    heading: str, positions: Sequence[Position], records: Sequence[Json], width: int
) -> Iterator[RenderableType]:
    yield Text(heading + ":", "bold")
    if records:
        yield _records(records, width)
    shown = [record["position"] for record in records]
    if others := [where for where in positions if where not in shown]:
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
    rows = table(*(Column(one_line(cells[0]), max_width=CELL_WIDTH) for cells in columns))
    for row in zip(*(cells[1:] for cells in columns), strict=True):
        rows.add_row(*map(one_line, row))
    return rows


def _column_width(cells: Sequence[str]) -> int:
    return min(CELL_WIDTH, max(map(cell_len, cells))) + _GAP


def _cell(value: object) -> str:
    if value is None:
        return UNDEFINED
    if isinstance(value, float):
        return f"{value:.10g}"
    text = " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    return printable(text[: CELL_WIDTH + 1])
