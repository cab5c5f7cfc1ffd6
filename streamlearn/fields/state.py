"""All that the decoder has learned about the fields, and its way to and from a checkpoint."""

from dataclasses import dataclass, field

import msgspec

from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.fields.labels import LabelState
from streamlearn.fields.repeats import Tally
from streamlearn.fields.roles import INDEX_NAMES
from streamlearn.fields.spellings import Spellings
from streamlearn.fields.survey import Survey
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.envelopes import Envelopes
from streamlearn.records.options import Reading


@dataclass
class State:
    reading: Reading = field(default_factory=Reading)
    """The options, as the input spelled their fields."""
    columns: list[str] = field(default_factory=list)
    """The header, if the input was a table."""
    dialect: Dialect | None = None
    codes: list[str] = field(default_factory=list)
    """The fields that the input itself has shown to be names."""
    indexes: list[str] = field(default_factory=lambda: list(INDEX_NAMES))
    """The names under which a field only numbers the rows."""
    labels: LabelState = field(default_factory=LabelState)
    tallies: dict[str, Tally] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    changes: int = 0
    """How often a field was left out or used again."""
    timestamps: dict[str, int] | None = field(default_factory=dict)
    """The fields that hold some, with their orders of day and month. None keeps them as text."""
    envelopes: Envelopes = field(default_factory=Envelopes)
    repeated: int = 0
    """The records of a file that an earlier pass has counted."""
    spellings: Spellings = field(default_factory=Spellings)
    numbered: bool = False
    """Whether the model knows a field such as "0" as the number 0, as it does an array's."""

    @classmethod
    def restore(cls, saved: SavedDecoder) -> "State":
        return msgspec.convert(msgspec.to_builtins(saved), cls)

    def saved(self) -> SavedDecoder:
        return msgspec.convert(msgspec.to_builtins(self), SavedDecoder)
