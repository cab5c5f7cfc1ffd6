"""A picture of a whole run, gathered in bounded memory and drawn at its end."""

from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.stream import Json, Sink

MAX_EVENTS = 2000  # of each kind: more than the picture has pixels across
MAKER = "Drawn by streamlearn"
"""Stands in a picture's metadata, within its first `_METADATA_BYTES`."""
_METADATA_BYTES = 4096


class Timeline:
    """The last event of each stretch of records. The stretches double when there are too many."""

    def __init__(self) -> None:
        self._stretch = 1
        self._latest: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        self._latest[event["records"] // self._stretch] = event
        while len(self._latest) > MAX_EVENTS:
            self._stretch *= 2
            self._latest = {index // 2: kept for index, kept in self._latest.items()}

    def events(self) -> list[Json]:
        return list(self._latest.values())


class Plot(Sink):
    """Writes a .png or .svg when the summary comes. What can fail is checked before the run."""

    def __init__(self, path: Path, title: str) -> None:
        if path.suffix.lower() not in (".png", ".svg"):
            raise WrongCall(f"--plot {quoted(path.name)}: give a name that ends in .png or .svg")
        if not path.parent.is_dir():
            raise WrongCall(f"--plot: there is no folder {quoted(str(path.parent))}; create it")
        if find_spec("matplotlib") is None:
            raise WrongCall("--plot needs matplotlib: pip install 'streamlearn[plot]'")
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_METADATA_BYTES)
            if start and MAKER.encode() not in start:
                raise WrongCall(
                    f"--plot {quoted(str(path))} would overwrite a file that is not marked as "
                    "streamlearn's plot; give another path, or delete the file"
                )
        self._path = path
        self._title = title
        self._timelines: defaultdict[str, Timeline] = defaultdict(Timeline)

    def event(self, event: Json) -> None:
        kind = event["event"]
        if kind in ("report", "epoch", "summary"):
            if kind != "summary":  # each label has its figures, and there may be a thousand
                event = event | {"labels": {}}
            self._timelines["report"].add(event)
        if kind in ("epoch", "state", "drift"):
            self._timelines[kind].add(event)
        if kind == "summary":
            self._draw()

    def _draw(self) -> None:
        from streamlearn.display.figure import Run, save  # matplotlib is slow to load

        kinds = ("report", "epoch", "state", "drift")
        run = Run(self._title, *(self._timelines[kind].events() for kind in kinds))
        try:
            save(run, self._path, MAKER)
        except OSError as error:
            raise StreamlearnError(
                f"cannot write the plot {quoted(str(self._path))}: {error.strerror}; "
                "give --plot another path"
            ) from error
