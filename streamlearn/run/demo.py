"""Three small generated streams, one for each thing that can happen to a perceptron."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from streamlearn.jit import FloatTable
from streamlearn.records.batch import NO_PARTITION, Position
from streamlearn.stream import Json, Messages, Progress

CHUNK = 100
MARGIN = 0.03


@dataclass(frozen=True)
class Story:
    title: str
    fields: tuple[str, str]
    labels: tuple[str, str]
    count: int
    side: Callable[[FloatTable], FloatTable]
    """Above 0 for the second label."""


STORIES = (
    Story(
        "1. A line separates the labels: it converges",
        ("sugar", "firmness"),
        ("unripe", "ripe"),
        3000,
        lambda x: x[:, 0] - x[:, 1] / 2,
    ),
    Story(
        "2. Just one switch up lights the lamp: the line cycles, and the curves cure it",
        ("upstairs", "downstairs"),
        ("off", "on"),
        3000,
        lambda x: -x[:, 0] * x[:, 1],
    ),
    Story(
        "3. Tastes change halfway: it drifts, then recovers",
        ("price", "novelty"),
        ("skips", "buys"),
        6000,
        lambda x: np.where(np.arange(len(x)) < len(x) / 2, x[:, 1] - x[:, 0], x[:, 0] - x[:, 1]),
    ),
)


class StorySource:
    """A `Source` of one story's records. `pause` is called between chunks, to let people watch."""

    def __init__(self, story: Story, pause: Callable[[], None]) -> None:
        points = np.random.default_rng(0).uniform(-1, 1, (story.count, 2)).round(2)
        sides = story.side(points)
        self._records = [
            dict(zip(story.fields, point, strict=True)) | {"label": story.labels[side > 0]}
            for point, side in zip(points.tolist(), sides.tolist(), strict=True)
            if abs(side) > MARGIN
        ]
        self._pause, self._read = pause, 0

    def read(self) -> Sequence[Messages] | None:
        self._pause()
        records = self._records[self._read : self._read + CHUNK]
        numbers = range(self._read + 1, self._read + 1 + len(records))
        self._read += len(records)
        values = [msgspec.json.encode(record) for record in records]
        return [Messages(NO_PARTITION, numbers, values)] if records else None

    def look_up(self, positions: list[Position]) -> list[Json]:
        records = {at["record"]: dict(self._records[at["record"] - 1]) for at in positions}
        return [
            {"position": {"record": number}, "label": record.pop("label"), "record": record}
            for number, record in records.items()
        ]

    def position(self) -> Json:
        return {"records": self._read}

    def saved(self, position: Json) -> None:
        pass

    def progress(self) -> Progress:
        return Progress(done=self._read / len(self._records))

    def close(self) -> None:
        pass
