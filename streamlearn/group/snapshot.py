"""A partition's checkpoint as one compressed message."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from streamlearn.checkpoint.encoding import Unreadable, decode, encode
from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint, SavedPartition, SavedProgress
from streamlearn.errors import StreamlearnError
from streamlearn.fields.repeats import FIRST_JUDGED_AT
from streamlearn.group.mix import ORIGIN, PartitionState
from streamlearn.learner.mixing import confined
from streamlearn.run.options import Recipe
from streamlearn.run.session import Session
from streamlearn.stream import Json

_MOST_UNPACKED_BYTES = 1 << 29
_SHORT_NAME = 40


def judged_fields(decoder: SavedDecoder) -> dict[str, bool]:
    tallies = decoder.tallies.items()
    return {name: tally.out for name, tally in tallies if tally.values >= FIRST_JUDGED_AT}


def pack(session: Session, place: SavedPartition, room: int, start: Json | None = None) -> bytes:
    """Within `room` bytes, if `Capacity` has confined the model."""
    saved = session.saved()
    assert saved.progress and saved.learner
    # The sums that await a proof can outweigh the model, and are soon collected again.
    saved.progress.watch.prover.sums = None
    saved.partition, saved.position, saved.report.labels = place, start, {}
    for learner in _ever_leaner(saved.fields, saved.learner):
        if len(packed := zlib.compress(encode(replace(saved, learner=learner)), 1)) <= room:
            return packed
    raise StreamlearnError(
        f"Even the leanest snapshot takes {len(packed):,} bytes, and a message holds {room:,}. "
        "Raise the state topic's max.message.bytes."
    )


def _ever_leaner(decoder: SavedDecoder, learner: SavedLearner) -> Iterator[SavedLearner]:
    """Gives up, step by step, what has no bound that a model's size would imply."""
    yield learner
    decoder.survey = replace(decoder.survey, reported=True, profiles={}, told={})
    for tally in decoder.tallies.values():
        if tally.values < FIRST_JUDGED_AT:
            tally.values = 0
        tally.sketch, tally.settled = [], tally.values > 0
    yield learner
    yield (learner := replace(learner, names=[_shortened(str(name)) for name in learner.names]))
    features = len(learner.names) - learner.hidden
    while (features := features * 3 // 4) > 4:
        learner = replace(confined(learner, learner.hidden + features), limit=learner.limit)
        yield learner


def _shortened(name: str) -> str:
    return name if len(name) <= _SHORT_NAME else name[: _SHORT_NAME - 1] + "…"


@dataclass
class Snapshot:
    """A checkpoint, and the parts of it that a snapshot is sure to have."""

    checkpoint: Checkpoint
    place: SavedPartition
    learner: SavedLearner
    progress: SavedProgress

    @classmethod
    def unpack(cls, packed: bytes | None, name: str) -> Self:
        if packed is None:
            raise Unreadable(f"{name} was deleted.")
        try:
            data = zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES)
        except zlib.error:
            raise Unreadable(f"{name} is damaged, or streamlearn did not write it.") from None
        saved = decode(data, name)
        if not (saved.partition and saved.learner and saved.progress):
            raise Unreadable(f"{name} was not written by a worker of a group.")
        return cls(saved, saved.partition, saved.learner, saved.progress)

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.restored(self.checkpoint.options)

    @cached_property
    def state(self) -> PartitionState:
        tally, report = self.progress.watch.tally, self.checkpoint.report
        judged = judged_fields(self.checkpoint.fields)
        return PartitionState(self.place, self.learner, tally, report, judged)


def origin(session: Session, start: Json | None, room: int) -> bytes:
    """The snapshot that fixes a group's options, its topic, and where its partitions begin."""
    known = np.array([session.monitor.model.learner.saved().line.seen])
    return pack(session, SavedPartition(ORIGIN, 0, None, known, 0), room, start)
