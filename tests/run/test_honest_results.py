"""Verdicts and figures hold for the records as the user wrote them."""

import random

import pytest

from tests.cli_support import lines_of, run, write_lines
from tests.streams import separable


def changing_stream(seed):
    """Users whose ids begin to repeat at some point; and fields that come, go and come back.

    With an even seed the label is the user's own, so that the whole stream is separable.
    """
    rng = random.Random(seed)
    users, noise = rng.choice([3, 150, 600]), seed % 2 * 0.2
    spans = {name: sorted(rng.sample(range(2500), 2)) for name in ("x", "y", "town")}
    stream = []
    for n in range(2500):
        user = n if n < users else rng.randrange(min(users, rng.choice([5, 5, users])))
        values = {"x": round(rng.gauss(0, 1), 2), "y": rng.randrange(3), "town": rng.choice("pqr")}
        x = {name: v for name, v in values.items() if not spans[name][0] < n < spans[name][1]}
        label = (random.Random(user).random() < 0.5) ^ (rng.random() < noise)
        stream.append(({"user": f"u{user}", "z": rng.randrange(2)} | x, label))
    return stream


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("seed", range(14))
def test_every_witness_is_inseparable_as_it_was_written(seed, late):
    stream = changing_stream(seed)
    timed = [(n, x | {"n": n} | ({} if late else {"label": y})) for n, (x, y) in enumerate(stream)]
    if late:
        timed += [(n + 400.5, {"n": n, "label": y}) for n, (_, y) in enumerate(stream)]
    lines = [line for _, line in sorted(timed, key=lambda pair: pair[0])]
    write_lines("data.jsonl", lines)
    outcome = run("replay data.jsonl --id n", "--late-labels" if late else "")
    witnesses = [event["witness"] for event in outcome.lines if event.get("witness")]
    for witness in witnesses:
        assert not separable([stream[lines[place["record"] - 1]["n"]] for place in witness])
    if "left out" not in outcome.err:
        assert bool(witnesses) == bool(seed % 2)


def test_a_left_out_id_is_named_in_place_of_a_proof_until_it_is_settled():
    rng = random.Random(0)
    rows = [{"id": f"c{n}", "x": rng.random(), "label": rng.random() < 0.5} for n in range(5000)]
    write_lines("data.jsonl", rows)
    summary = run("replay data.jsonl").summary
    assert summary["state"] == "stalled" and "'id'" in summary["message"]
    assert run("replay data.jsonl --id id").summary["state"] == "cycling"
    summary = run("replay data.jsonl --epochs 3").summary
    assert summary["state"] == "cycling" and "without 'id'" in summary["message"]


def test_later_passes_are_no_test():
    rng = random.Random(0)
    rows = [{"u": f"u{n}", "label": rng.random() < 0.5} for n in range(1000)]
    write_lines("data.jsonl", [*rows, {"u": "unlabelled"}])
    once, often = (run(f"replay data.jsonl --keep u --epochs {n}").summary for n in (1, 9))
    assert once["training_accuracy"] is None and often["training_accuracy"] > 0.9
    assert (often["accuracy"], often["unlabelled"]) == (once["accuracy"], 1)
    assert often["labels"]["true"]["recall"] == once["labels"]["true"]["recall"]


def test_a_number_that_is_new_after_the_passes_is_learned():
    rng = random.Random(0)
    rows = [{"a": rng.gauss(0, 1), "label": rng.random() < 0.5} for _ in range(300)]
    write_lines("data.jsonl", rows)
    run("replay data.jsonl --epochs 3 --keep-going --checkpoint m")
    more = [
        {"a": rng.gauss(0, 1), "z": (z := rng.gauss(0, 1)), "label": z > 0} for _ in range(4000)
    ]
    write_lines("data.jsonl", rows + more)
    summary = run("replay data.jsonl --checkpoint m").summary
    assert summary["rolling_accuracy"] > 0.96
    assert summary["accuracy"] > 0.9


@pytest.mark.parametrize("way", ["", "--late-labels"])
def test_a_label_that_the_model_has_no_room_for_is_rejected(monkeypatch, way):
    monkeypatch.setattr("streamlearn.learner.learner.MAX_WEIGHTS", 100)
    rows = [{"id": n, "t": f"w{n} v{n}", "label": "ab"[n % 2]} for n in range(300)]
    rows[250:252] = [{"id": n, "t": "hi", "label": f"typo{n}"} for n in (250, 251)]
    write_lines("data.jsonl", rows)
    summary = run("replay data.jsonl --id id --text t --rejects r --predictions p", way).summary
    assert (summary["records"], summary["rejected"], len(lines_of("p"))) == (298, 2, 298)
    assert [line["position"]["record"] for line in lines_of("r")] == [251, 252]
    assert "typo250" in lines_of("r")[0]["cause"]
