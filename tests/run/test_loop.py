"""When the loop saves, on a clock that the test moves."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from streamlearn.run import loop


def gaps_between_saves(monkeypatch, durations):
    """Each step takes a second, and a save is asked for every two."""
    now, saves = 0, []

    def step():
        nonlocal now
        now += 1
        return len(saves) < len(durations)

    def save_changes():
        nonlocal now
        saves.append(now)
        now += durations[len(saves) - 1]

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))
    work = SimpleNamespace(step=step, save_changes=save_changes)
    assert loop.Loop([], lambda: False, 2, live=False).run(work)
    return [later - earlier for earlier, later in pairwise(saves)]


def test_a_save_that_waited_out_an_outage_puts_off_no_later_one(monkeypatch):
    assert gaps_between_saves(monkeypatch, [0, 0, 0, 3600, 0, 0]) == [2, 2, 2, 3601, 2]


def test_a_model_that_is_slow_to_save_is_saved_less_often(monkeypatch):
    assert gaps_between_saves(monkeypatch, [4] * 6)[-1] == pytest.approx(4 / loop.SAVING_SHARE)
