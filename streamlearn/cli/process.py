"""What every command does with its process: signals, the log, errors and exit status."""

import functools
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, Protocol, TypeVar

import click

from streamlearn.errors import StreamlearnError, WrongCall

LOG_LEVELS = ("debug", "info", "warning", "error")


class _Closable(Protocol):
    def close(self) -> None: ...


Resource = TypeVar("Resource", bound=_Closable)


class Job(ExitStack):
    """A command's run: what it has opened, and whether it has been asked to stop."""

    _stop_asked = False

    def own(self, resource: Resource) -> Resource:
        return self.enter_context(closing(resource))

    def stop(self) -> None:
        self._stop_asked = True

    def stopping(self) -> bool:
        return self._stop_asked

    def handle_signals(self) -> None:
        def on_signal(number: int, _: object) -> None:
            if self._stop_asked and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            self.callback(signal.signal, number, signal.signal(number, on_signal))

    def log_to_stderr(self, level: str) -> None:
        logger, handler = logging.getLogger("streamlearn"), _StandardError()
        logger.setLevel(level.upper())
        logger.addHandler(handler)
        self.callback(logger.removeHandler, handler)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The live view swaps `sys.stderr`, so it is looked up each time.
        try:
            print(_printable(record.getMessage()), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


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
        # Records are short-lived and form no cycles: at its defaults the collector would take
        # a third of the time on a topic. The reading thread needs the lock back promptly.
        gc.set_threshold(200_000, 50, 100)
        sys.setswitchinterval(0.0005)
        try:
            with Job() as job:
                job.handle_signals()
                job.log_to_stderr(log_level)
                function(job, **options)
        except StreamlearnError as error:
            click.echo(f"Error: {_printable(str(error))}", err=True)
            sys.exit(2 if isinstance(error, WrongCall) else 1)
        finally:
            gc.freeze()  # else the interpreter walks all of numba's objects on its way out

    return run
