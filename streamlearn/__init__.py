"""A mistake-driven perceptron for streams, and a monitor that says whether it can settle."""

from typing import TYPE_CHECKING

from streamlearn.errors import BadRecord, StreamlearnError

if TYPE_CHECKING:
    from streamlearn.learner.perceptron import Perceptron
    from streamlearn.monitor.classifier import Monitor

__all__ = ["BadRecord", "Monitor", "Perceptron", "StreamlearnError"]


def __getattr__(name: str) -> type:
    # Loaded on first use, so that `streamlearn --help` does not wait for numba.
    if name == "Perceptron":
        from streamlearn.learner.perceptron import Perceptron

        return Perceptron
    if name == "Monitor":
        from streamlearn.monitor.classifier import Monitor

        return Monitor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
