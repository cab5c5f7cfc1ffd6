"""The names and number formats that the terminal, the plot and the metrics share."""

from streamlearn.stream import Json

STATES = ("learning", "converged", "cycling", "stalled")
BASELINES = {"majority_accuracy": "majority baseline", "no_change_accuracy": "no-change baseline"}
ROLLING = "rolling accuracy"
UNDEFINED = "-"


def printable(value: object) -> str:
    """A user's text with whatever a terminal would obey, or UTF-8 cannot hold, spelled out."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in str(value)
    )


def percent(share: float | None) -> str:
    """Reads 100% only when there was no mistake at all."""
    if share is None:
        return UNDEFINED
    return f"{share if share == 1 else min(share, 0.999):.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def counts(report: Json) -> list[str]:
    """How much has been seen, leaving out what never happened."""
    parts = [counted(report["records"], "record"), counted(report["updates"], "update")]
    parts += [f"{report[name]:,} {name}" for name in ("rejected", "unlabelled") if report.get(name)]
    late = report.get("late_labels") or {}
    return parts + [f"{number:,} {name}" for name, number in late.items() if number]


def accuracies(report: Json) -> dict[str, float | None]:
    """The figures over the window, by name: ours first, then the baselines and compared models."""
    compared = report.get("compare") or {}
    return {
        ROLLING: report["rolling_accuracy"],
        **{name: report[field] for field, name in BASELINES.items()},
        **{f"vs {printable(name)}": accuracy for name, accuracy in compared.items()},
    }
