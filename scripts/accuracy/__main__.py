"""The accuracy benchmark's command line."""

import hashlib
import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from scripts.accuracy import goals, tables
from scripts.accuracy.ours import OURS, release
from scripts.accuracy.peers import PEERS
from scripts.accuracy.scoring import Figures
from scripts.accuracy.streams import FAMILIES

STREAMS = [stream.name for family in FAMILIES.values() for stream in family]
FILE = click.Path(dir_okay=False, resolve_path=True, path_type=Path)


class Cache:
    """Other programs' results as JSON Lines, which several runs may add to at once."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._kept = {(model, digest): kept for model, digest, kept in map(json.loads, lines)}

    def get(self, model: str, digest: str) -> Figures | None:
        return self._kept.get((model, digest))

    def add(self, model: str, digest: str, figures: Figures) -> None:
        if self._path:
            with self._path.open("a") as file:
                print(json.dumps([model, digest, figures]), file=file)


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder with the files that docs/benchmarks.md lists. Absent ones are skipped.",
)
@click.option(
    "--stream",
    "streams",
    multiple=True,
    type=click.Choice([*FAMILIES, *STREAMS]),
    help="Only this stream or family. Repeats.",
)
@click.option(
    "--model",
    "chosen",
    multiple=True,
    type=click.Choice([*OURS, "release", *PEERS]),
    help="Run only this model; the others are shown as far as --cache has them. Repeats.",
)
@click.option("--cache", type=FILE, help="Keep the peers' results here, and reuse them.")
@click.option("--release", "command", type=FILE, help="The streamlearn command of release 0.1.0.")
def main(data, streams, chosen, cache, command) -> None:
    """Test streamlearn and its peers on the same streams, and print the results as Markdown.

    Needs Linux, GNU time and the extra `bench`. Exits with 1 if a goal is missed.
    """
    models = OURS | {"release": release(command)} | PEERS
    chosen = set(chosen or models) - (set() if command else {"release"})
    cache, results = Cache(cache), defaultdict(dict)
    with TemporaryDirectory() as scratch:
        for family, stream in ((name, s) for name, own in FAMILIES.items() for s in own):
            if streams and not {family, stream.name} & set(streams):
                continue
            if not (path := stream.file(data, Path(scratch))):
                print(f"{stream.name}: skipped, for want of {stream.source}", file=sys.stderr)
                continue
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            for name, model in models.items():
                figures = cache.get(name, digest)
                if not figures and name in chosen and family in model.families:
                    began = time.monotonic()
                    figures = model.run(stream, path)
                    print(
                        f"{stream.name}: {name}: {time.monotonic() - began:.1f} s", file=sys.stderr
                    )
                    if name not in OURS:
                        cache.add(name, digest, figures)
                if figures:
                    results[name][stream.name] = figures
    titles = {name: model.title for name, model in models.items()}
    checked = list(goals.checked(results))
    print(*tables.all_tables(results, titles), tables.goals(checked), sep="\n\n")
    sys.exit(not all(goal.met for goal in checked))


if __name__ == "__main__":
    main()
