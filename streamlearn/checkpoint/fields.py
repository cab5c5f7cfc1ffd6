"""What a checkpoint holds about reading: the decoder's state, and a place in a file."""

from typing import Annotated, Literal

from msgspec import Meta

from streamlearn.checkpoint.schema import Count, Saved
from streamlearn.records.batch import MAX_LABELS

Hash32 = Annotated[int, Meta(ge=0, lt=2**32)]
SavedLabel = bool | int | float | str


class SavedDialect(Saved):
    separator: Literal[",", ";", "\t", "|"]
    names: list[str]
    has_header: bool
    trailing: bool
    marks: list[Literal[".", ",", "", "text"]]

    def __post_init__(self) -> None:
        if len(self.marks) != len(self.names):
            raise ValueError("each column must have one decimal mark")


class TextPosition(Saved, tag_field="kind", tag="text"):
    """`bytes` and `digest` are of the text as UTF-8 with plain line ends. JSON has no dialect."""

    records: Count
    lines: Count
    bytes: Count
    digest: Hash32
    dialect: SavedDialect | None
    in_quotes: bool
    """The file ended with a quote still open, so more text could change its last rows."""

    def __post_init__(self) -> None:
        if self.dialect and not self.dialect.names:
            raise ValueError("a table must have a column")


class ParquetPosition(Saved, tag_field="kind", tag="parquet"):
    """In any binary file, whose `digest` is of all its bytes."""

    records: Count
    digest: Hash32


FilePosition = TextPosition | ParquetPosition


class SavedReading(Saved):
    label: str
    positive: str | None
    drop: tuple[str, ...]
    keep: tuple[str, ...]
    text: tuple[str, ...]
    id: str | None
    time: str | None
    retired: tuple[str, ...]
    category: tuple[str, ...]
    missing: tuple[str, ...]
    default_label: str | None
    weight: str | None
    root: str | None


class SavedLabels(Saved):
    values: Annotated[list[SavedLabel], Meta(max_length=MAX_LABELS + 1)]
    labelled: Count
    late: Count
    are_classes: bool
    positives: bool
    negatives: list[SavedLabel] | None
    gaps: dict[str, Count]
    counted: Count | None


class SavedTally(Saved):
    values: Count
    out: bool
    settled: bool
    sketch: Annotated[list[tuple[Hash32, Annotated[int, Meta(ge=1)]]], Meta(max_length=128)]


class SavedProfile(Saved):
    kind: Literal["numbers", "categories", "tags", "words"]
    seen: Count
    counter: float | None
    absent: Count
    whole: bool
    numbers: bool
    keys: list[Annotated[int, Meta(ge=0, le=2**63 - 1)]] | None


class SavedSurvey(Saved):
    records: Count
    reported: bool
    profiles: dict[str, SavedProfile]
    told: dict[str, list[str]]


class SavedSpellings(Saved):
    found: dict[str, str]
    misses: dict[str, Count]


class SavedEnvelopes(Saved):
    opened: bool
    has_changes: bool


class SavedDecoder(Saved):
    """Each member is explained at its namesake in `streamlearn.fields`."""

    reading: SavedReading
    columns: list[str]
    dialect: SavedDialect | None
    codes: list[str]
    indexes: list[str]
    labels: SavedLabels
    tallies: dict[str, SavedTally]
    survey: SavedSurvey
    changes: Count
    timestamps: dict[str, Annotated[int, Meta(ge=0, le=3)]] | None
    envelopes: SavedEnvelopes
    repeated: Count
    spellings: SavedSpellings
    numbered: bool = False
