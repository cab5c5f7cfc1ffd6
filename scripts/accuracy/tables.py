"""The results as Markdown: a row a stream, and a column a model."""

from collections.abc import Callable, Iterator, Sequence
from statistics import mean

from scripts.accuracy.goals import Goal
from scripts.accuracy.scoring import Figures, Results
from scripts.accuracy.streams import FAMILIES

Cell = Callable[[Callable[[str], float]], str]
"""Words a cell, given what looks up its figures."""


def all_tables(results: Results, titles: dict[str, str]) -> Iterator[str]:
    def table(family: str, corner: str, cell: Cell, means: dict[str, Cell]) -> Iterator[str]:
        streams = [
            s.name for s in FAMILIES[family] if any(s.name in own for own in results.values())
        ]
        models = [name for name in titles if set(streams) & set(results.get(name, ()))]

        def row(heading: str, cell: Cell, over: list[str]) -> list[str]:
            return [heading, *(_mean_cell(results[name], over, cell) for name in models)]

        if streams:
            yield _markdown(
                [corner, *(titles[name] for name in models)],
                *(row(stream, cell, [stream]) for stream in streams),
                *(row(heading, cell, streams) for heading, cell in means.items()),
            )

    def accuracy(figure: Callable[[str], float]) -> str:
        return f"{100 * figure('accuracy'):.1f}"

    def ranking(figure: Callable[[str], float]) -> str:
        return f"{figure('roc_auc'):.2f} / {figure('average_precision'):.2f}"

    losses = {"**Mean log loss**": lambda figure: f"{figure('log_loss'):.3f}"}
    yield from table("general", "Accuracy, %", accuracy, {"**Mean**": accuracy} | losses)
    yield from table("rare", "ROC AUC / average precision", ranking, {"**Mean**": ranking})
    yield from table("words", "Accuracy, %", accuracy, {})


def goals(checked: Sequence[Goal]) -> str:
    rows = ([goal.text, goal.measured, "yes" if goal.met else "**no**"] for goal in checked)
    return _markdown(["Goal", "Measured", "Met"], *rows)


def _mean_cell(own: dict[str, Figures], streams: list[str], cell: Cell) -> str:
    """Empty unless the model has the figures on all these streams."""
    try:
        return cell(lambda figure: mean(own[stream][figure] for stream in streams))
    except KeyError:
        return ""


def _markdown(heading: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
