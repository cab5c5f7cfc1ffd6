import re

import pytest
from rich.cells import cell_len

from streamlearn.display.summary import print_summary


@pytest.fixture
def summary(capsys, monkeypatch):
    def printed(report, votes=None, records=(), title="churn.csv", columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_summary(title, report, votes or {}, records)
        return capsys.readouterr().out

    return printed


def two_labels(weights):
    return {"yes": weights, "no": {feature: -weight for feature, weight in weights.items()}}


def test_figures_stand_beside_their_baselines(summary, report):
    text = summary(report(rejected=3, seconds=1.26, note="No better than the majority."))
    assert "5,000 records · 321 updates · 3 rejected · 1.3 s" in text
    assert re.search(r"rolling accuracy +93.4%.*\n +majority baseline +61.0%", text)
    assert re.search(r"yes +390 +90.0% +-", text)
    assert "No better than the majority." in text


def test_scores_and_both_perceptrons_follow_the_accuracy(summary, report):
    assert re.search(
        r"rolling accuracy.*ROC AUC +0.971.*precision +0.952 +for 'yes', 39.0%.*log loss +0.183"
        r".*line +56.1% +recent accuracy +\ncurves +93.1% +recent accuracy, serving",
        summary(report()),
        re.DOTALL,
    )


def test_figures_that_a_run_lacks_are_left_out(summary, report):
    text = summary(report(roc_auc=None, average_precision=None, curves_accuracy=None))
    assert "log loss" in text
    assert not re.search("ROC|average precision|curves|serving", text)


def test_a_rare_label_leads_with_the_ranking(summary, report, rare, compared):
    text = summary(report(**rare, **compared("logistic")))
    assert text.index("ROC AUC") < text.index("average precision") < text.index("rolling accuracy")
    assert re.search(r"model +ROC AUC +average precision +log loss +accuracy", text)
    assert re.search(r"this run's +0.740 +0.011 +0.183 +99.7%", text)
    assert re.search(r"logistic +0.620 +0.400 +1.500 +90.0%", text)


def test_every_suspect_is_named_and_the_firmest_have_rows(summary, report):
    suspects = [{"record": number} for number in range(120, 100, -1)]
    records = [{"position": at, "label": "yes", "record": {"x": 1.5}} for at in suspects[::-1]]
    text = summary(report(state="stalled", suspects=suspects), records=records)
    assert re.findall(r"(\d+) +yes +1.5", text) == [str(n) for n in range(120, 110, -1)]
    assert "and records " + ", ".join(map(str, range(110, 100, -1))) in text


@pytest.mark.parametrize("fields", [{"state": "converged"}, {"rolling_accuracy": 1.0}])
def test_a_model_that_no_longer_errs_suspects_nothing(summary, report, fields):
    assert "Suspects" not in summary(report(suspects=[{"record": 2}], **fields))


def test_one_mistake_is_never_rounded_away(summary, report):
    assert re.search(r"from the start +99.9%", summary(report(accuracy=0.99999)))


def test_each_weight_is_shown_once_for_the_label_it_favours(summary, report):
    weights = {"tenure": -5.0, "charges": 3.0, "unused": 0.0}
    text = summary(report(), two_labels(weights))
    assert re.findall(r"(\w+) +(yes|no) +(\d\.\d\d)", text) == [
        ("tenure", "no", "5.00"),
        ("charges", "yes", "3.00"),
    ]


def test_many_labels_and_features_stay_short(summary, report):
    labels = {f"l{i}": {"support": i, "precision": 1.0, "recall": 1.0} for i in range(200)}
    votes = {label: {f"f{j}": float(j) for j in range(100)} for label in labels}
    text = summary(report(labels=labels), votes)
    assert "l199" in text and "and 190 rarer labels" in text
    assert len(text.splitlines()) < 50


def test_a_witness_on_a_topic_is_given_by_position(summary, report):
    witness = [{"partition": 2, "offset": offset} for offset in range(30)]
    text = " ".join(summary(report(state="cycling", witness=witness)).split())
    assert "These 30 records contradict each other: partition 2, offset 0;" in text
    assert "and 10 more" in text


@pytest.mark.parametrize("columns", [30, 80])
def test_wide_records_are_cut_to_fit(summary, report, columns):
    witness = [{"record": number} for number in (4, 8, 15)]
    fields = {f"field{i}": "値" * i for i in range(1, 50)}
    records = [{"position": where, "label": True, "record": fields} for where in witness[:2]]
    text = summary(report(witness=witness), two_labels({"x" * 99: 1e9}), records, columns=columns)
    assert max(map(cell_len, text.splitlines())) < columns
    assert re.search(r"\n8 +True +値 .*…", text)
    assert "and record 15" in text


def test_users_text_stays_text(summary, report, compared):
    odd = "[/b]:cat:\x1b[2J"
    fields = {
        "labels": {key: {"support": 1, "precision": 1.0, "recall": 1.0} for key in ["plain", odd]},
        **compared(odd),
        "suspects": [{"record": 1}],
        "message": odd,
        "note": odd,
        "witness": [{"record": 1}],
    }
    records = [{"position": {"record": 1}, "label": odd, "record": {odd: odd}}]
    text = summary(report(**fields), {odd: {odd: 1.0}}, records, title=odd + "\udcff")
    assert "\x1b" not in text
    assert text.count(r"[/b]:cat:\x1b[2J") == 14


def test_an_empty_run(summary, empty_report):
    text = summary(empty_report)
    assert "0 records" in text and "accuracy" not in text
