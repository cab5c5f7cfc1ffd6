"""The options for going back. Times become Kafka's milliseconds; without a zone they are local."""

from datetime import datetime

import click

from streamlearn.cli.options import SECONDS, option, together
from streamlearn.errors import WrongCall, quoted

_EXAMPLE = "2030-05-17T09:30:00Z"
DAEMON_HISTORY = 5

history = together(
    option(
        "--history",
        "N",
        f"Keep N earlier checkpoints; by default {DAEMON_HISTORY} in consume.",
        type=click.IntRange(0),
    ),
    option("--history-seconds", "S", "Time between those.", type=SECONDS, default=3600.0),
)


def start_of(text: str) -> str | int:
    """`earliest`, `latest`, or a time."""
    if text in ("earliest", "latest"):
        return text
    if (time := _milliseconds(text)) is None:
        raise WrongCall(
            f"--start must be earliest, latest or an ISO 8601 time such as {_EXAMPLE}, "
            f"not {quoted(text)}."
        )
    return time


def stretch_of(text: str) -> range:
    """The times from FROM, and before TO."""
    first, _, last = text.partition("/")
    begin, end = _milliseconds(first), _milliseconds(last)
    if begin is None or end is None or begin >= end:
        raise WrongCall(
            f"--skip must be FROM/TO, two ISO 8601 times such as {_EXAMPLE} with the earlier "
            f"first, not {quoted(text)}."
        )
    return range(begin, end)


def _milliseconds(text: str) -> int | None:
    try:
        return max(round(datetime.fromisoformat(text).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        return None
