"""Reads models in a child process. Parsing or mixing a large one would hold up every answer."""

import multiprocessing
import os
import pickle
import select
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamlearn.broker.cluster import Interrupted
from streamlearn.checkpoint.run import Checkpoint
from streamlearn.errors import StreamlearnError
from streamlearn.persistence.files import Pickled, check_can_answer, learner_of
from streamlearn.serve.sources import Origin, open_source


class Loader:
    """For one thread at a time. Every wait ends in `Interrupted` once `stopping()` is true.

    The child ends with this process, however that ends, and is replaced if it dies.
    """

    def __init__(self, origin: Origin, with_names: bool, stopping: Callable[[], bool]) -> None:
        self.origin, self._with_names, self._stopping = origin, with_names, stopping
        self._child: ExitStack | None = None

    def open(self) -> None:
        """Raises `StreamlearnError` if Kafka cannot be reached."""
        self._child = ExitStack()
        ours, theirs = socket.socketpair()
        self._socket = self._child.enter_context(ours)
        self._replies = self._child.enter_context(ours.makefile("rb"))
        spawning = multiprocessing.get_context("spawn")
        arguments = self.origin, self._with_names, theirs, os.getpid()
        process = spawning.Process(target=_load, args=arguments)
        try:
            with theirs:
                process.start()
            self._child.callback(process.join)
            self._child.callback(process.kill)
            self._ask()
        except BaseException:
            self.close()
            raise

    def changed(self) -> Checkpoint | None:
        """The model, or None if all is as at the last call, which may have raised."""
        if self._child is None:
            self.open()
        return self._ask()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _ask(self) -> Checkpoint | None:
        try:
            self._socket.sendall(b"?")
            while not select.select([self._socket], [], [], 0.1)[0]:
                if self._stopping():
                    raise Interrupted
            reply: Checkpoint | StreamlearnError | None = _receive(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError, MemoryError):
            self.close()
            raise StreamlearnError(
                f"The process that reads {self.origin} has died. Check that it has enough memory."
            ) from None
        if isinstance(reply, StreamlearnError):
            raise reply
        return reply


def _load(origin: Origin, with_names: bool, parent: socket.socket, parent_id: int) -> None:
    """The child. It answers the first question by opening the source, and each other by a look."""
    for number in signal.SIGINT, signal.SIGTERM:  # they may be sent to the parent's whole group
        signal.signal(number, signal.SIG_IGN)
    source = None
    with suppress(Interrupted, ConnectionError):
        while parent.recv(1):
            try:
                if source is None:
                    source = open_source(origin, lambda: os.getppid() != parent_id)
                    _send(parent, None)
                else:
                    _send(parent, _for_answering(source.changed(), origin, with_names))
            except StreamlearnError as error:
                kind = Pickled if isinstance(error, Pickled) else StreamlearnError
                _send(parent, kind(str(error)))
    os._exit(0)  # without waiting for a Kafka client's threads


def _for_answering(saved: Checkpoint | None, origin: Origin, with_names: bool) -> Checkpoint | None:
    """Without what takes long to unpack. Only reasons need the names of features."""
    if saved is None:
        return None
    learner = learner_of(saved, origin)
    check_can_answer(saved, origin)
    learner = learner if with_names else replace(learner, names=[])
    return replace(saved, learner=learner, progress=None, before_unfinished=None)


def _send(parent: socket.socket, reply: object) -> None:
    """Arrays go apart from the pickle, so that they are received without the interpreter's lock."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(reply, 5, buffer_callback=arrays.append)
    parent.sendall(pickle.dumps((rest, [len(array.raw()) for array in arrays])))
    for array in arrays:
        parent.sendall(array.raw())


def _receive(replies: Any) -> Any:
    rest, sizes = pickle.load(replies)
    arrays = [np.empty(size, np.uint8).data for size in sizes]
    if list(map(replies.readinto, arrays)) != sizes:
        raise EOFError
    return pickle.loads(rest, buffers=arrays)
