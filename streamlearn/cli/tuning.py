"""Process-wide settings that a command may choose, and a library may not."""

import gc
import os
import sys


def tune_process() -> None:
    # Records are short-lived and form no cycles: at its defaults the collector would take a
    # third of the time on a topic.
    gc.set_threshold(200_000, 50, 100)
    # Our matrices are small, and idle BLAS threads spin on the cores that reading needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def favour_reading_threads() -> None:
    """They need the interpreter's lock only briefly, but must get it back at once.

    A Kafka client's threads need it for long, and would only be slowed by this.
    """
    sys.setswitchinterval(0.0001)
