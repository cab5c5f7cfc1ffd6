"""What the schemas of saved state have in common.

They are apart from the classes in memory: changing one changes the stored format, and needs a
new format number with a migration. Kernels check no bounds, so `check` must vouch for every index.
"""

from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Position = dict[str, Count]


class Saved(msgspec.Struct, forbid_unknown_fields=True):
    def check(self) -> None:
        """Raise `ValueError` unless the fields, and those of all parts, fit one another."""
        for value in msgspec.structs.astuple(self):
            if isinstance(value, Saved):
                value.check()


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is inconsistent")


def require_floats(array: Array, shape: tuple[int, ...], what: str) -> None:
    require(array.dtype.kind == "f" and array.shape == shape and np.isfinite(array).all(), what)


def require_ints(
    array: Array, shape: tuple[int, ...], what: str, low: int = 0, high: int = 2**63 - 1
) -> None:
    require(array.dtype == np.int64 and array.shape == shape, what)
    require(not array.size or low <= array.min() <= array.max() <= high, what)
