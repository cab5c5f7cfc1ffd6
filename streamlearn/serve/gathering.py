"""Answers requests that arrive together in one batch, since a batch costs much to set up."""

import asyncio

from streamlearn.serve.predictor import Predictor
from streamlearn.stream import Json

Answers = tuple[list[Json], dict[int, str]]
MOST_RECORDS = 1000
"""A batch takes no further request once it has this many."""


class Gatherer:
    """No request waits for another to come: a batch is those that the event loop has at hand."""

    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._waiting: list[tuple[int, asyncio.Future[Answers]]] = []

    def answer(self, predictor: Predictor, messages: list[bytes]) -> asyncio.Future[Answers]:
        """What `Predictor.answer` gives for these messages alone."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all, predictor)
        future = loop.create_future()
        self._waiting.append((len(messages), future))
        self._messages += messages
        if len(self._messages) >= MOST_RECORDS:
            self._answer_all(predictor)
        return future

    def _answer_all(self, predictor: Predictor) -> None:
        messages, waiting = self._messages, self._waiting
        self._messages, self._waiting = [], []
        try:
            predictions, faults = predictor.answer(messages) if messages else ([], {})
        except Exception as error:  # or their requests would wait for ever
            for _, future in waiting:
                if not future.done():
                    future.set_exception(error)
            return
        start = 0
        for count, future in waiting:
            stop = start + count
            own = {row - start: cause for row, cause in faults.items() if start <= row < stop}
            if not future.done():
                future.set_result((predictions[start:stop], own))
            start = stop
