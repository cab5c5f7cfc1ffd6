"""Counts the outcome of each labelled record."""

from streamlearn.jit import Ints, IntTable, ShortTable, State, Struct, inner, opener, state, struct
from streamlearn.learner.outcomes import Outcomes
from streamlearn.monitor.sums_kernel import MAX_WIDTH, Sums, add_update, has_room
from streamlearn.records.batch import NO_LABEL
from streamlearn.records.rows_kernel import Rows, load

TICK = 100
"""Verdicts are reviewed every this many records."""
SHORT_BURST, LONG_BURST = 10, 40
"""Runs of records in which the drift detector wants the errors counted."""

# The columns of `window` and of `by_label`.
TRUTH, SERVED, PREVIOUS = range(3)
SUPPORT, PREDICTED, HITS, LAST_SEEN, MISSED, MISSES, TESTED = range(7)
LABEL_COUNTS = 7
RECENT = 20
"""MISSED has a bit for each of a label's last records, this many; MISSES counts those set."""


@state
class TallyState(State):
    records: int
    unlabelled: int
    updates: int
    changes: int
    """Records whose label differs from the one before: the no-change baseline's mistakes."""
    previous: int
    last_update: int
    last_failing: int
    """The last record whose label was then being missed more often than not."""
    repeating: int
    """Whether the records now counted have been learned before, and so test nothing."""
    repeats: int
    repeat_hits: int

    latest_errors: int
    """A bit for each of the last `LONG_BURST` records."""
    in_short_burst: int
    in_long_burst: int
    tick_errors: int
    most_in_short_burst: int
    most_in_long_burst: int


@struct
class Tally(Struct):
    state: TallyState
    window: ShortTable
    """A ring: the nth record, counted from 0, is in row n modulo its length."""
    by_label: IntTable


@struct
class Counting(Struct):
    tally: Tally
    sums: Sums
    rows: Rows
    outcomes: Outcomes


_open_counting = opener(Counting)


def count_rows(addresses: Ints, start: int, stop: int) -> int:
    """Count rows up to `stop`, or until a review is due.

    Returns the next row; or, if a review is due, that row's bitwise complement.
    """
    counting = _open_counting(addresses)
    tally, sums, rows, outcomes = counting.tally, counting.sums, counting.rows, counting.outcomes
    counts = tally.state
    for row in range(start, stop):
        label, rival = outcomes.labels[row], outcomes.rivals[row]
        if label < 0:
            counts.unlabelled += int(label == NO_LABEL and not counts.repeating)
            continue
        _count(tally, label, outcomes.served[row])
        review = counts.records % TICK == 0
        if rival != NO_LABEL:
            counts.updates, counts.last_update = counts.updates + 1, counts.records
            if sums.state.collecting and not has_room(sums):
                review = True
            elif sums.state.collecting and load(rows, row):
                offset = outcomes.offsets[row] if outcomes.offsets[row] >= 0 else counts.records
                if rows.record.state.size <= MAX_WIDTH + 1:
                    origin = outcomes.partitions[row], offset, counts.records
                    review |= add_update(sums, rows.record, label, rival, origin)
        if review:
            return ~(row + 1)
    return stop


@inner
def _count(tally: Tally, label: int, served: int) -> None:
    counts, window, by_label = tally.state, tally.window, tally.by_label
    at = counts.records % len(window)
    window[at, TRUTH], window[at, SERVED], window[at, PREVIOUS] = label, served, counts.previous
    wrong = int(served != label)
    _count_error(tally, wrong)
    counts.records += 1
    counts.changes += int(label != counts.previous)
    counts.previous = label
    by_label[label, SUPPORT] += 1
    by_label[label, LAST_SEEN] = counts.records
    missed = by_label[label, MISSED] << 1 | wrong
    by_label[label, MISSED] = missed & (1 << RECENT) - 1
    by_label[label, MISSES] += wrong - (missed >> RECENT)
    if wrong and 2 * by_label[label, MISSES] > RECENT:
        counts.last_failing = counts.records
    if counts.repeating:
        counts.repeats, counts.repeat_hits = counts.repeats + 1, counts.repeat_hits + 1 - wrong
    else:
        by_label[label, TESTED] += 1
        if served != NO_LABEL:
            by_label[served, PREDICTED] += 1
            by_label[served, HITS] += 1 - wrong


@inner
def _count_error(tally: Tally, wrong: int) -> None:
    counts = tally.state
    bits = counts.latest_errors << 1 | wrong
    counts.latest_errors = bits & (1 << LONG_BURST) - 1
    counts.in_short_burst += wrong - (bits >> SHORT_BURST & 1)
    counts.in_long_burst += wrong - (bits >> LONG_BURST)
    counts.tick_errors += wrong
    counts.most_in_short_burst = max(counts.most_in_short_burst, counts.in_short_burst)
    counts.most_in_long_burst = max(counts.most_in_long_burst, counts.in_long_burst)
