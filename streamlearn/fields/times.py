"""A record's own time."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamlearn.errors import quoted
from streamlearn.jit import Floats
from streamlearn.records.values import read_text


def read_times(values: Sequence[Any], field: str, faults: dict[int, str]) -> Floats:
    """Seconds since the epoch, or NaN where missing. What is no time is added to the faults."""
    times = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        try:
            times[row] = _seconds(value)
        except (ValueError, OverflowError):
            faults.setdefault(
                row,
                f"field {quoted(field)} holds {quoted(value)}, which is no time; "
                "give seconds since 1970, or ISO 8601 such as 2024-05-31T12:00:00Z",
            )
    return times


def _seconds(value: Any) -> float:
    if isinstance(value, str):
        value = read_text(value)
    if isinstance(value, str):
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if value is not None and math.isinf(value):
        raise OverflowError
    return math.nan if value is None else float(value)
