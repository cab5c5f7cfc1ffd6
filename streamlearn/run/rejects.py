"""What happens to a bad record: it is counted, named and passed to the sinks."""

import logging
from collections.abc import Sequence

from streamlearn.errors import StreamlearnError
from streamlearn.records.batch import Reject, describe
from streamlearn.stream import Sink

log = logging.getLogger(__name__)

NAMED = 5


class Rejects:
    def __init__(self, sinks: Sequence[Sink], strict: bool, count: int = 0) -> None:
        self._sinks, self._strict, self.count = sinks, strict, count
        self._named_until = count + NAMED

    def add(self, reject: Reject) -> None:
        self.count += 1
        for sink in self._sinks:
            sink.reject(reject)
        if self._strict or self.count <= self._named_until:
            line = f" (line {reject.line})" if reject.line else ""
            what = f"{describe(reject.position)}{line}: {reject.cause}"
            if self._strict:
                raise StreamlearnError(f"--strict stops at {what}")
            log.warning("Rejected %s", what)
        elif self.count == self._named_until + 1:
            log.warning("More records are rejected. All are counted, and --rejects lists them.")
