"""Every error that streamlearn raises on purpose. Each gives the place, the cause and a remedy."""


class StreamlearnError(Exception):
    """The job cannot go on. The command line prints the message and exits with 1."""


class WrongCall(StreamlearnError, ValueError):
    """An option or argument cannot be right. The command line exits with 2."""


class BadRecord(StreamlearnError, ValueError):
    """One record cannot be used. It has changed no state."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as it may stand in a message: short, with control characters escaped."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= limit else text[: limit - 3] + "..."
