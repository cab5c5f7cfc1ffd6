"""The summary's note on a model whose accuracy is no better than a baseline's."""

from streamlearn.display.measures import rare_label, rate, two_shares
from streamlearn.display.wording import decimal
from streamlearn.errors import quoted
from streamlearn.monitor.verdict import CONVERGED
from streamlearn.stream import Json

USEFUL_ROC_AUC = 0.6
_BASELINES = {
    "majority_accuracy": "always answering the most common label",
    "no_change_accuracy": "repeating the last label",
}


def baseline_note(report: Json) -> str | None:
    """Names the baselines that do as well as the model; of a rare label, judges the ranking."""
    ours = report["rolling_accuracy"]
    # A converged model has put the window's mistakes behind it.
    if ours is None or report["state"] == CONVERGED:
        return None
    unbeaten = [
        f"{rule} ({report[field]:.1%})"
        for field, rule in _BASELINES.items()
        if report[field] is not None and report[field] >= ours
    ]
    if not unbeaten:
        return None
    in_runs = (report["no_change_accuracy"] or 0) > report["majority_accuracy"]
    if (label := rare_label(report)) is not None and not in_runs:
        return _ranking_note(report, label)
    return (
        f"At {ours:.1%} in the window, the model does no better than {' or '.join(unbeaten)}: "
        "look for better features, or shuffle the data if it is sorted."
    )


def _ranking_note(report: Json, label: str) -> str:
    shares = two_shares(report)
    rare = f"Only {rate(shares[label])} of the records are {quoted(label)}, so accuracy says little"
    roc_auc = f"ROC AUC {decimal(report['roc_auc'])}"
    if report["roc_auc"] < USEFUL_ROC_AUC:
        return (
            f"{rare}. The scores do not yet tell them from the others ({roc_auc}): give it more "
            "of them, or look for better features."
        )
    remedy = "go by each prediction's score, or set --threshold"
    if label == next(iter(shares)):
        remedy = f"give --positive {quoted(label)}, then {remedy}"
    return f"{rare}. The scores do rank them ({roc_auc}): {remedy}."
