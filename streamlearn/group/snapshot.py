"""A partition's checkpoint as one compressed message."""

import copy
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamlearn.errors import StreamlearnError
from streamlearn.fields.repeats import FIRST_JUDGED_AT
from streamlearn.group.blend import ORIGIN, Standing
from streamlearn.learner.learner import Learner
from streamlearn.learner.mixing import confine
from streamlearn.monitor.tally_kernel import Tally
from streamlearn.records.batch import NO_LABEL
from streamlearn.run import checkpoint
from streamlearn.run.checkpoint import Unreadable
from streamlearn.run.options import Recipe
from streamlearn.run.session import Session
from streamlearn.stream import Json

FINDING = ("state", "message", "witness", "period", "margin_bound")
_MOST_UNPACKED_BYTES = 1 << 29
_SHORT_NAME = 40


def finding_in(report: Json) -> Json:
    return {field: report[field] for field in FINDING}


def judged_fields(decoder: Json) -> dict[str, bool]:
    tallies = decoder["tallies"].items()
    return {name: tally["out"] for name, tally in tallies if tally["values"] >= FIRST_JUDGED_AT}


def pack(session: Session, place: Json, room: int) -> bytes:
    """Within `room` bytes, if `Capacity` has confined the model. `place` comes back as it is."""
    state = session.state()
    watch, learner = state["watch"], state["model"]["learner"]
    # The sums that await a proof can outweigh the model, and are soon collected again.
    prover = copy.copy(session.watch.prover)
    prover.clear(prover.resting_until)
    watch["prover"] = prover.state()
    watch["tally"]["window"] = (watch["tally"]["window"] - NO_LABEL).astype("<u2").view(np.uint8)
    state["decoder"]["labels"]["values"] = state["labels"] = None  # the learner has them too
    state |= {"report": finding_in(state["report"]), "place": place}
    for _ in _ever_leaner(state, learner):
        if len(packed := zlib.compress(checkpoint.encode(state), 1)) <= room:
            return packed
    raise StreamlearnError(
        f"Even the leanest snapshot takes {len(packed):,} bytes, and a message holds {room:,}. "
        "Raise the state topic's max.message.bytes."
    )


def _ever_leaner(state: Json, learner: Json) -> Iterator[None]:
    """Gives up, step by step, what has no bound that a model's size would imply."""
    yield
    decoder = state["decoder"]
    decoder["survey"] |= {"reported": True, "profiles": {}, "told": {}}
    for tally in decoder["tallies"].values():
        if tally["values"] < FIRST_JUDGED_AT:
            tally["values"] = 0
        tally |= {"sketch": [], "settled": tally["values"] > 0}
    yield
    learner["names"] = [_shortened(str(name)) for name in learner["names"]]
    yield
    smaller = Learner.restore(learner)
    limit, features = smaller.model.limit, smaller.model.size - smaller.model.hidden
    while (features := features * 3 // 4) > 4:
        confine(smaller, smaller.model.hidden + features)
        smaller.model.limit = limit
        learner |= smaller.state()
        yield


def _shortened(name: str) -> str:
    return name if len(name) <= _SHORT_NAME else name[: _SHORT_NAME - 1] + "…"


@dataclass
class Snapshot:
    state: Json
    """What a `Session` resumes from."""
    place: Json

    @classmethod
    def unpack(cls, packed: bytes | None, name: str) -> Self:
        if packed is None:
            raise Unreadable(f"{name} was deleted.")
        try:
            data = zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES)
        except zlib.error:
            raise Unreadable(f"{name} is damaged, or streamlearn did not write it.") from None
        state = checkpoint.decode(data, name)
        if "place" not in state or state["recipe"]["model"] is not None:
            raise Unreadable(f"{name} was not written by a worker of a group.")
        tally, labels = state["watch"]["tally"], state["model"]["learner"]["labels"]
        tally["window"] = tally["window"].view("<u2").astype(np.int64) + NO_LABEL
        state["labels"] = labels
        state["decoder"]["labels"]["values"] = [label for label in labels if label is not None]
        return cls(state, state["place"])

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.from_json(self.state["recipe"])

    @cached_property
    def standing(self) -> Standing:
        state, place = self.state, self.place
        return Standing(
            place["partition"],
            place["offset"],
            Learner.restore(state["model"]["learner"]),
            place["known"],
            place["clock"],
            Tally.restore(state["watch"]["tally"]),
            state["rejected"],
            state["report"],
            judged_fields(state["decoder"]),
        )


def origin(session: Session, position: Json, room: int) -> bytes:
    """The snapshot that fixes a group's options, its topic, and where its partitions begin."""
    known = np.array([session.monitor.model.learner.model.seen])
    place = {"partition": ORIGIN, "offset": 0, "known": known, "clock": 0, "position": position}
    return pack(session, place, room)
