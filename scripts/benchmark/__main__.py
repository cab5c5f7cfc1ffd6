"""The benchmark's command line."""

import secrets
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from scripts.benchmark import table
from scripts.benchmark.data import Records
from scripts.benchmark.extras import Extra, costs, waits
from scripts.benchmark.files import Files
from scripts.benchmark.measure import race
from scripts.benchmark.rows import Row, avro_rows, file_rows, library_rows, topic_rows
from scripts.benchmark.topics import Topics


@click.command(context_settings={"show_default": True})
@click.option("--seed", type=click.IntRange(0), help="Of the data.  [default: a fresh one]")
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    default=["files", "library", "topics", "costs"],
    help="Rows that start so (csv, dict-plain), or a part; other parts are waits and registry.",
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
    default=2,
    help="A contender is not run again once its runs have taken this many seconds.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the generated files here, and reuse those of the same --seed.",
)
@click.option("--prepare", is_flag=True, help="Only write the files, into --data.")
def main(seed, only, scale, repeats, patience, data, prepare) -> None:
    """Run streamlearn and its peers on the same records, and print the results as Markdown.

    Needs Linux, GNU time, the extra `bench`, about 12 GB of disk, and Java for the Kafka rows.
    """
    seed = secrets.randbelow(10**6) if seed is None else seed
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        files, topics = Files(folder), Topics(folder, stack)
        replays = list(file_rows(files, seed, scale))
        parts = {
            "files": replays,
            "library": list(library_rows(seed, scale)),
            "topics": list(topic_rows(topics, seed, scale)),
            "registry": list(avro_rows(topics, seed, scale)),
            "costs": list(costs(files, topics, replays[0].ours, seed, scale)),
            "waits": list(waits(files, topics, seed, scale)),
        }
        chosen = _choose(parts, only)
        contenders = [each for row in chosen for each in row.contenders]
        for contender in contenders:
            contender.prepare()
        if prepare:
            return
        print(table.setting(seed, scale), flush=True)
        _compile_kernels(files, seed)
        race(contenders, repeats, patience)
    rows = [row for row in chosen if isinstance(row, Row)]
    others = [row for row in chosen if isinstance(row, Extra)]
    if rows:
        print(f"\n{table.comparisons(rows)}")
    if others:
        print(f"\n{table.others(others)}")
    raise SystemExit(any(contender.failed for contender in contenders))


def _choose(parts: dict[str, list], only: tuple[str, ...]) -> list[Row | Extra]:
    rows = [row for part in parts.values() for row in part]
    chosen = set()
    for wanted in only:
        found = parts.get(wanted) or [r for r in rows if f"{r.name}-".startswith(f"{wanted}-")]
        if not found:
            names = ", ".join([*parts, *(row.name for row in rows)])
            raise click.UsageError(f"nothing is named {wanted!r}; there are: {names}")
        chosen |= {row.name for row in found}
    return [row for row in rows if row.name in chosen]


def _compile_kernels(files: Files, seed: int) -> None:
    """Compiling happens once after installing, and has a row of its own."""
    for kind, suffix in (("mixed", "jsonl"), ("mixed", "csv"), ("text", "csv")):
        files.replay(Records(kind, 2000, seed), suffix).run()


if __name__ == "__main__":
    main()
