"""Values in parts, against a plain model of a compacted log."""

import random
import time

import pytest

from streamlearn.group.parts import ABANDONED_SECONDS, Assembler, split


def read(log):
    """The assembler after the log, and the last value under the key `0`."""
    assembler, value = Assembler(), None
    for key, message, stamp in log:
        if not assembler.take_part(key, message, stamp):
            value = assembler.whole(key, message)
    return assembler, value


def compacted(log):
    last = {key: at for at, (key, _, _) in enumerate(log)}
    return [log[at] for at in sorted(last.values()) if log[at][1] is not None]


@pytest.mark.parametrize("seed", range(20))
def test_writers_that_die_or_overlap_leave_the_last_finished_value(seed):
    rng, log, writers, finished = random.Random(seed), [], [], None
    for _ in range(300):
        if len(writers) < 2:
            value, unused = rng.randbytes(rng.randrange(1, 50)), read(log)[0].unused(b"0")
            writers.append(
                (value, [*dict.fromkeys(unused).items(), *split(b"0", value, 10).items()])
            )
        value, messages = writer = rng.choice(writers)
        log.append((*messages.pop(0), time.time() * 1000))
        finished = finished if messages else value
        if not messages or rng.random() < 0.05:
            writers.remove(writer)
        if rng.random() < 0.1:
            log = compacted(log)
        assert read(log)[1] == finished


def test_abandoned_parts_are_deleted_in_the_end_and_the_current_ones_never():
    long_ago = (time.time() - 2 * ABANDONED_SECONDS) * 1000
    current, abandoned, recent = (list(split(b"0", bytes(25), 10).items()) for _ in range(3))
    log = [(*message, long_ago) for message in [*current, *abandoned[:2]]]
    assembler, value = read([*log, (*recent[0], time.time() * 1000)])
    assert value == bytes(25)
    assert assembler.unused(b"0") == [key for key, _ in abandoned[:2]]
    assert assembler.unused(b"1") == []
    assert read([*log, log[len(current) - 1]])[1] == value, "a pointer may be sent twice"
    assert read(log[1:])[1] is None
