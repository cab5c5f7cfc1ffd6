"""The names and number formats that the terminal, the plot and the metrics share.

`--help` imports this, so it imports nothing slow.
"""

from typing import Any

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


def decimal(value: float | None) -> str:
    """Three decimals, or more for a small value. Below 1, it never reads 1.000."""
    if value is None:
        return UNDEFINED
    return f"{value:.4f}" if value < 0.01 else f"{value if value >= 1 else min(value, 0.999):.3f}"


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


def counts(report: dict[str, Any]) -> list[str]:
    """How much has been seen, leaving out what never happened."""
    parts = [counted(report["records"], "record"), counted(report["updates"], "update")]
    parts += [f"{report[name]:,} {name}" for name in ("rejected", "unlabelled") if report.get(name)]
    late = report.get("late_labels") or {}
    return parts + [f"{number:,} {name}" for name, number in late.items() if number]
