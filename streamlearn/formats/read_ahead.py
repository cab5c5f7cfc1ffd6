"""An iterator that runs in a thread, so that waiting for its next item can have a time limit."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import TypeVar

Item = TypeVar("Item")


class ReadAhead(Iterator[Item]):
    """Keeps up to `most` items ready. An error in making one is raised in its place."""

    def __init__(self, items: Generator[Item], most: int) -> None:
        self._queue: queue.Queue[Item | BaseException] = queue.Queue(most)
        self._next: list[Item | BaseException] = []
        self._closed = False
        self._thread = threading.Thread(target=self._run, args=(items,), daemon=True)
        self._thread.start()

    def ready(self, seconds: float | None) -> bool:
        """Whether the next item, or the end, comes within this time."""
        if not self._next:
            with suppress(queue.Empty):
                self._next.append(self._queue.get(timeout=seconds))
        return bool(self._next)

    def __next__(self) -> Item:
        self.ready(None)
        if isinstance(item := self._next.pop(), BaseException):
            self._next.append(StopIteration())
            raise item
        return item

    def close(self, seconds: float | None) -> bool:
        """Stop, and tell if the thread has ended within this time."""
        self._closed = True
        with suppress(queue.Empty):
            self._queue.get_nowait()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self, items: Generator[Item]) -> None:
        end: BaseException = StopIteration()
        try:
            with closing(items):
                for item in items:
                    if self._closed:
                        return
                    self._queue.put(item)
        except BaseException as error:
            end = error
        if not self._closed:
            self._queue.put(end)
