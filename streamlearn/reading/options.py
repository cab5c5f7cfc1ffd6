"""What the user says about the fields."""

from dataclasses import dataclass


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

    @property
    def reserved(self) -> tuple[str, ...]:
        """The fields that describe a record, and so are never features."""
        return tuple(name for name in (self.label, self.id, self.time) if name is not None)
