"""Building blocks of terminal output, in which every string is plain text."""

from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.table import Column, Table
from rich.text import Text

from streamlearn.display.wording import printable

MAX_WIDTH = 80
CELL_WIDTH = 24
SEPARATOR = " · "
_COLOURS = {
    "learning": "cyan",
    "converged": "green",
    "cycling": "red",
    "stalled": "yellow",
    "drift": "magenta",
}


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def fitted(renderable: RenderableType, console: Console) -> Constrain:
    """Leaves two columns free: the ^C that a terminal echoes must not wrap onto a new line."""
    return Constrain(renderable, min(console.width, MAX_WIDTH) - 2)


def one_line(text: object, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


def table(*columns: Column) -> Table:
    headed = any(column.header for column in columns)
    return Table(*columns, box=None, pad_edge=False, show_header=headed, header_style="dim")


def heading(title: str) -> Group:
    return Group("", one_line(title, "bold underline"))


def finding(name: str, sentence: str) -> Table:
    """A verdict or a drift: its name in colour, and its sentence wrapped beside it."""
    grid = Table.grid(
        Column(width=max(map(len, _COLOURS))), Column(overflow="fold"), padding=(0, 2)
    )
    grid.add_row(Text(name, f"bold {_COLOURS[name]}"), Text(printable(sentence)))
    return grid
