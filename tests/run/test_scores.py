"""Scores, thresholds and likeliest labels, and the figures that reports give of them."""

import numpy as np
import pytest
from sklearn import metrics

from tests.cli_support import lines_of, run, write_lines
from tests.streams import full_model


def lopsided(count=3000, labels=("no", "yes")):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 2))
    places = np.digitize(
        X[:, 0] * X[:, 1] + rng.normal(0, 0.4, count), [1.5, 2.5][: len(labels) - 1]
    )
    rows = zip(X.tolist(), places, strict=True)
    return [{"a": a, "b": b, "label": labels[place]} for (a, b), place in rows]


def test_the_figures_are_scikit_learns_of_the_scores_served():
    write_lines("data.jsonl", data := lopsided())
    summary = run("replay data.jsonl --window 5000 --predictions p").summary
    first = [record["label"] for record in data].index("yes") + 1
    truth = [record["label"] == "yes" for record in data[first:]]
    scores = [line["score"] for line in lines_of("p")[first:]]
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=0.01)
    precision = metrics.average_precision_score(truth, scores)
    assert summary["average_precision"] == pytest.approx(precision, abs=0.01)
    assert summary["log_loss"] == pytest.approx(metrics.log_loss(truth, scores), abs=0.01)


def test_every_way_in_gives_the_same_scores():
    data = lopsided()
    write_lines("data.jsonl", [record | {"n": at} for at, record in enumerate(data)])
    run("replay data.jsonl --id n --predictions bulk")
    run("replay data.jsonl --id n --predictions singly --late-labels")
    assert lines_of("singly") == lines_of("bulk")
    model = full_model()
    for line, record in zip(lines_of("bulk"), data, strict=True):
        label = record.pop("label")
        if len(model.labels) == 2:
            assert line["score"] == round(model.predict_proba_one(record)["yes"], 6)
        model.learn_one(record, label)


def test_a_threshold_changes_the_answers_and_no_weight():
    write_lines("data.jsonl", lopsided())
    run("replay data.jsonl --checkpoint plain --predictions p")
    run("replay data.jsonl --checkpoint keen --predictions k --threshold 0.1")
    assert [line["score"] for line in lines_of("k")] == [line["score"] for line in lines_of("p")]
    assert run("inspect keen").lines[0]["weights"] == run("inspect plain").lines[0]["weights"]
    for lines, threshold in [
        (lines_of("k")[100:], 0.1),
        (run("predict keen data.jsonl --threshold 0.3").lines, 0.3),
    ]:
        assert all((line["prediction"] == "yes") == (line["score"] >= threshold) for line in lines)


@pytest.mark.parametrize("option", ["--threshold 0", "--threshold 1", "--threshold nan", "--top 0"])
def test_a_senseless_value_is_refused(option):
    write_lines("data.jsonl", lopsided(10))
    assert option.split()[0] in run("replay data.jsonl", option, status=2).err


def test_top_lists_the_likeliest_labels_first():
    write_lines("data.jsonl", lopsided(labels=("low", "mid", "high")))
    run("replay data.jsonl --checkpoint m")
    for line in run("predict m data.jsonl --top 2").lines:
        first, second = line["top"]
        assert first == {"label": line["prediction"], "probability": line["probability"]}
        assert first["probability"] >= second["probability"]
        assert "score" not in line


@pytest.mark.parametrize("way", ["", "--explain 1"])
def test_a_stray_label_leaves_scores_and_the_threshold_as_they_were(way):
    data = lopsided()
    data[1000]["label"] = "noo"
    write_lines("data.jsonl", data)
    result = run("replay data.jsonl --threshold 0.1 --predictions p", way)
    assert all((one["prediction"] == "yes") == (one["score"] >= 0.1) for one in lines_of("p")[100:])
    assert result.summary["roc_auc"] > 0.8
    assert "no better" not in (result.summary["note"] or "")
    assert result.err.count("more than two labels") == 1


def test_top_names_no_label_before_it_is_met():
    write_lines("data.jsonl", lopsided(300))
    run("replay data.jsonl --top 2 --predictions p")
    assert [one["label"] for one in lines_of("p")[1]["top"]] == ["no"]


def test_later_passes_do_not_credit_the_curves_with_what_they_learn_by_heart():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 4)).tolist()
    write_lines("data.jsonl", [{"a": a, "b": b, "c": c, "label": d > 0} for a, b, c, d in rows])
    once = run("replay data.jsonl").summary
    often = run("replay data.jsonl --epochs 40 --keep-going").summary
    for field in "serving", "line_accuracy", "curves_accuracy", "suspects":
        assert often[field] == once[field]
    assert "bends" not in often["message"]
