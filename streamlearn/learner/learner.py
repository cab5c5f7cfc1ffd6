"""A perceptron's state, with the upkeep that its kernels leave to Python."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.jit import FloatTable, Ints, Kernel, compiled, grown
from streamlearn.learner.rule_kernel import FADE_BY_ERAS, NEEDS_ROOM, step_one
from streamlearn.learner.table_kernel import (
    ERA,
    FIRST_BUCKET_KEY,
    LANES,
    LAST_BUCKET_KEY,
    LONG,
    MOVED,
    RAW,
    SERVED_LANES,
    SHORT,
    WEIGHTS,
    Weights,
    Workspace,
    find_sources,
)
from streamlearn.records.batch import NO_LABEL, Label
from streamlearn.records.dicts import DictDoor
from streamlearn.records.hash_kernel import FIELD_BITS, IS_NUMBER
from streamlearn.records.keys import category_name, number_key
from streamlearn.records.labels import Labels
from streamlearn.records.rows_kernel import NO_SLOT

MAX_WEIGHTS = 4_000_000
"""Features times weight vectors: with many labels, hashing starts sooner."""


class Learner:
    """Labels, named weights, and one record at a time through the rule."""

    _find_sources = Kernel(find_sources)

    def __init__(self, model: Weights, labels: Labels, names: list[Hashable]) -> None:
        self.model, self.labels, self.names = model, labels, names
        """`names` has one for each row: the bias, the hidden units, then the features."""
        self.label_weights: dict[Label, float] = {}
        """Sample weights by label, for batches that bring none. They are not saved."""
        self.work = Workspace()
        self._reset_workspace()

    @classmethod
    def blank(
        cls, *, standardize: bool, average: bool, hidden: int, seed: int, max_features: int
    ) -> Self:
        model = Weights(
            standardize=standardize,
            average=average,
            hidden=hidden,
            seed=seed,
            labels=2,
            vacant=True,
            size=1 + hidden,
            keys=2 * np.arange(1 + hidden),
            table=np.zeros((1 + hidden, WEIGHTS + LANES)),
            limit=1 + hidden + max_features,
            buckets=max(max_features // 8, 1),
            lag=np.ones(SERVED_LANES),
            errors=np.zeros(SERVED_LANES),
            margins=np.zeros(SERVED_LANES),
            temperature=1.0,
        )
        return cls(model, Labels(), ["intercept", *(f"hidden unit {n}" for n in range(hidden))])

    def state(self) -> dict[str, Any]:
        size = self.model.size
        rows = {"keys": self.model.keys[:size].copy(), "table": self.model.table[:size].copy()}
        return {
            "model": Weights.restore(self.model.fields() | rows).fields(),
            "labels": list(self.labels.values),
            "names": list(self.names),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(Weights.restore(state["model"]), Labels(state["labels"]), list(state["names"]))

    def roll_back(self, state: dict[str, Any]) -> None:
        """Return to an earlier state, in place: a monitor may hold this learner and its labels."""
        self.model, self.names = Weights.restore(state["model"]), list(state["names"])
        self.labels.reset(state["labels"])
        self._reset_workspace()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.state(),)

    def predict(self, x: Mapping[Any, Any], with_probabilities: bool = False) -> int:
        """The place of the served label, or `NO_LABEL`."""
        served: int = self._step(id(x), NO_LABEL, 0.0, with_probabilities)
        return served if served >= NO_LABEL else self._retry(x, NO_LABEL, 0.0, with_probabilities)

    def probabilities(self) -> dict[Label, float]:
        """Each known label's, after `predict(x, with_probabilities=True)`."""
        if len(self.labels.places) < 2:
            return dict.fromkeys(self.labels.places, 1.0)
        return dict(zip(self.labels.values, self.work.probabilities.tolist(), strict=True))

    def learn(self, x: Mapping[Any, Any], y: Label, weight: float) -> int:
        """Learn a record. Returns what `predict` would have said just before."""
        try:
            label = self.labels.places[y]
        except (KeyError, TypeError):
            return self._learn_new_label(x, y, weight)
        served: int = self._step(id(x), label, weight, False)
        if served < NO_LABEL:
            served = self._retry(x, label, weight, False)
        if added := self.model.size - len(self.names):
            self._find_sources(self.model, self.work, self.door.rows, len(self.names))
            names = self.door.names(x)
            self.name_new_rows([names[column] for column in self.work.slots[:added].tolist()])
        return served

    def _learn_new_label(self, x: Mapping[Any, Any], y: Label, weight: float) -> int:
        self.labels.check([y])
        served = self.predict(x)
        if weight:
            self.add_label(y)
            self.learn(x, y, weight)
        return served

    def _retry(self, x: Mapping[Any, Any], *how: Any) -> int:
        """Step again, after doing what the kernel could not."""
        self.door.fill(x)
        served: int = self._step(0, *how)
        if served == NEEDS_ROOM:
            self.make_room(self.door.record.size)
            served = self._step(0, *how)
        return served

    @cached_property
    def _step(self) -> Callable[..., int]:
        door = self.door
        return partial(
            compiled(step_one), self.model, self.work, door.reader, door.record, door.rows
        )

    def add_label(self, label: Label) -> None:
        model = self.model
        count = len(self.labels.places) + 1
        if count > 2:
            if model.size * count > 4 * MAX_WEIGHTS:
                raise BadRecord(
                    f"the label {quoted(label)} would take the model past {4 * MAX_WEIGHTS:,} "
                    "weights; start again with a lower feature limit, or with fewer labels"
                )
            table = model.table[: model.size]
            statistics, vectors = table[:, :WEIGHTS], table[:, WEIGHTS:]
            if count == 3:  # the shared vector has been the second label's, and minus the first's
                vectors = np.hstack([-vectors, vectors])
                model.margins *= 2
            blank = np.zeros((model.size, LANES))
            self.replace_rows(model.keys[: model.size], np.hstack([statistics, vectors, blank]))
            model.labels = count
            if not model.hashing:
                model.limit = min(model.limit, MAX_WEIGHTS // count)
                model.buckets = min(model.buckets, model.limit // 8 + 1)
        self.labels.add(label)
        model.vacant = self.labels.vacant
        self._size_scores()

    def make_room(self, features: int) -> None:
        """Let the kernel take a record of this many features, all of them new."""
        model, work = self.model, self.work
        if features + model.hidden > len(work.inputs):
            work.inputs = np.zeros(2 * features + model.hidden)
            work.slots = np.zeros(len(work.inputs), np.int64)
        if model.size + features > len(model.keys):
            room = min(2 * model.size, max(model.size, model.limit + 2 * model.buckets))
            model.keys = grown(model.keys[: model.size], room + 2 * features)
            model.table = grown(model.table[: model.size], len(model.keys))
            self._clear_index()

    def unnamed_keys(self) -> Ints:
        return self.model.keys[len(self.names) : self.model.size]

    def name_new_rows(self, names: list[Hashable]) -> None:
        """Takes a name for each of `unnamed_keys`, and disregards it for a hash bucket."""
        if self.model.hashing:
            names = [
                name if key > LAST_BUCKET_KEY else f"hashed #{key - FIRST_BUCKET_KEY}"
                for key, name in zip(self.unnamed_keys().tolist(), names, strict=True)
            ]
        self.names += names

    def forget(self, field: str) -> None:
        """Drop the weights of a field's categories."""
        keys, prefix = self.model.keys[: self.model.size], category_name(field, "")
        kept = (keys & (FIELD_BITS | IS_NUMBER)) != (number_key(field) & FIELD_BITS)
        for row in np.flatnonzero(~kept):
            kept[row] = keys[row] <= LAST_BUCKET_KEY or not str(self.names[row]).startswith(prefix)
        self.names = [name for name, keep in zip(self.names, kept, strict=True) if keep]
        self.replace_rows(keys[kept], self.model.table[: self.model.size][kept])

    def replace_rows(self, keys: Ints, table: FloatTable) -> None:
        self.model.keys, self.model.table, self.model.size = keys.copy(), table, len(keys)
        self._reset_workspace()

    def _reset_workspace(self) -> None:
        self.door = DictDoor()  # the old one remembers rows by number
        vars(self).pop("_step", None)
        self._clear_index()
        self._size_scores()

    def _clear_index(self) -> None:
        self.work.index = np.full(2 << len(self.model.keys).bit_length(), NO_SLOT)
        self.work.indexed = 0

    def _size_scores(self) -> None:
        self.work.scores = np.zeros((SERVED_LANES, self.model.labels))
        self.work.probabilities = np.zeros(self.model.labels)

    def lane(self, lane: int) -> FloatTable:
        """The raw weights or one of their averages: a row a feature, a column a vector."""
        table = self.model.table[: self.model.size]
        weights = table[:, WEIGHTS + RAW :: LANES]
        if lane == RAW:
            return weights.copy()
        behind: FloatTable = table[:, WEIGHTS + lane :: LANES] * self.model.lag[lane]
        if lane in (SHORT, LONG):
            missed = np.minimum(self.model.era - table[:, ERA], len(FADE_BY_ERAS) - 1)
            behind *= FADE_BY_ERAS[missed.astype(int), lane - SHORT, None]
        return weights - behind

    def votes(self) -> dict[Label, dict[Hashable, float]]:
        """For each label, the served weights that speak for it, without the intercept."""
        return {
            label: dict(zip(self.names[1:], column[1:], strict=True))
            for label, column in self.by_label(self.lane(self.model.leader)).items()
        }

    def by_label(self, weights: FloatTable) -> dict[Label, Sequence[float]]:
        if self.model.labels == 2:
            weights = np.hstack([0.0 - weights, weights])
        return {label: weights[:, at].tolist() for label, at in self.labels.places.items()}

    def serve_raw_weights(self) -> None:
        """They have just fitted a whole pass, which an average that trails them may not."""
        self.model.errors[RAW], self.model.leader = 0.0, RAW

    def margin_bound(self) -> float | None:
        """No line separates the records behind the recent updates by more than this."""
        if not self.model.moved_weight:
            return None
        moved = self.model.table[: self.model.size, WEIGHTS + MOVED :: LANES]
        return float(np.sqrt(np.square(moved / self.model.moved_weight).sum()))

    def restart_margin_bound(self) -> None:
        self.model.table[:, WEIGHTS + MOVED :: LANES] = 0.0
        self.model.moved_weight = 0.0
