"""Every error that streamlearn raises on purpose. Each gives the place, the cause and a remedy."""

from collections.abc import Collection
from itertools import islice


class StreamlearnError(Exception):
    """The job cannot go on. The command line prints the message and exits with 1."""


class WrongCall(StreamlearnError, ValueError):
    """An option or argument cannot be right. The command line exits with 2."""


class BadRecord(StreamlearnError, ValueError):
    """One record cannot be used. It has changed no state."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as it may stand in a message: short, with control characters escaped."""
    try:
        text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    except (ValueError, RecursionError):  # too many digits, or nested too deep
        text = f"<a huge {type(value).__name__}>"
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listed(values: Collection[object], most: int = 12) -> str:
    """The first few of a user's values, quoted, and how many more there are."""
    shown = ", ".join(quoted(value, 40) for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
