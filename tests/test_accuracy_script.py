import json
import shutil

import pytest
from click.testing import CliRunner
from river import datasets, evaluate, linear_model, metrics, preprocessing

from scripts.accuracy.__main__ import main
from scripts.accuracy.goals import checked


def test_a_peer_is_scored_as_river_scores_it_and_only_once(tmp_path):
    cache = tmp_path / "cache.jsonl"
    arguments = ["--stream=Phishing", "--stream=elec", "--model=logistic", f"--cache={cache}"]
    first, second = (CliRunner().invoke(main, arguments) for _ in range(2))
    assert "elec: skipped" in first.stderr and first.stdout == second.stdout
    ((_, _, figures),) = map(json.loads, cache.read_text().splitlines())
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    expected = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss())
    assert figures["log_loss"] == pytest.approx(expected.get(), abs=0.001)


@pytest.mark.skipif(not shutil.which("time"), reason="needs GNU time")
def test_the_curves_are_measured_through_replay():
    output = CliRunner().invoke(main, ["--stream=Bananas", "--model=ours", "--model=line"]).stdout
    (row,) = (line for line in output.splitlines() if "Bananas" in line)
    curves, line = map(float, row.split("|")[2:4])
    assert curves > 85 and line < 60


def test_goals_are_checked_as_far_as_there_are_results():
    goals = checked({"ours": {"many_labels": {"accuracy": 0.9, "megabytes": 601}}})
    assert [(goal.measured, goal.met) for goal in goals] == [("601", False)]
