"""Tells the user what the scaler has made of odd values."""

import logging

from streamlearn.errors import quoted
from streamlearn.learner.learner import Learner
from streamlearn.learner.outcomes import Outcomes
from streamlearn.learner.scaler_kernel import OUTLIER, RESTART
from streamlearn.records.batch import describe, position

log = logging.getLogger(__name__)

MOST_NOTICES = 10
_NOTICES = {
    OUTLIER: "Field %s holds an outlier at %s. Such values are pulled in, and leave its scale "
    "alone; if they mark gaps, give them to --missing.",
    RESTART: "Field %s has plainly moved by %s, as after a change of unit or an early outlier, so "
    "its scale starts again.",
}


class ScalingNotices:
    """One notice of each sort for a field, up to `MOST_NOTICES` in all."""

    def __init__(self) -> None:
        self._told: set[tuple[int, object]] = set()

    def tell(self, learner: Learner, outcomes: Outcomes) -> None:
        """The learner must have named its rows."""
        for row in (outcomes.events & 3 > 0).nonzero()[0].tolist():
            field, event = divmod(int(outcomes.events[row]), 4)
            if len(self._told) >= MOST_NOTICES:
                return
            if (event, name := learner.names[field]) not in self._told:
                self._told.add((event, name))
                where = describe(position(outcomes.partitions[row], outcomes.offsets[row]))
                log.info(_NOTICES[event], quoted(name), where)
