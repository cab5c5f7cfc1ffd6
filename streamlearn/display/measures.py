"""Which of a report's figures are shown, under what names, and in what order."""

from dataclasses import dataclass

from streamlearn.display.wording import counted, decimal, percent, printable
from streamlearn.errors import quoted
from streamlearn.stream import Json

RARE_SHARE = 0.1
"""If one of two labels has less of the records than this, accuracy says little."""
NAMES = {
    "rolling_accuracy": "rolling accuracy",
    "majority_accuracy": "majority baseline",
    "no_change_accuracy": "no-change baseline",
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy from the start",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "line_accuracy": "line",
    "curves_accuracy": "curves",
}
BASELINES = ("majority_accuracy", "no_change_accuracy")
PERCEPTRONS = ("line_accuracy", "curves_accuracy")
RANKING = ("roc_auc", "average_precision")


@dataclass(frozen=True)
class Measure:
    """One figure of a report: ours, or that of the `model` given to `--compare`."""

    field: str
    model: str | None = None

    @property
    def name(self) -> str:
        return NAMES[self.field] if self.model is None else f"vs {printable(self.model)}"

    @property
    def is_accuracy(self) -> bool:
        return self.field.endswith("accuracy")

    def value(self, report: Json) -> float | None:
        figures = report if self.model is None else report["compared"][self.model]
        value: float | None = figures[self.field]
        return value

    def text(self, report: Json) -> str:
        return (percent if self.is_accuracy else decimal)(self.value(report))

    def is_served(self, report: Json) -> bool:
        return self.field == f"{report['serving']}_accuracy"

    def label(self, report: Json) -> str:
        """The name, for where there is no room for the remark."""
        return f"{self.name} (serving)" if self.is_served(report) else self.name

    def remark(self, report: Json) -> str:
        """What a reader needs to know to judge the figure, if anything."""
        if self.field == "rolling_accuracy":
            return f"over the last {counted(report['window'], 'record')}"
        if self.field == "roc_auc":
            return "0.5 is chance"
        if self.field == "average_precision" and (shares := two_shares(report)):
            positive, share = list(shares.items())[1]
            return f"for {quoted(positive)}, {rate(share)} of all records"
        if self.field in PERCEPTRONS:
            return "recent accuracy" + (", serving" if self.is_served(report) else "")
        return ""


def rate(share: float) -> str:
    """A label's share of the records, which is never rounded to nothing."""
    return percent(share) if share >= 0.001 else f"{share:.4%}"


def two_shares(report: Json) -> dict[str, float]:
    """Each label's share of all records, the positive one last. Empty unless there are two."""
    has_two = len(report["labels"]) == 2 or report["roc_auc"] is not None  # but for strays
    labels = dict(list(report["labels"].items())[:2]) if has_two else {}
    total = sum(row["support"] for row in labels.values())
    return {label: row["support"] / total for label, row in labels.items()}


def rare_label(report: Json) -> str | None:
    """The rare one of two labels, provided that there are scores to judge in accuracy's place."""
    rare = (label for label, share in two_shares(report).items() if share < RARE_SHARE)
    return None if report["roc_auc"] is None else next(rare, None)


def leading_field(report: Json) -> str:
    return "rolling_accuracy" if rare_label(report) is None else "roc_auc"


def grouped_fields(report: Json, *more_accuracies: str) -> list[list[str]]:
    """The fields to show, in groups. The leading field is first, and no group is empty."""
    accuracies = ["rolling_accuracy", *BASELINES, *more_accuracies]
    scores = [field for field in (*RANKING, "log_loss") if report[field] is not None]
    groups = [accuracies, scores] if rare_label(report) is None else [scores, accuracies]
    perceptrons = [] if report["curves_accuracy"] is None else list(PERCEPTRONS)
    return [group for group in (*groups, perceptrons) if group]


def compared(report: Json, field: str) -> list[Measure]:
    return [Measure(field, model) for model in report.get("compared", ())]
