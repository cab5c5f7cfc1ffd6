import pytest


@pytest.fixture
def report():
    """Makes the report fields, as an event of the given kind."""

    def make(event="report", **fields):
        return {
            "event": event,
            "records": 5000,
            "updates": 321,
            "rejected": 0,
            "unlabelled": 0,
            "accuracy": 0.912,
            "rolling_accuracy": 0.934,
            "window": 1000,
            "balanced_accuracy": 0.925,
            "majority_accuracy": 0.61,
            "no_change_accuracy": 0.52,
            "majority_beaten": True,
            "labels": {
                "no": {"support": 610, "precision": 0.95, "recall": 0.94},
                "yes": {"support": 390, "precision": 0.9, "recall": None},
            },
            "margin_bound": 0.03,
            "state": "learning",
            "message": "Mistakes are still falling.",
        } | fields

    return make


@pytest.fixture
def empty_report(report):
    """The summary of a run that saw no record."""
    figures = [field for field in report() if field.endswith(("accuracy", "bound", "beaten"))]
    return report("summary", records=0, updates=0, window=0, labels={}, **dict.fromkeys(figures))
