"""Process-wide settings that a command may choose, and a library may not."""

import gc
import os


def tune_process() -> None:
    # Records are short-lived and form no cycles: at its defaults the collector would take a
    # third of the time on a topic.
    gc.set_threshold(200_000, 50, 100)
    # Our matrices are small, and idle BLAS threads spin on the cores that reading needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
