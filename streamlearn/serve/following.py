"""Keeps the latest good model of a checkpoint or a group, in a thread beside the server."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from streamlearn.broker.cluster import Interrupted
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.serve.loader import Loader
from streamlearn.serve.predictor import Predictor

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25
SILENCE_SECONDS = 15.0
"""A look that takes longer than this shows as a problem."""


class Follower:
    """`predictor` is only ever replaced by one that is ready to answer."""

    def __init__(self, loader: Loader, prepare: Callable[[Checkpoint], Predictor]) -> None:
        self.predictor: Predictor | None = None
        self.loads = 0
        self.error: Exception | None = None
        """Why the origin's present state is not the one that is served."""
        self._loader, self._prepare = loader, prepare
        self._looked_at = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)

    @property
    def problem(self) -> str | None:
        if (silence := time.monotonic() - self._looked_at) > SILENCE_SECONDS:
            return f"Reading {self._loader.origin} has not finished in {silence:.0f} s."
        return None if self.error is None else str(self.error) or repr(self.error)

    def look(self) -> None:
        try:
            if saved := self._loader.changed():
                self.predictor = self._prepare(saved)
                self.loads, self.error = self.loads + 1, None
        except Interrupted:
            raise
        except Exception as error:  # whatever it is, such as no memory, the last model serves on
            self.error = error.with_traceback(None)
        self._looked_at = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def _follow(self) -> None:
        told = None
        with suppress(Interrupted):
            while True:
                if self.problem != told:
                    told = self.problem
                    self._tell(told)
                if self._closing.wait(PAUSE_SECONDS):
                    return
                self.look()

    def _tell(self, problem: str | None) -> None:
        if problem is None:
            log.info("Serving the latest model of %s.", self._loader.origin)
        elif self.predictor:
            log.warning("%s The last good model serves meanwhile.", problem)
        else:
            log.warning("%s Until then, requests get the status 503.", problem)
