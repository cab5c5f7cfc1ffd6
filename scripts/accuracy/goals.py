"""What the project asks of its predictions, checked as far as there are results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from statistics import mean
from typing import NamedTuple

from scripts.accuracy.peers import PEERS
from scripts.accuracy.scoring import Results
from scripts.accuracy.streams import BANKING, GENERAL, MANY_LABELS, RARE, SEPARABLE, SHUTTLE, Stream


class Goal(NamedTuple):
    text: str
    measured: str
    met: bool


def checked(results: Results) -> Iterator[Goal]:
    """A goal is left out if a result that it needs is absent."""

    def of(model: str, streams: Sequence[Stream], figure: str = "accuracy") -> list:
        return [results[model][stream.name][figure] for stream in streams]

    def lead(model: str, other: str, streams: Sequence[Stream]) -> float:
        pairs = zip(of(model, streams), of(other, streams), strict=True)
        return 100 * min(ours - theirs for ours, theirs in pairs)

    def loss_lead(peer: str) -> float:
        return mean(of(peer, GENERAL, "log_loss")) - mean(of("ours", GENERAL, "log_loss"))

    def ours(stream: Stream, figure: str = "accuracy"):
        return results["ours"][stream.name][figure]

    def ratios() -> list[float]:
        return of("ours", RARE, "score_to_rate")

    least: list[tuple[str, float, Callable[[], float]]] = [
        ("Mean accuracy, %", 89, lambda: 100 * mean(of("ours", GENERAL))),
        ("Least lead over 0.1.0, points", -0.7, lambda: lead("ours", "release", GENERAL)),
        *(
            (f"Lead in mean log loss over {peer.title}", 0, lambda name=name: loss_lead(name))
            for name, peer in PEERS.items()
        ),
        ("Rare: mean ROC AUC", 0.83, lambda: mean(of("ours", RARE, "roc_auc"))),
        ("Rare: least ROC AUC", 0.7, lambda: min(of("ours", RARE, "roc_auc"))),
        ("Rare: mean average precision", 0.23, lambda: mean(of("ours", RARE, "average_precision"))),
        ("Rare: least mean score over true rate", 0.75, lambda: min(ratios())),
        ("banking77, %", 75, lambda: 100 * ours(BANKING)),
        (
            "banking77: `--margin` over Vowpal Wabbit",
            0,
            lambda: lead("margin", "vw-oaa", [BANKING]),
        ),
        ("many_labels: lead over Vowpal Wabbit", -3, lambda: lead("ours", "vw-oaa", [MANY_LABELS])),
        ("Shuttle: suspects that were flipped", 16, lambda: sum(ours(SHUTTLE, "flipped"))),
        ("separable: rolling accuracy, %", 99.9, lambda: 100 * ours(SEPARABLE, "rolling_accuracy")),
    ]
    most: list[tuple[str, float, Callable[[], float]]] = [
        ("Rare: most mean score over true rate", 1.25, lambda: max(ratios())),
        ("many_labels: peak MB", 600, lambda: ours(MANY_LABELS, "megabytes")),
    ]
    for words, sign, bounds in (("at least", 1, least), ("at most", -1, most)):
        for text, bound, measure in bounds:
            with suppress(KeyError):
                value = measure()
                yield Goal(f"{text}: {words} {bound}", f"{value:.4g}", sign * (value - bound) >= 0)
    with suppress(KeyError):
        state = ours(SEPARABLE, "state")
        yield Goal("separable: `converged`", f"`{state}`", state == "converged")
