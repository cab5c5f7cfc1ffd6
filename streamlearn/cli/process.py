"""What every command does with its process: signals, the log, errors and exit status."""

import functools
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click

from streamlearn.display.wording import printable
from streamlearn.errors import StreamlearnError, WrongCall

LOG_LEVELS = ("debug", "info", "warning", "error")
STOP_SECONDS = 8.0
"""How long a stop may take: just under the ten seconds after which Docker kills."""


class _Closable(Protocol):
    def close(self) -> None: ...


Resource = TypeVar("Resource", bound=_Closable)


class Job(ExitStack):
    """A command's run: what it has opened, and whether it has been asked to stop."""

    _stop_asked = False
    signalled = False

    def own(self, resource: Resource) -> Resource:
        return self.enter_context(closing(resource))

    def stop(self) -> None:
        self._stop_asked = True

    def stopping(self) -> bool:
        return self._stop_asked

    def handle_signals(self) -> None:
        deadline = threading.Timer(STOP_SECONDS, _abandon)
        self.callback(deadline.cancel)

        def on_signal(number: int, _: object) -> None:
            if not self.signalled:
                self.signalled = True
                self.stop()
                deadline.start()
            elif number == signal.SIGINT:
                raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            self.callback(signal.signal, number, signal.signal(number, on_signal))

    def log_to_stderr(self, level: str) -> None:
        logger, handler = logging.getLogger("streamlearn"), _StandardError()
        logger.setLevel(level.upper())
        logger.addHandler(handler)
        self.callback(logger.removeHandler, handler)


def _abandon() -> None:
    """The run is stuck, as a rule writing to a pipe that nobody reads. No checkpoint is torn."""
    threading.Timer(0.5, os._exit, [1]).start()  # standard error may be stuck as well
    _say(
        f"Error: Could not stop in {STOP_SECONDS:.0f} s; check that the outputs are being read. "
        "A restart goes on from the last checkpoint."
    )


def _say(text: str) -> None:
    # The live view swaps `sys.stderr`, so it is looked up each time.
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        from streamlearn.run.outputs import silence

        silence(sys.stderr)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _tune_process() -> None:
    """Process-wide settings that a command may choose, and a library may not."""
    # Records are short-lived and form no cycles: at its defaults the collector would take a
    # third of the time on a topic.
    gc.set_threshold(200_000, 50, 100)
    # Our matrices are small, and idle BLAS threads spin on the cores that reading needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Call a command with its `Job`, and turn our errors into one line and an exit status."""

    @click.option(
        "--log-level",
        type=click.Choice(LOG_LEVELS, case_sensitive=False),
        default="info",
        envvar="STREAMLEARN_LOG_LEVEL",
        help="How much to say on standard error.",
    )
    @functools.wraps(function)
    def run(log_level: str, **options: Any) -> None:
        _tune_process()
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # closed by whoever started the process
                setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        try:
            with Job() as job:
                job.handle_signals()
                job.log_to_stderr(log_level)
                function(job, **options)
        except StreamlearnError as error:
            _say(f"Error: {error}")
            sys.exit(2 if isinstance(error, WrongCall) else 1)
        except OSError as error:
            _say(f"Error: {error}. Check the path and its rights.")
            sys.exit(1)
        except MemoryError:
            _say("Error: Out of memory. Lower --max-features, --hidden, --window or --late-max.")
            sys.exit(1)
        finally:
            gc.freeze()  # else the interpreter walks all of numba's objects on its way out

    return run
