"""A saved run: the whole of a checkpoint, and of a group's snapshot."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from streamlearn.checkpoint.fields import FilePosition, SavedDecoder, SavedReading
from streamlearn.checkpoint.learner import SavedLearner
from streamlearn.checkpoint.monitor import SavedWatch
from streamlearn.checkpoint.schema import (
    Amount,
    Array,
    Count,
    Position,
    Saved,
    require,
    require_floats,
    require_ints,
)

Share = float | None
_DELAY_BINS = 1024


class SavedOptions(SavedReading):
    textbook: bool
    line: bool
    margin: Amount
    hidden: Count
    seed: Count
    max_features: Count
    model: str | None
    window: Count
    late_labels: bool
    late_max: Count | None
    late_age: Amount | None
    expired_label: str | None


class SavedLabelFigures(Saved):
    support: Count
    precision: Share
    recall: Share


class SavedReport(Saved):
    """What `inspect` shows, which must not need the user's own model to be loaded."""

    records: Count
    updates: Count
    unlabelled: Count
    rejected: Count
    accuracy: Share
    training_accuracy: Share
    rolling_accuracy: Share
    window: Count
    balanced_accuracy: Share
    majority_accuracy: Share
    no_change_accuracy: Share
    majority_beaten: bool | None
    roc_auc: Share
    average_precision: Share
    log_loss: float | None
    line_accuracy: Share
    curves_accuracy: Share
    labels: dict[str, SavedLabelFigures]
    serving: Literal["line", "curves"] | None
    suspects: list[Position]
    margin_bound: float | None
    state: str
    message: str
    witness: list[Position] | None
    period: Count | None
    late_labels: dict[str, Count] | UnsetType = UNSET
    partitions: list[dict[str, Any]] | UnsetType = UNSET


class SavedWaiting(Saved):
    """Records or labels that wait for their match."""

    entries: Array
    """JSON text: the checkpoint's own encoder would take seconds over a full buffer."""
    arrivals: Count
    delays: Array
    given_up: Array

    def check(self) -> None:
        require(self.entries.dtype.kind == "u" and self.entries.ndim == 1, "what waits")
        require_floats(self.delays, (_DELAY_BINS,), "the table of delays")
        require_ints(self.given_up, (len(self.given_up), 2), "what was given up")


class SavedLateLabels(Saved):
    records: SavedWaiting
    labels: SavedWaiting
    expired: Count
    unmatched_labels: Count
    too_late: Count
    answering: bool


class SavedProgress(Saved):
    """What resuming needs beside the model."""

    watch: SavedWatch
    repeated: Count
    pass_ended: bool
    feature_found: bool
    last_stray: Count | None
    late_labels: SavedLateLabels | None


class SavedOutput(Saved):
    """What tells an output file from others: the CRC-32 of its end, or if it is empty its name."""

    length: Count
    tail: Count | None = None
    name: str | None = None


class SavedLastMessage(Saved):
    offset: Count
    epoch: int
    checksum: Count


class SavedTopicPosition(Saved):
    topic: str
    topic_id: str | None
    offsets: dict[Count, Count]
    last: dict[Count, SavedLastMessage] = msgspec.field(default_factory=dict)
    labels: "SavedTopicPosition | None" = None


class SavedPartition(Saved):
    """Where one partition of a group stands."""

    number: Annotated[int, msgspec.Meta(ge=-1)]
    offset: Count
    last: SavedLastMessage | None
    known: Array
    """How many records have shaped the learner: the origin's, then those of each partition."""
    clock: Count
    """The sum of `known` when the partition last had a record: the group's measure of time."""
    labels: SavedTopicPosition | None = None
    """Where the labels topic's partition of this number stands."""

    def check(self) -> None:
        require_ints(self.known, (max(len(self.known), 1),), "the count of known records")


class SavedPickle(Saved):
    data: Array
    format: Count
    """That of the checkpoint which first held it, and so of our classes in it."""


class Checkpoint(Saved):
    options: SavedOptions
    fields: SavedDecoder
    learner: SavedLearner | None
    pickle: SavedPickle | None
    """The user's own model, in place of `learner`."""
    report: SavedReport
    progress: SavedProgress | None = None
    position: dict[str, Any] | None = None
    """The source's own; in a group's origin, where its partitions begin."""
    outputs: dict[str, SavedOutput] = msgspec.field(default_factory=dict)
    partition: SavedPartition | None = None
    before_unfinished: "Checkpoint | None" = None
    """From before a file's last line, if that had no line end: its writer may yet complete it."""

    def check(self) -> None:
        super().check()
        options, learner = self.options, self.learner
        require((options.model is None) == (learner is not None) != bool(self.pickle), "the model")
        require(not learner or learner.hidden == options.hidden, "the hidden layer")
        require(self.progress or not (self.position or self.partition), "the position")
        if self.position:
            kind = SavedTopicPosition if "topic" in self.position else FilePosition
            msgspec.convert(self.position, kind, str_keys=True)
        if self.progress:
            watch = self.progress.watch
            require(len(watch.tally.window) == options.window, "the window")
            require(not learner or learner.labels == watch.labels, "the list of labels")
