"""The contracts between the runner and what it joins: one source, and any number of sinks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from streamlearn.checkpoint.run import SavedOutput
from streamlearn.jit import Floats, Ints
from streamlearn.records.batch import NO_PARTITION, Batch, Label, Reject

Json = dict[str, Any]
Chunk_co = TypeVar("Chunk_co", covariant=True)


@dataclass
class Messages:
    """Undecoded JSON records, in the order in which they are to be learned."""

    partition: Any
    """A number; or, after `merged`, an array with one for each message."""
    offsets: Sequence[int]
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None] | None = None
    timestamps: Sequence[int] | None = None
    """Milliseconds, as the broker keeps them."""
    horizon: float = math.inf
    """Seconds. No other partition has unread messages older than this, as far as is known."""
    originals: Sequence[bytes | None] | None = None
    """The messages as they came, if `values` are made from another format."""

    @property
    def partitions(self) -> Ints:
        return np.broadcast_to(self.partition, len(self.offsets))


class Unreadable(bytes):
    """Stands in `Messages.values`, empty, for a message that could not be made JSON."""

    cause: str

    @classmethod
    def because(cls, cause: str) -> "Unreadable":
        value = cls()
        value.cause = cause
        return value


def merged(chunks: Sequence[Messages]) -> Messages:
    """The messages of several partitions as one chunk, by time, each partition in its own order."""
    times = [
        np.maximum.accumulate(chunk.timestamps or [0] * len(chunk.offsets)) for chunk in chunks
    ]
    order = np.argsort(np.concatenate(times), kind="stable")
    rows = order.tolist()

    def in_order(field: str) -> Any:
        if any(getattr(chunk, field) is None for chunk in chunks):
            return None
        items = list(chain.from_iterable(getattr(chunk, field) for chunk in chunks))
        return list(map(items.__getitem__, rows))

    return Messages(
        np.concatenate([chunk.partitions for chunk in chunks])[order],
        *map(in_order, ("offsets", "values", "keys", "timestamps")),
        horizon=min(chunk.horizon for chunk in chunks),
        originals=in_order("originals"),
    )  # type: ignore[misc]


@dataclass(frozen=True)
class Progress:
    done: float | None = None
    """The share of a file that has been read, where its size is known."""
    lag: int | None = None
    """Messages not yet read, on a topic."""
    reachable: bool = True
    stalled: bool = False
    """Messages are waiting, and none has come for a long while."""


class Source(Protocol[Chunk_co]):
    """Where records come from. It is built from the `position` that a checkpoint saved, if any."""

    def read(self) -> Sequence[Chunk_co] | None:
        """The next chunks: none after a quiet quarter of a second at most, and None at the end."""

    def position(self) -> Json:
        """What resumes just after the chunks returned so far, and tells if the input changed."""

    def saved(self) -> None:
        """The present position is now safe in a checkpoint."""

    def progress(self) -> Progress:
        """Never blocks."""

    def close(self) -> None: ...


@dataclass
class Predictions:
    """What was predicted for each record of a batch, before learning from it."""

    batch: Batch
    served: Ints
    """Indexes into `labels`, or `NO_LABEL` where the model had no answer yet."""
    labels: Sequence[Label]
    probabilities: Floats
    rows: Ints | None = None
    """The rows that `served` is for, if not all: a late label's message gets no prediction."""

    @cached_property
    def json_lines(self) -> bytes:
        import polars as pl  # slow to import, and most runs write no predictions

        rows = slice(None) if self.rows is None else self.rows
        where: list[pl.Expr | pl.Series] = [pl.lit('"record":')]
        if NO_PARTITION not in self.batch.partitions[:1]:
            partitions = pl.Series(self.batch.partitions[rows])
            where = [pl.lit('"partition":'), partitions, pl.lit(',"offset":')]
        spelled = pl.Series([*map(_json, self.labels), "null"])
        parts = [
            pl.lit('{"position":{'),
            *where,
            pl.Series(self.batch.offsets[rows]),
            pl.lit("}"),
        ]
        if self.batch.ids is not None:
            ids = self.batch.ids
            chosen = ids if self.rows is None else [ids[row] for row in self.rows]
            parts += [pl.lit(',"id":'), pl.Series(list(map(_json, chosen)), dtype=pl.String)]
        probabilities = pl.Series(np.round(self.probabilities, 6), nan_to_null=True)
        parts += [
            pl.lit(',"prediction":'),
            spelled.gather(self.served),
            pl.lit(',"probability":'),
            probabilities.cast(pl.String).fill_null("null"),
            pl.lit("}\n"),
        ]
        text: str = pl.select(pl.concat_str(parts).str.join("")).item()
        return text.encode()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@dataclass(frozen=True)
class Status:
    report: Json
    progress: Progress
    rate: float
    """Records a second, lately."""
    saved_at: float | None
    """The time of the last checkpoint, in seconds since the epoch."""
    latest_progress: Callable[[], Progress] | None = None
    """For other threads: there is no pulse while the run waits for a broker to acknowledge."""


class Sink:
    """Where a run's output goes. A sink overrides what it cares about."""

    wants_predictions = False

    def event(self, event: Json) -> None:
        """A `report`, `epoch`, `state`, `drift` or `summary`."""

    def predictions(self, predictions: Predictions) -> None:
        """Called only if `wants_predictions`."""

    def reject(self, reject: Reject) -> None: ...

    def counted(self, counts: Mapping[str, int]) -> None:
        """By how much this process has just raised a report's counts, by their field names."""

    def pulse(self, status: Status) -> None:
        """Called a few times a second, busy or idle."""

    def flush(self) -> dict[str, SavedOutput]:
        """Make all output so far durable, or raise. The checkpoint keeps what this returns."""
        return {}

    def close(self) -> None:
        """Always called, also after a failure."""
