from streamlearn.display.note import baseline_note


def test_a_model_ahead_of_both_baselines_needs_no_note(report):
    assert baseline_note(report()) is None


def test_an_unbeaten_baseline_is_named(report):
    assert "most common label (61.0%)" in baseline_note(report(rolling_accuracy=0.6))


def test_a_rare_label_that_is_ranked_well_is_not_called_a_failure(report, rare):
    note = baseline_note(report(**rare))
    assert "0.3% of the records are 'fraud'" in note and "0.740" in note and "--threshold" in note
    assert "no better" not in note and "features" not in note and "--positive" not in note


def test_a_rare_label_that_is_not_ranked_asks_for_features(report, rare):
    note = baseline_note(report(**rare | {"roc_auc": 0.52}))
    assert "better features" in note and "--threshold" not in note


def test_a_rare_negative_label_should_be_made_the_positive_one(report, rare):
    labels = dict(reversed(rare["labels"].items()))
    assert "--positive 'fraud'" in baseline_note(report(**rare | {"labels": labels}))


def test_rare_labels_that_come_in_runs_may_be_sorted(report, rare):
    assert "shuffle" in baseline_note(report(**rare | {"no_change_accuracy": 0.999}))
