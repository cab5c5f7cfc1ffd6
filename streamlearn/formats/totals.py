"""Finds the rows that a spreadsheet adds under a table to sum it up."""

import numpy as np
import polars as pl

from streamlearn.errors import quoted
from streamlearn.formats.chunks import WHOLE_ROW, Numbers

_WORDS = r"(?i)^ ?((grand )?totals?|sum|summe|gesamt|totale|totaal|average|mean):? ?$"
_FEWEST_ABOVE = 5


class Totals:
    """Such a row starts with a word like Total. As that may be a category, more must show it."""

    def __init__(self) -> None:
        self._met: set[str] = set()
        self._rows = 0
        self._sums = np.zeros(1)

    def find(self, frame: pl.DataFrame, numbers: Numbers) -> list[tuple[int, int, str]]:
        """Those among the table's next rows, as `Numbers.doubts`."""
        first, found = frame.to_series(0), []
        for row in first.str.contains(_WORDS).arg_true() if first.dtype == pl.String else ():
            is_new = first[row] not in self._met and self._rows + row >= _FEWEST_ABOVE
            self._met.add(first[row])
            if is_new and self._sums_up(frame, numbers, row):
                cause = f"it starts with {quoted(first[row])} and sums up the table; remove it"
                found.append((row, WHOLE_ROW, cause))
        self._rows += len(frame)
        if 0 not in numbers.columns:
            self._sums = self._sums + numbers.values.sum(axis=0)
        return found

    def _sums_up(self, frame: pl.DataFrame, numbers: Numbers, row: int) -> bool:
        """Whether its word stands among numbers, it has no other text, or it holds the sums."""
        texts = [cell for at, cell in enumerate(frame.row(row)) if at and at not in numbers.columns]
        if 0 in numbers.columns or texts:
            return not any(cell and cell.strip() for cell in texts)
        above = self._sums + numbers.values[:row].sum(axis=0)
        return bool((np.isclose(above, numbers.values[row], rtol=1e-4) & (above != 0)).any())
