"""The benchmark's command line."""

import secrets
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from scripts.benchmark import table
from scripts.benchmark.data import Records
from scripts.benchmark.extras import extras
from scripts.benchmark.files import Files
from scripts.benchmark.measure import race
from scripts.benchmark.rows import file_rows, library_rows, topic_rows
from scripts.benchmark.topics import Topics


@click.command(context_settings={"show_default": True})
@click.option("--seed", type=click.IntRange(0), help="Of the data.  [default: a fresh one]")
@click.option(
    "--only", multiple=True, metavar="NAME", help="A row (csv-vw), or a family (csv). Repeats."
)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="The fraction of each row's records to use.",
)
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each contender.")
@click.option(
    "--patience",
    type=float,
    default=20,
    help="A contender is not run again once its runs have taken this many seconds.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the generated files here, and reuse those of the same --seed.",
)
def main(seed, only, scale, repeats, patience, data) -> None:
    """Run streamlearn and its peers on the same records, and print the results as Markdown.

    Needs Linux, GNU time, the extra `bench`, about 10 GB of disk, and Java for the Kafka rows.
    """
    seed = secrets.randbelow(10**6) if seed is None else seed
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        files, topics = Files(folder), Topics(folder, stack)
        rows = [
            *file_rows(files, seed, scale),
            *topic_rows(topics, seed, scale),
            *library_rows(seed, scale),
        ]
        others = list(extras(files, topics, rows[0].ours, seed, scale))
        chosen = _choose([row.name for row in (*rows, *others)], only)
        rows = [row for row in rows if row.name in chosen]
        others = [extra for extra in others if extra.name in chosen]

        print(table.setting(seed, scale), flush=True)
        _compile_kernels(files, seed)
        contenders = [each for row in (*rows, *others) for each in row.contenders]
        race(contenders, repeats, patience)
    if rows:
        print(f"\n{table.comparisons(rows)}")
    if others:
        print(f"\n{table.others(others)}")
    raise SystemExit(any(contender.failed for contender in contenders))


def _choose(names: list[str], only: tuple[str, ...]) -> set[str]:
    chosen = set()
    for wanted in only:
        family = {name for name in names if f"{name}-".startswith(f"{wanted}-")}
        if not family:
            raise click.UsageError(f"no row is named {wanted!r}; there are: {', '.join(names)}")
        chosen |= family
    return chosen or set(names)


def _compile_kernels(files: Files, seed: int) -> None:
    """Compiling happens once after installing, and has a row of its own."""
    for kind, suffix in (("numbers", "jsonl"), ("categories", "csv"), ("text", "csv")):
        files.replay(Records(kind, 2000, seed), suffix).run()


if __name__ == "__main__":
    main()
