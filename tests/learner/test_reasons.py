"""Reasons add up to what was served, and say true things about the record."""

import math
import random
import re

import pytest

from streamlearn import Perceptron
from tests.cli_support import lines_of, run, write_lines
from tests.streams import default_model, full_model, long_stream


def orders(count, labels=2, share=0.5):
    """Risky where the amount is middling and the town is x; the fee is often missing."""
    rng = random.Random(0)
    for _ in range(count):
        x = {
            "amount": rng.uniform(0, 1000),
            "town": rng.choice("xy"),
            "tags": rng.sample("pqrs", 2),
        }
        x |= {"fee": rng.gauss(5, 1)} if rng.random() < 0.6 else {}
        risky = 300 < x["amount"] < 700 and x["town"] == "x" and rng.random() < 2 * share
        yield x, int(risky) + (labels - 2) * ("fee" in x)


@pytest.mark.parametrize(
    "make",
    [
        Perceptron,
        lambda: Perceptron(curves=True),
        default_model,
        full_model,
        lambda: full_model(hidden=8, max_features=4),
    ],
)
@pytest.mark.parametrize(("labels", "share"), [(2, 0.5), (2, 0.05), (4, 0.5)])
@long_stream
def test_the_votes_add_up_to_the_log_odds_served(make, labels, share):
    model = make()
    assert model.explain_one({"amount": 1}) == []
    for at, (x, y) in enumerate(orders(1500, labels, share)):
        if len(model.labels) > 1 and at % 7 == 0:
            first, second, *_ = sorted(model.predict_proba_one(x).values(), reverse=True)
            votes = [reason["vote"] for reason in model.explain_one(x)]
            assert sum(votes) == pytest.approx(math.log(first / second), abs=1e-6)
            assert votes == sorted(votes, key=abs, reverse=True)
        model.learn_one(x, y)


def test_the_lines_votes_are_in_proportion_to_weights_times_values():
    model = Perceptron()
    for x, y in orders(200):
        model.learn_one(x, y)
    parts = {"intercept": model.intercept, "amount": 40 * model.weights["amount"]}
    parts["town=x"] = model.weights["town=x"]
    votes = {r["feature"]: r["vote"] for r in model.explain_one({"amount": 40, "town": "x"})}
    factor = sum(votes.values()) / sum(parts.values())
    assert votes == pytest.approx({name: part * factor for name, part in parts.items()})


def test_cells_hold_the_record_and_the_strongest_name_the_cause():
    model, named = full_model(), []
    for x, y in orders(5000):
        model.learn_one(x, y)
    for x, y in orders(200):
        reasons = model.explain_one(x)
        assert len({reason["feature"] for reason in reasons}) == len(reasons)
        for part in (part for reason in reasons for part in reason["feature"].split(" and ")):
            if found := re.fullmatch(r"(\w+) (\S+) to (\S+)", part):
                assert float(found[2]) <= x[found[1]] <= float(found[3])
            elif part.endswith(" missing"):
                assert part == "fee missing" and "fee" not in x
            elif "=" in part:
                assert part.split("=")[1] in x[part.split("=")[0]]
        if y:
            named.append(next(r["feature"] for r in reasons if r["vote"] > 0))
    assert sum(name.startswith("amount ") for name in named) > 0.8 * len(named)


def test_explaining_changes_no_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines("data.jsonl", [x | {"label": y} for x, y in orders(600)])
    run("replay data.jsonl --predictions plain")
    run("replay data.jsonl --predictions why --explain 3 --checkpoint m")
    explained = lines_of("why")
    assert {len(line.pop("reasons")) for line in explained[50:]} == {3}
    assert explained[50:] == lines_of("plain")[50:]
    for line in run("predict m data.jsonl --explain 1000").lines:
        odds = math.exp(sum(reason["vote"] for reason in line["reasons"]))
        assert odds / (1 + odds) == pytest.approx(line["probability"], abs=1e-6)
