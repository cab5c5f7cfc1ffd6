"""A record's own time."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamlearn.errors import quoted
from streamlearn.formats.chunks import Chunk, Table
from streamlearn.jit import Floats
from streamlearn.records.values import read_text


def read_times(
    chunk: Chunk,
    rows: slice,
    values: Sequence[Any] | None,
    field: str | None,
    faults: dict[int, str],
) -> Floats | None:
    """Seconds since the epoch, or NaN where missing: a field's values, or else the broker's.

    A value that is no time is added to the faults.
    """
    if values is None:
        if isinstance(chunk, Table) or chunk.timestamps is None:
            return None
        stamps = np.array(chunk.timestamps[rows], np.float64)
        return np.where(stamps < 0, np.nan, stamps / 1000)
    times = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        try:
            times[row] = _seconds(value)
        except (ValueError, OverflowError, TypeError):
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
