"""The sentences that go with a verdict. None gives advice that the run has shown to be useless."""

import math
from collections.abc import Sequence

from streamlearn.checkpoint.monitor import SavedTally
from streamlearn.errors import listed
from streamlearn.learner.calibration_kernel import VERY_RARE
from streamlearn.learner.model_kernel import FEWEST_TESTS, LOPSIDED
from streamlearn.monitor.verdict import CONVERGED, LEARNING, Verdict

BY_LOSS_SHARE = 1 / (1 + LOPSIDED * VERY_RARE)
"""With a label under this share, log loss and not errors decides what is served."""
CLEAR_DEVIATIONS, CLEAR_SHARE = 3.0, 0.1
"""The curves do better if they mend this share of the line's errors, by more than chance would."""


def sentence(
    verdict: Verdict, margin_bound: float | None, left_out: Sequence[str], cure: str
) -> str:
    """`left_out` names the fields that the records are read without."""
    if verdict.state == LEARNING:
        return "It is too early to tell whether the model will settle, so give it more records."
    if verdict.state == CONVERGED:
        evidence = "Mistakes are rare and every recent label is got right"
        evidence = "A whole pass made no mistake" if verdict.by_pass else evidence
        return f"{evidence}, so the model fits this data and can be put to use."
    if verdict.proof:
        without = f" without {listed(left_out, 3)}" if left_out else ""
        count = len(verdict.proof.witness)
        return f"No line separates {count} of these records{without}, so it cannot settle. {cure}"
    doubt = "nothing is proved"
    if left_out:
        doubt += f" while {listed(left_out, 3)} may be used again (--id or --drop settles that)"
    elif margin_bound is not None:
        doubt = f"no line separates the data with a margin above {margin_bound:.3g}"
    return f"Mistakes have stopped falling, and {doubt}. {cure}"


def cure(tally: SavedTally, has_curves: bool | None, serving_curves: bool) -> str:
    """What the curves found. `has_curves` is None for a model that is not our perceptron."""
    if has_curves is None:
        return "Check the labels of the suspects, or try other features."
    if not has_curves:
        return "Curves would show if the boundary bends: leave out --line, or set curves=True."
    if tally.curves_tests < FEWEST_TESTS:
        return "The curves need more records to show if the boundary bends."
    line, curves = tally.line_hits / tally.line_tests, tally.curves_hits / tally.curves_tests
    chance = CLEAR_DEVIATIONS * math.sqrt(tally.gain_variance)
    if tally.gain > max(chance, CLEAR_SHARE * (1 - line) * tally.curves_tests):
        verb = "are serving at" if serving_curves else "get"
        return (
            f"The boundary bends: the curves {verb} {_both(curves, line, 'where the line gets')}."
        )
    if min(tally.scores.sum(axis=1)) < tally.scores.sum() * BY_LOSS_SHARE:
        better = "curves give" if serving_curves else "line gives"
        return f"A label is rare, and the {better} it the better scores: rank by those."
    return (
        f"The curves do {'little' if tally.gain > chance else 'no'} better, at "
        f"{_both(curves, line, 'against')}, so labels are noisy or a field is missing: check the "
        "suspects."
    )


def _both(curves: float, line: float, between: str) -> str:
    digits = int(max(curves, line) > 0.95)
    return f"{curves:.{digits}%} {between} {line:.{digits}%}"
