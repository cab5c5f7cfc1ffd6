"""The contracts between the runner and what it joins: one source, and any number of sinks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from streamlearn.checkpoint.run import SavedOutput
from streamlearn.jit import Floats, FloatTable, Ints
from streamlearn.records.batch import NO_LABEL, NO_PARTITION, Batch, Label, Reject

Json = dict[str, Any]
Headers = Sequence[tuple[str, bytes | None]]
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
    headers: Sequence[Headers | None] | None = None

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
        headers=in_order("headers"),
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
    shut_out: bool = False
    """A worker has been without a place in its group for a long while."""


class Source(Protocol[Chunk_co]):
    """Where records come from. It is built from the `position` that a checkpoint saved, if any."""

    def read(self) -> Sequence[Chunk_co] | None:
        """The next chunks: none after a quiet quarter of a second at most, and None at the end."""

    def position(self) -> Json:
        """What resumes just after the chunks returned so far, and tells if the input changed."""

    def saved(self, position: Json) -> None:
        """This position is now safe in a checkpoint. It may be called from another thread."""

    def progress(self) -> Progress:
        """Never blocks."""

    def close(self) -> None: ...


@dataclass
class Predictions:
    """What was predicted for each record of a batch, before learning from it."""

    batch: Batch
    rows: Ints
    """Those that the rest is for: a late label's message and a rejected record get none."""
    labels: Sequence[Label]
    served: Ints
    """Indexes into `labels`, or `NO_LABEL` where the model had no answer yet."""
    probabilities: Floats
    scores: Floats
    """The positive label's probability; NaN unless there are two labels."""
    by_label: FloatTable
    top: int
    """How many of the likeliest labels to list. Above 0, `by_label` has all their probabilities."""
    reasons: Sequence[list[Json]] | None = None

    @cached_property
    def json_lines(self) -> bytes:
        import polars as pl  # slow to import, and most runs write no predictions

        rows, batch, answered = self.rows, self.batch, self.served != NO_LABEL

        def numbers(values: Floats) -> pl.Series:
            rounded = np.where(answered, np.round(values, 6), np.nan)
            return pl.Series(rounded, nan_to_null=True).cast(pl.String)

        def member(name: str, values: pl.Series) -> pl.Expr:
            """Null, and so left out, where the value is."""
            return pl.concat_str(pl.lit(f',"{name}":'), values)

        parts: list[pl.Expr | pl.Series] = [pl.lit('{"position":{"record":')]
        if NO_PARTITION not in batch.partitions[:1]:
            partitions = pl.Series(batch.partitions[rows])
            parts = [pl.lit('{"position":{"partition":'), partitions, pl.lit(',"offset":')]
        parts += [pl.Series(batch.offsets[rows]), pl.lit("}")]
        if (ids := batch.ids) is not None:
            chosen = ids if len(rows) == len(ids) else [ids[row] for row in rows]
            parts.append(member("id", pl.Series(list(map(_json, chosen)), dtype=pl.String)))
        spelled = pl.Series([*map(_json, self.labels), "null"])
        scores = numbers(self.scores)
        parts += [
            member("prediction", spelled.gather(self.served)),
            member("probability", numbers(self.probabilities).fill_null("null")),
            member("score", scores.set(pl.Series(~answered), "null")),
        ]
        if self.top:
            parts.append(member("top", pl.Series(list(map(_json, self.tops())), dtype=pl.String)))
        if self.reasons is not None:
            parts.append(
                member("reasons", pl.Series(list(map(_json, self.reasons)), dtype=pl.String))
            )
        lines = pl.concat_str([*parts, pl.lit("}\n")], ignore_nulls=True)
        text: str = pl.select(lines.str.join("")).item()
        return text.encode()

    def tops(self) -> Iterator[list[Json]]:
        known = [at for at, label in enumerate(self.labels) if label is not None]
        by_label = self.by_label[:, known]
        order = np.argsort(-by_label, axis=1, kind="stable")[:, : self.top]
        likeliest = np.take_along_axis(by_label, order, axis=1)
        for served, places, shares in zip(
            self.served, order.tolist(), likeliest.tolist(), strict=True
        ):
            yield [
                {"label": self.labels[known[place]], "probability": round(share, 6)}
                for place, share in zip(places, shares, strict=True)
                if share > 0 and served != NO_LABEL
            ]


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
    """For other threads: no status is sent while the run waits for a broker to acknowledge."""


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

    def status(self, status: Status) -> None:
        """Called a few times a second, busy or idle."""

    def flush(self) -> dict[str, SavedOutput]:
        """Make all output so far durable, or raise. The checkpoint keeps what this returns."""
        return {}

    def close(self) -> None:
        """Always called, also after a failure."""
