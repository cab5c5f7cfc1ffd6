"""Counts the outcome of each labelled record."""

import math

from streamlearn.jit import (
    Floats,
    FloatTable,
    Ints,
    IntTable,
    ShortTable,
    State,
    Struct,
    inner,
    opener,
    state,
    struct,
)
from streamlearn.learner.outcomes import CURVES, LINE, Outcomes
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

SCORE_BINS, BINS_A_LOGIT = 1024, 32
FEWEST_RARE, LONGEST_HORIZON = 200, 1_000_000
"""Scores are remembered for a window, and for as many records of the rarer label as this."""
SUSPECTS, USUAL_DEVIATIONS = 20, 3.0
RECENT_FADE = 0.999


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
    served_by: int
    """The perceptron that served the last record."""
    repeats: int
    repeat_hits: int

    loss: float
    losses: float
    """The sum of the log losses, and their count. They fade with `scores`."""
    line_hits: float
    line_tests: float
    curves_hits: float
    curves_tests: float
    gain: float
    gain_variance: float
    """By how many hits the curves are ahead, and its variance if by chance. These six fade."""
    least_doubt: float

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
    scores: FloatTable
    """For each of the first two labels, a fading histogram of the logits served."""
    suspects: IntTable
    doubts: Floats
    """The partition and offset of the wrong answers that were given most firmly, and how firmly."""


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
        counts.served_by = outcomes.served_by[row]
        offset = outcomes.offsets[row] if outcomes.offsets[row] >= 0 else counts.records
        if not counts.repeating:
            _count_perceptrons(tally, outcomes.errors[row, LINE], outcomes.errors[row, CURVES])
            if outcomes.served[row] != NO_LABEL and outcomes.likelihoods[row] >= 0:
                _count_probability(tally, outcomes, row, offset)
        review = counts.records % TICK == 0
        if review:
            _fade_scores(tally)
        if rival != NO_LABEL:
            counts.updates, counts.last_update = counts.updates + 1, counts.records
            if sums.state.collecting and not has_room(sums):
                review = True
            elif sums.state.collecting and load(rows, row) and _is_narrow(rows):
                origin = outcomes.partitions[row], offset, counts.records
                review |= add_update(sums, rows.record, label, rival, origin)
        if review:
            return ~(row + 1)
    return stop


@inner
def _is_narrow(rows: Rows) -> bool:
    return rows.record.state.size <= MAX_WIDTH + 1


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


@inner
def _count_perceptrons(tally: Tally, line_erred: int, curves_erred: int) -> None:
    counts = tally.state
    if line_erred >= 0:
        counts.line_hits = counts.line_hits * RECENT_FADE + 1 - line_erred
        counts.line_tests = counts.line_tests * RECENT_FADE + 1
    if curves_erred >= 0:
        counts.curves_hits = counts.curves_hits * RECENT_FADE + 1 - curves_erred
        counts.curves_tests = counts.curves_tests * RECENT_FADE + 1
        gain = line_erred - curves_erred
        # The floors keep a long agreement from fading into slow subnormal numbers.
        counts.gain = counts.gain * RECENT_FADE + gain + 1e-12
        counts.gain_variance = counts.gain_variance * RECENT_FADE**2 + gain * gain + 1e-12


@inner
def _count_probability(tally: Tally, outcomes: Outcomes, row: int, offset: int) -> None:
    counts, label, score = tally.state, outcomes.labels[row], outcomes.scores[row]
    loss = -math.log(max(outcomes.likelihoods[row], 1e-300))
    counts.loss, counts.losses = counts.loss + min(loss, 35.0), counts.losses + 1
    if score >= 0 and label < 2:
        logit = math.log(max(score, 1e-9) / max(1 - score, 1e-9))
        place = int(max(logit * BINS_A_LOGIT + SCORE_BINS / 2, 0.0))
        tally.scores[label, min(place, SCORE_BINS - 1)] += 1
    # The model knows little of records that lie far out, however sure it sounds.
    doubt = loss / max(outcomes.farthest[row] / USUAL_DEVIATIONS, 1.0)
    if doubt > counts.least_doubt and outcomes.served[row] != label:
        doubts, least = tally.doubts, 0
        for at in range(SUSPECTS):
            least = at if doubts[at] < doubts[least] else least
        doubts[least], counts.least_doubt = doubt, doubt
        tally.suspects[least, 0], tally.suspects[least, 1] = outcomes.partitions[row], offset
        for at in range(SUSPECTS):
            counts.least_doubt = min(counts.least_doubt, doubts[at])


@inner
def _fade_scores(tally: Tally) -> None:
    counts, scores = tally.state, tally.scores
    negatives = positives = 0.0
    if counts.records % (4 * TICK) == 0:
        for place in range(SCORE_BINS):
            negatives, positives = negatives + scores[0, place], positives + scores[1, place]
        excess = counts.losses / len(tally.window)
        if negatives + positives > counts.losses / 2:  # there are two labels
            enough = min(negatives, positives) / FEWEST_RARE
            excess = min(excess, max(enough, counts.losses / LONGEST_HORIZON))
        if excess > 1:
            fade = 1 / excess
            counts.loss, counts.losses = counts.loss * fade, counts.losses * fade
            for label in range(2):
                for place in range(SCORE_BINS):
                    faded = scores[label, place] * fade
                    scores[label, place] = faded if faded > 1e-9 else 0.0
