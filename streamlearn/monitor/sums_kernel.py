"""Sums of two successive updates: movements of the weights, which a proof is made from.

An update adds the record (with its bias) to the true label's weights and takes it from its
rival's. The labels' parts add up to zero, so the first label's is left out, and with two labels
an update is the familiar ±(x, 1).
"""

from streamlearn.jit import Floats, FloatTable, Ints, IntTable, State, Struct, inner, state, struct
from streamlearn.records.rows_kernel import Record

MAX_WIDTH = 400
"""The most weights that a proof may involve."""
MOST_CELLS_A_SUM = 6 * (MAX_WIDTH + 1)

# The columns of `cells`, of `amounts` and of `origins`.
SUM, KEY, LABEL = range(3)
ROUNDED, REMAINDER, PRESENCE = range(3)
PARTITION, OFFSET, RECORDS = range(3)


@state
class SumsState(State):
    collecting: int
    count: int
    """Sums so far, of which the first `dropped` are gone."""
    dropped: int
    due: int
    """The count at which Python wants to look."""
    size: int
    """How many cells are in use."""
    pending_size: int
    """Above 0 while an update waits for the next, to be summed with it."""
    pending_label: int
    pending_rival: int


@struct
class Sums(Struct):
    state: SumsState
    cells: IntTable
    amounts: FloatTable
    """Each cell's exact value, in two parts, and the value that it would have if the feature
    were 1 wherever it was present: that lets a line give a missing number any meaning."""
    origins: IntTable
    """Two rows a sum, one for each update."""
    pending_keys: Ints
    pending_values: Floats


@inner
def has_room(sums: Sums) -> bool:
    counts = sums.state
    for_origins = 2 * (counts.count - counts.dropped + 1) <= len(sums.origins)
    return for_origins and counts.size + MOST_CELLS_A_SUM <= len(sums.cells)


@inner
def add_update(
    sums: Sums, record: Record, label: int, rival: int, origin: tuple[int, int, int]
) -> bool:
    """Take an update, for which there must be room. True if Python should look."""
    counts, origins = sums.state, sums.origins
    at = 2 * (counts.count - counts.dropped) + (counts.pending_size > 0)
    origins[at, PARTITION], origins[at, OFFSET], origins[at, RECORDS] = origin
    if not counts.pending_size:
        counts.pending_size = record.state.size
        counts.pending_label, counts.pending_rival = label, rival
        for at in range(record.state.size):
            sums.pending_keys[at], sums.pending_values[at] = record.keys[at], record.values[at]
        return False
    involved = (counts.pending_label, counts.pending_rival, label, rival)
    for at in range(4):
        part = involved[at]
        repeated = False
        for earlier in range(at):
            repeated |= involved[earlier] == part
        if part and not repeated:
            first_sign = int(part == counts.pending_label) - int(part == counts.pending_rival)
            _add_part(sums, record, part, first_sign, int(part == label) - int(part == rival))
    counts.pending_size = 0
    counts.count += 1
    return counts.count >= counts.due or not has_room(sums)


@inner
def _add_part(sums: Sums, record: Record, label: int, first_sign: int, second_sign: int) -> None:
    """Merge the two records, both in key order, into one label's cells."""
    first_keys, first_values = sums.pending_keys, sums.pending_values
    keys, values = record.keys, record.values
    cells, amounts, size, number = sums.cells, sums.amounts, sums.state.size, sums.state.count
    first_size = sums.state.pending_size if first_sign else 0
    second_size = record.state.size if second_sign else 0
    first = second = 0
    while first < first_size or second < second_size:
        in_first = first < first_size and (
            second == second_size or first_keys[first] <= keys[second]
        )
        in_second = not in_first or (second < second_size and first_keys[first] == keys[second])
        a = first_sign * first_values[first] if in_first else 0.0
        b = second_sign * values[second] if in_second else 0.0
        rounded = a + b
        b_taken = rounded - a
        cells[size, SUM], cells[size, LABEL] = number, label
        cells[size, KEY] = first_keys[first] if in_first else keys[second]
        amounts[size, ROUNDED] = rounded
        amounts[size, REMAINDER] = (a - (rounded - b_taken)) + (b - b_taken)  # Knuth's TwoSum
        amounts[size, PRESENCE] = first_sign * in_first + second_sign * in_second
        size += 1
        first += in_first
        second += in_second
    sums.state.size = size
