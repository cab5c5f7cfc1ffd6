"""A partition's checkpoint as compressed bytes."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import zstandard
from msgspec.structs import replace

from streamlearn.checkpoint.encoding import Unreadable, decode, encode
from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.run import Checkpoint, SavedPartition, SavedProgress
from streamlearn.fields.repeats import FIRST_JUDGED_AT
from streamlearn.group.mix import ORIGIN, PartitionState
from streamlearn.learner.learner import lowered
from streamlearn.run.options import ModelOptions
from streamlearn.run.session import Session
from streamlearn.stream import Json

_MOST_UNPACKED_BYTES = 1 << 31


def judged_fields(decoder: SavedDecoder) -> dict[str, bool]:
    tallies = decoder.tallies.items()
    return {name: tally.out for name, tally in tallies if tally.values >= FIRST_JUDGED_AT}


def pack(session: Session, place: SavedPartition, start: Json | None = None) -> bytes:
    saved = session.saved()
    assert saved.progress
    # The sums that await a proof can outweigh the model, and are soon collected again.
    saved.progress.watch.prover.sums = None
    saved.partition, saved.position, saved.report.labels = place, start, {}
    return zstandard.compress(encode(saved), 1)


def _decompressed(packed: bytes) -> bytes:
    if not packed.startswith(zstandard.FRAME_HEADER):  # format 1
        return zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES)
    if zstandard.frame_content_size(packed) > _MOST_UNPACKED_BYTES:
        raise zstandard.ZstdError
    return zstandard.decompress(packed)


def _with_full_limit(learner: SavedLearner, max_features: int) -> SavedLearner:
    """Format 1 lowered the limit to fit one message. Once features are hashed, it has to stay."""
    full = 1 + learner.hidden + max_features, max(max_features // 8, 1)
    limit, buckets = lowered(*full, len(learner.labels), curves=True)
    if learner.hashing or learner.limit >= limit:
        return learner
    return replace(learner, limit=limit, buckets=buckets)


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
            raise Unreadable(f"{name} was deleted, or lacks a part.")
        try:
            data = _decompressed(packed)
        except (zlib.error, zstandard.ZstdError):
            raise Unreadable(f"{name} is damaged, or streamlearn did not write it.") from None
        saved = decode(data, name)
        if not (saved.partition and saved.learner and saved.progress):
            raise Unreadable(f"{name} was not written by a worker of a group.")
        saved.learner = _with_full_limit(saved.learner, saved.options.max_features)
        return cls(saved, saved.partition, saved.learner, saved.progress)

    @cached_property
    def model_options(self) -> ModelOptions:
        return ModelOptions.restored(self.checkpoint.options)

    @cached_property
    def state(self) -> PartitionState:
        tally, report = self.progress.watch.tally, self.checkpoint.report
        judged = judged_fields(self.checkpoint.fields)
        return PartitionState(self.place, self.learner, tally, report, judged)


def origin(session: Session, start: Json | None) -> bytes:
    """The snapshot that fixes a group's options, its topic, and where its partitions begin."""
    known = np.array([session.monitor.model.learner.saved().line.seen])
    return pack(session, SavedPartition(ORIGIN, 0, None, known, 0), start)
