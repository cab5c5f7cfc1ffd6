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
            "roc_auc": 0.971,
            "average_precision": 0.952,
            "log_loss": 0.183,
            "line_accuracy": 0.561,
            "curves_accuracy": 0.931,
            "serving": "curves",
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
def rare():
    """The fields that make a report that of a rare label, ranked well."""
    return {
        "rolling_accuracy": 0.997,
        "majority_accuracy": 0.997,
        "no_change_accuracy": 0.994,
        "roc_auc": 0.74,
        "average_precision": 0.011,
        "labels": {
            "ok": {"support": 4985, "precision": 0.997, "recall": 1.0},
            "fraud": {"support": 15, "precision": None, "recall": 0.0},
        },
    }


@pytest.fixture
def compared():
    """Makes the field of a report for one compared model."""

    def make(name):
        own = {"rolling_accuracy": 0.9, "roc_auc": 0.62, "average_precision": 0.4, "log_loss": 1.5}
        return {"compared": {name: own}}

    return make


@pytest.fixture
def empty_report(report):
    """The summary of a run that saw no record."""
    endings = ("accuracy", "auc", "precision", "loss", "bound", "beaten")
    figures = [field for field in report() if field.endswith(endings)]
    return report("summary", records=0, updates=0, window=0, labels={}, **dict.fromkeys(figures))
