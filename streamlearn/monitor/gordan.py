"""Finds sums of updates that cancel.

A separating line has a positive product with every update, and so with every sum of them. If
some sums cancel with non-negative coefficients, no line separates the records behind them
(Gordan's theorem).
"""

from dataclasses import dataclass

import numpy as np

from streamlearn.jit import Floats, FloatTable, Ints, IntTable, Mask
from streamlearn.monitor.sums_kernel import KEY, LABEL, MAX_WIDTH, PRESENCE, SUM
from streamlearn.records.hash_kernel import IS_NUMBER

EPSILON = float(np.finfo(np.float64).eps)
OUTLIER = 1e4
"""A sum with a value this many times its column's usual size would drown the others."""


@dataclass
class Search:
    width: int
    """How many weights the sums involve."""
    candidates: int = 0
    """How many sums could take part in a proof."""
    cancelling: Ints | None = None
    """The numbers of the sums that cancel."""


def search(cells: IntTable, amounts: FloatTable) -> Search:
    _, key_column = np.unique(cells[:, KEY], return_inverse=True)
    names, column = np.unique(
        key_column * (cells[:, LABEL].max() + 1) + cells[:, LABEL], return_inverse=True
    )
    result = Search(len(names))
    is_number = np.zeros(len(names), bool)
    is_number[column] = cells[:, KEY] & IS_NUMBER

    numbers = np.arange(cells[0, SUM], cells[-1, SUM] + 1)
    row = cells[:, SUM] - numbers[0]
    usable = _may_cancel(row, column, amounts[:, PRESENCE], len(numbers), len(names))
    result.candidates = int(usable.sum())
    kept = usable[row]
    used = np.bincount(column[kept & amounts.any(axis=1)], minlength=len(names)) > 0
    # Fewer sums than columns cancel only by coincidence, which is cheap to look for when small.
    if not usable.any() or used.sum() > min(MAX_WIDTH + 1, max(result.candidates, 32)):
        return result
    kept &= used[column]
    dense = np.zeros((3, result.candidates, used.sum()))
    dense[:, usable.cumsum()[row[kept]] - 1, used.cumsum()[column[kept]] - 1] = amounts[kept].T
    if (found := _cancelling(*_centred(dense, is_number[used]))) is not None:
        result.cancelling = numbers[usable][found]
    return result


def _may_cancel(row: Ints, column: Ints, presence: Floats, rows: int, columns: int) -> Mask:
    """Rule out each sum that has a feature which no other sum has with the opposite sign."""
    usable = np.ones(rows, bool)
    signed = presence != 0
    row, column, positive = row[signed], column[signed], presence[signed] > 0
    while True:
        signs = np.zeros((columns, 2), bool)
        signs[column, positive.view(np.uint8)] = True
        lonely = ~(signs[:, 0] & signs[:, 1])[column]
        if not lonely.any():
            return usable
        usable[row[lonely]] = False
        left = usable[row]
        row, column, positive = row[left], column[left], positive[left]


def _centred(dense: FloatTable, is_number: Mask) -> tuple[FloatTable, FloatTable]:
    """The sums with each number measured from a typical value, and each entry's rounding.

    That changes no answer, since the presence columns come along, but it keeps a large offset
    from hiding a small spread.
    """
    rounded, remainder, presence = dense
    values, rounding = rounded[:, is_number], np.zeros_like(presence)
    present = presence[:, is_number]
    centre = _typical(values / np.where(present, present, 1), present != 0)
    centred = (values - present * centre) + remainder[:, is_number]
    distinct = list({column.tobytes(): at for at, column in enumerate(presence.T + 0.0)}.values())
    return (
        np.hstack([centred, presence[:, distinct]]),
        np.hstack([4 * EPSILON * np.abs(values), rounding[:, distinct]]),
    )


def _typical(values: FloatTable, counted: Mask) -> Floats:
    """Each column's median over its counted entries, or 0 if it has none."""
    ordered = np.sort(np.where(counted, values, np.inf), axis=0)
    middle = ordered[np.maximum(counted.sum(axis=0) - 1, 0) // 2, np.arange(values.shape[1])]
    return np.where(np.isfinite(middle), middle, 0.0)


def _cancelling(sums: FloatTable, rounding: FloatTable) -> Ints | None:
    """Rows that cancel. Non-negative least squares proposes them; `_confirmed` decides."""
    from scipy.optimize import nnls  # slow to import, and a short run may never get here

    if len(zero := np.flatnonzero(~sums.any(axis=1))):
        return zero[-1:]  # one record with two labels
    significant = np.abs(sums) > rounding
    usual = _typical(np.abs(sums), significant)
    scaled = sums / np.where(usual, usual, np.inf)
    lengths = np.abs(scaled).max(axis=1)
    rows = np.flatnonzero((lengths > 0) & (lengths < OUTLIER))
    if not len(rows):
        return None
    system, target = _convex_system(scaled[rows] / lengths[rows, None])
    try:
        shares, residual = nnls(system, target, maxiter=10 * len(rows))
    except RuntimeError:  # out of iterations
        return None
    rows = rows[shares > 1e-11]
    return rows if residual < 1e-9 and _confirmed(sums[rows], significant[rows]) else None


def _convex_system(rows: FloatTable) -> tuple[FloatTable, Floats]:
    """Equations for coefficients that add up to 1 and make the rows cancel."""
    system = np.vstack([rows.T, np.ones(len(rows))])
    return system, np.r_[np.zeros(rows.shape[1]), 1.0]


def _confirmed(sums: FloatTable, significant: Mask) -> bool:
    """Whether these rows cancel in every column, judged by that column's own terms.

    What is left must be mere rounding of the terms, and a millionth of the smallest: so neither
    a thin margin nor a pair of huge values passes for zero.
    """
    largest = np.abs(sums).max(axis=0)
    sums, significant = sums[:, largest > 0] / largest[largest > 0], significant[:, largest > 0]
    system, target = _convex_system(sums)
    inverse = np.linalg.pinv(system)
    shares = inverse @ target
    for _ in range(2):
        shares += inverse @ (target - system @ shares)
    terms = np.abs(sums * shares[:, None])
    smallest = np.where(significant, terms, np.inf).min(axis=0)
    allowed = np.minimum(64 * EPSILON * terms.sum(axis=0), 1e-6 * smallest)
    return bool((shares > 0).all() and (np.abs(shares @ sums) <= allowed).all())
