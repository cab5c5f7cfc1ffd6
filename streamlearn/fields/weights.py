"""How much each record counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.fields.roles import Roles
from streamlearn.formats.cells import coded
from streamlearn.jit import Floats
from streamlearn.records.labels import MAX_SAMPLE_WEIGHT
from streamlearn.records.values import read_value


def read_weights(
    values: Sequence[Any] | None, roles: Roles, faults: dict[int, str]
) -> Floats | None:
    """Each record's weight, or 1 where it is missing. A bad one is added to the faults."""
    if values is None:
        return None
    codes, distinct = coded(values)
    weights = np.array([_weight(value, roles) for value in distinct], np.float64)[codes]
    for row in np.flatnonzero(~((weights >= 0) & (weights <= MAX_SAMPLE_WEIGHT))).tolist():
        faults.setdefault(
            row,
            f"field {quoted(roles.request.weight)} holds {quoted(values[row])}, which is no "
            f"weight; give a number from 0 to {MAX_SAMPLE_WEIGHT:g}, or leave it empty for 1",
        )
    return weights


def _weight(value: Any, roles: Roles) -> float:
    try:
        weight = read_value(None, value, roles.missing)
    except BadRecord:
        return np.nan
    if weight is None or weight in roles.missing_numbers:
        return 1.0
    return weight if isinstance(weight, float) else np.nan
