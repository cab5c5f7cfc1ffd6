"""Counts the outcome of each labelled record."""

from streamlearn.jit import Ints, IntTable, Struct, inner, struct, word
from streamlearn.learner.table_kernel import Outcomes
from streamlearn.monitor.sums_kernel import (
    MAX_WIDTH,
    OFFSET,
    PARTITION,
    RECORDS,
    Sums,
    add_update,
)
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.rows_kernel import Record, Rows, load

TICK = 100
"""Verdicts are reviewed every this many records."""
SHORT_BURST, LONG_BURST = 10, 40
"""Runs of records in which the drift detector wants the errors counted."""

# The columns of `window` and of `by_label`.
TRUTH, SERVED, PREVIOUS = range(3)
SUPPORT, PREDICTED, HITS, LAST_SEEN, MISSED, MISSES = range(6)
RECENT = 20
"""MISSED has a bit for each of a label's last records, this many; MISSES counts those set."""


@struct
class Tally(Struct):
    records: int
    unlabelled: int
    updates: int
    changes: int
    """Records whose label differs from the one before: the no-change baseline's mistakes."""
    previous: int
    window: IntTable
    cursor: int
    by_label: IntTable
    last_update: int
    last_failing: int
    """The last record whose label was then being missed more often than not."""

    latest_errors: int
    """A bit for each of the last `LONG_BURST` records."""
    in_short_burst: int
    in_long_burst: int
    tick_errors: int
    most_in_short_burst: int
    most_in_long_burst: int


@struct
class Positions(Struct):
    partition: int
    offsets: Ints


@inner
def _count_error(tally: Tally, wrong: bool) -> None:
    bits = tally.latest_errors << 1 | wrong
    tally.latest_errors = bits % (1 << LONG_BURST)
    tally.in_short_burst += wrong - (bits >> SHORT_BURST & 1)
    tally.in_long_burst += wrong - (bits >> LONG_BURST)
    tally.tick_errors += wrong
    tally.most_in_short_burst = max(tally.most_in_short_burst, tally.in_short_burst)
    tally.most_in_long_burst = max(tally.most_in_long_burst, tally.in_long_burst)


@inner
def _count(
    tally: Tally,
    sums: Sums,
    record: Record,
    rows: Rows,
    row: int,
    label: int,
    served: int,
    rival: int,
    partition: int,
    offset: int,
) -> bool:
    window, by_label, cursor = tally.window, tally.by_label, tally.cursor
    window[cursor, TRUTH], window[cursor, SERVED] = label, served
    window[cursor, PREVIOUS] = tally.previous
    tally.cursor = cursor + 1 if cursor + 1 < len(window) else 0
    wrong = served != label
    _count_error(tally, wrong)
    tally.records += 1
    tally.changes += label != tally.previous
    tally.previous = label
    by_label[label, SUPPORT] += 1
    by_label[label, LAST_SEEN] = tally.records
    missed = by_label[label, MISSED] << 1 | wrong
    by_label[label, MISSED] = missed % (1 << RECENT)
    by_label[label, MISSES] += wrong - (missed >> RECENT)
    if wrong and 2 * by_label[label, MISSES] > RECENT:
        tally.last_failing = tally.records
    if served != NO_LABEL:
        by_label[served, PREDICTED] += 1
        by_label[served, HITS] += not wrong

    review = tally.records % TICK == 0
    if rival != NO_LABEL:
        tally.updates, tally.last_update = tally.updates + 1, tally.records
        if sums.collecting and load(record, rows, row) and record.size <= MAX_WIDTH + 1:
            at = 2 * (sums.count - sums.dropped) + (sums.half_size > 0)
            sums.origins[at, PARTITION], sums.origins[at, OFFSET] = partition, offset
            sums.origins[at, RECORDS] = tally.records
            review |= add_update(sums, record, label, rival)
    return review


def count_one(
    tally: Tally,
    sums: Sums,
    record: Record,
    rows: Rows,
    label: int,
    served: int,
    rival: int,
    partition: int,
    offset: int,
) -> bool:
    """Count the record in the first row; an offset below 0 stands for its number.

    True if a review is due.
    """
    offset = tally.records + 1 if offset < 0 else offset
    return _count(tally, sums, record, rows, word(0), label, served, rival, partition, offset)


def count_rows(
    tally: Tally,
    sums: Sums,
    record: Record,
    rows: Rows,
    outcomes: Outcomes,
    positions: Positions,
    start: int,
    stop: int,
) -> int:
    """Count rows up to `stop`, or until a review is due. Returns the next row."""
    for row in range(start, stop):
        if outcomes.labels[row] == NO_LABEL:
            tally.unlabelled += 1
            continue
        label, offset = outcomes.places[outcomes.labels[row]], positions.offsets[row]
        served, rival = outcomes.served[row], outcomes.rivals[row]
        if _count(
            tally, sums, record, rows, row, label, served, rival, positions.partition, offset
        ):
            return row + 1
    return stop
