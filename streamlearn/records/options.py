"""What the user says about the fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace

IN_PYTHON = ""
"""The `label` of a model that learned in Python, where labels come apart from their records."""


@dataclass(frozen=True)
class Reading:
    label: str = "label"
    positive: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    """The field with a record's own time, in epoch seconds or ISO 8601. Never a feature."""
    retired: tuple[str, ...] = ()
    """The fields that an earlier run reserved. Unlike `drop`, this spares what is nested."""
    category: tuple[str, ...] = ()
    """The fields, perhaps the label too, whose values are names even if they look like numbers."""
    missing: tuple[str, ...] = ()
    """The texts that mark a gap, in place of the usual ones."""
    default_label: str | None = None
    """The label of a record that has none."""
    weight: str | None = None
    """The field that says how much a record counts. Never a feature."""
    root: str | None = None
    """The dotted path at which a message holds its record."""

    @property
    def reserved(self) -> tuple[str, ...]:
        """The fields that describe a record, and so are never features."""
        names = self.label, self.id, self.time, self.weight
        return tuple(name for name in names if name is not None)

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.reserved, *self.drop, *self.keep, *self.text, *self.category, *self.retired)

    def respelled(self, spell: Callable[[str, str], str]) -> "Reading":
        """With each field as `spell` gives it, from its option and its name."""
        return replace(
            self,
            label=spell("label", self.label),
            drop=tuple(spell("drop", name) for name in self.drop),
            keep=tuple(spell("keep", name) for name in self.keep),
            text=tuple(spell("text", name) for name in self.text),
            category=tuple(spell("category", name) for name in self.category),
            id=self.id and spell("id", self.id),
            time=self.time and spell("time", self.time),
            weight=self.weight and spell("weight", self.weight),
        )

    def after(self, earlier: "Reading", spell: Callable[[str], str] = str) -> "Reading":
        """With what an earlier run ignored, read as names or took for gaps, unless overruled."""

        def inherited(names: tuple[str, ...], lifted: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name for name in dict.fromkeys(map(spell, names)) if name not in lifted)

        used = (self.label, *self.keep, *self.text)
        wanted = used + self.category
        return replace(
            self,
            drop=self.drop + inherited(earlier.drop, wanted + self.drop),
            retired=inherited(
                earlier.retired + earlier.reserved, (*wanted, *self.reserved, *self.drop, IN_PYTHON)
            ),
            category=self.category + inherited(earlier.category, self.category + self.text),
            missing=self.missing or earlier.missing,
        )
