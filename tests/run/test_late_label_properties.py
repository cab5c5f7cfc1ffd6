"""Random streams of records and late labels, held to a plain join with unlimited room."""

import math
import random
from bisect import bisect_left

import pytest

from streamlearn.run import waiting
from streamlearn.run.late_labels import LateLabels, Predicted

RECORD, LABEL = "record", "label"
DELAYS = {
    "constant": lambda rng, n, usual: usual,
    "uniform": lambda rng, n, usual: rng.uniform(0, 2 * usual),
    "exponential": lambda rng, n, usual: rng.expovariate(1 / usual),
    "some at once": lambda rng, n, usual: 0 if rng.random() < 0.2 else usual,
    "growing": lambda rng, n, usual: usual + n / 50,
    "in batches": lambda rng, n, usual: 2 * usual - n % usual,
    "early": lambda rng, n, usual: -usual,
}


def stream(rng, delay, usual, count, loss=0.0, twice=0.0):
    """Messages as (kind, id), joined at a random point. A label's value is its id."""
    timed = []
    for n in range(count):
        timed.append((n, RECORD, n))
        if rng.random() >= loss:
            timed.append((n + 0.5 + DELAYS[delay](rng, n, usual), LABEL, n))
    timed += [(at + rng.uniform(0, usual), *rest) for at, *rest in timed if rng.random() < twice]
    begin = rng.choice([-math.inf, rng.uniform(0, 3 * usual)])
    return [(kind, n) for at, kind, n in sorted(timed) if at >= begin]


def plain_join(messages, room=math.inf):
    """The ids that are paired, if the oldest of its kind gives way when too many wait."""
    held, pairs = {RECORD: {}, LABEL: {}}, []
    for kind, n in messages:
        if held[LABEL if kind == RECORD else RECORD].pop(n, False):
            pairs.append(n)
            continue
        held[kind].pop(n, None)
        held[kind][n] = True
        if len(held[kind]) > room:
            del held[kind][next(iter(held[kind]))]
    return pairs


def room_needed(messages):
    possible = plain_join(messages)
    return bisect_left(range(2048), True, key=lambda room: plain_join(messages, room) == possible)


def join(messages, room, late=None):
    late, pairs = late or LateLabels(room, None, None), []
    for kind, n in messages:
        if kind == RECORD:
            ready = late.offer_record(str(n), math.nan, Predicted({"a": 1.0}, (None, []), 0, n))
        else:
            ready = late.offer_label(str(n), math.nan, n)
        for asked, label in ready:
            assert asked.offset == label
            pairs.append(label)
        assert late.counts()["waiting"] <= 2 * room
    return late, pairs


@pytest.mark.parametrize("seed", range(42))
def test_every_message_is_learned_waiting_or_counted_as_lost(seed):
    rng, delay = random.Random(seed), list(DELAYS)[seed % len(DELAYS)]
    loss, twice = rng.choice([0, 0.1, 0.9]), rng.choice([0, 0.05, 0.5])
    messages = stream(rng, delay, rng.randint(1, 100), 1500, loss, twice)
    possible = plain_join(messages)
    room = rng.choice([1, rng.randint(2, 50), rng.randint(50, 300)])
    late, pairs = join(messages, room)
    counts, records = late.counts(), sum(kind == RECORD for kind, _ in messages)
    waiting_records = sum(late.awaits_label(str(n)) for n in range(1500))
    assert records == len(pairs) + waiting_records + counts["expired"]
    waiting_labels = counts["waiting"] - waiting_records
    assert len(messages) - records == len(pairs) + waiting_labels + counts["unmatched_labels"]
    assert set(pairs) <= set(possible)
    assert join(messages, len(messages))[1] == possible

    cut = rng.randrange(len(messages))
    first, before = join(messages[:cut], room)
    resumed = LateLabels(room, None, None)
    resumed.load(first.saved())
    _, after = join(messages[cut:], room, resumed)
    assert (before + after, resumed.counts()) == (pairs, counts)


@pytest.mark.parametrize("loss", [0, 0.3, 0.9])
@pytest.mark.parametrize("delay", DELAYS)
def test_enough_room_learns_all_and_half_of_it_two_in_five(delay, loss):
    messages = stream(random.Random(1), delay, 200, 6000, loss)
    possible, needed = plain_join(messages), room_needed(messages)
    assert join(messages, needed * 9 // 8 if loss else needed)[1] == possible
    assert len(join(messages, needed)[1]) >= 0.9 * len(possible)
    assert len(join(messages, needed // 2)[1]) >= 0.4 * len(possible)


def test_a_stall_that_overflows_by_ten_loses_ten():
    messages, sent = [], 0
    for n in range(4000):
        messages.append((RECORD, n))
        while sent <= n - 600 and not 1000 <= n < 1409:
            messages.append((LABEL, sent))
            sent += 1
    late, pairs = join(messages, 1000)
    assert (len(pairs), late.expired, late.too_late) == (sent - 10, 10, 10)


def test_a_delay_beyond_the_ids_remembered_is_still_measured(monkeypatch):
    monkeypatch.setattr(waiting, "FEWEST_REMEMBERED", 200)
    monkeypatch.setattr(waiting, "SAMPLED", 20)
    messages = stream(random.Random(1), "constant", 2000, 20_000, loss=0.3)
    late, pairs = join(messages, 100)
    assert len(pairs) >= 0.7 * 100 / 2000 * len(plain_join(messages))
    assert len(late.saved().records.given_up) < 500
