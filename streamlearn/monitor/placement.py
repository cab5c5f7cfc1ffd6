"""The one place that relies on more than a public interface.

Behind a scaler, a monitor sees one record as many, and would prove separable data inseparable.
river tells a step nothing about its pipeline, and the records do not show it, so only the call
stack can say. `pyproject.toml` pins river to the releases that this is tested with.
"""

import inspect

from river import compose

from streamlearn.monitor.pipelines import is_fixed, steps_of


def called_behind_a_moving_step() -> bool:
    """Whether the caller is a step of a pipeline whose earlier steps change as they learn."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        learning = frame.f_code.co_name in ("learn_one", "learn_many")
        caller = frame.f_locals.get("self") if learning else None
        if isinstance(caller, compose.Pipeline) and not all(map(is_fixed, steps_of(caller)[:-1])):
            return True
    return False
