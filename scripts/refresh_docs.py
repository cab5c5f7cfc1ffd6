"""Write the parts of the docs that come from the code. Tests fail when a page is out of date.

python -m scripts.refresh_docs
"""

from pathlib import Path

import click

from scripts import experiments
from streamlearn.cli import main
from streamlearn.display.plot import Plot
from streamlearn.run.demo import STORIES, StorySource
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.runner import Runner
from streamlearn.run.session import Session

DOCS = Path(__file__).parents[1] / "docs"


def commands_page() -> str:
    root = click.Context(main, info_name="streamlearn", terminal_width=100, **main.context_settings)
    parts = [
        "# Commands",
        "This page is the commands' own `--help`. In a variable, separate the values of an option "
        "that repeats with spaces.",
        f"```text\n{root.get_help()}\n```",
    ]
    for name, command in main.commands.items():
        text = click.Context(command, root, name).get_help()
        parts += [f"## {name}", f"```text\n{text}\n```"]
    return "\n\n".join(parts)


def draw_picture() -> None:
    plot = Plot(DOCS / "run.png", "The demo's second stream")
    session = Session(ModelOptions(window=200), RunOptions(every=25), [plot])
    Runner(session, None, lambda: False).run(StorySource(STORIES[1], lambda: None))


PAGES = {"commands.md": commands_page, "experiments.md": experiments.page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page() + "\n", encoding="utf-8")
    draw_picture()
