"""A mistake-driven perceptron for streams, and a monitor that says whether it can settle."""

from typing import TYPE_CHECKING, Any

from streamlearn.errors import BadRecord, StreamlearnError

if TYPE_CHECKING:
    from streamlearn.learner.perceptron import Perceptron
    from streamlearn.monitor.classifier import Monitor
    from streamlearn.persistence.library import load

__all__ = ["BadRecord", "Monitor", "Perceptron", "StreamlearnError", "load"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `streamlearn --help` does not wait for numba.
    if name == "Perceptron":
        from streamlearn.learner.perceptron import Perceptron

        return Perceptron
    if name == "Monitor":
        from streamlearn.monitor.classifier import Monitor

        return Monitor
    if name == "load":
        from streamlearn.persistence.library import load

        return load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
