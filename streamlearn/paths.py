"""Which paths name one file, and how a file is made durable."""

import os
import stat
import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from streamlearn.errors import WrongCall

STANDARD_INPUT, STANDARD_OUTPUT, STANDARD_ERROR = range(3)


def identity(file: Path | int) -> Hashable:
    """Equal for all names and descriptors of a file, even one yet to be made.

    None for a pipe or a device, which hold nothing to overwrite.
    """
    try:
        found = os.fstat(file) if isinstance(file, int) else file.stat()
    except OSError as error:
        if isinstance(file, int):  # closed
            return None
        if isinstance(error, FileNotFoundError):
            return os.path.realpath(file)
        raise
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def standard_stream(path: Path) -> int | None:
    """Standard output or error, if that is redirected to this file."""
    file = identity(path)
    return next(
        (s for s in (STANDARD_OUTPUT, STANDARD_ERROR) if file and file == identity(s)), None
    )


def check_apart(inputs: Iterable[Path | int], outputs: Mapping[str, Path]) -> None:
    """Raise `WrongCall` if an output is an input or another output. Keys describe the outputs."""
    taken = dict.fromkeys(map(identity, inputs), "an input")
    streams = {
        identity(STANDARD_ERROR): "standard error",
        identity(STANDARD_OUTPUT): "standard output",
    }
    for file, name in streams.items():
        if file and taken.setdefault(file, name) != name:
            raise WrongCall(f"{name.capitalize()} leads to an input. Redirect it to another file.")
    for name, path in outputs.items():
        if (file := identity(path)) and (other := taken.setdefault(file, name)) != name:
            raise WrongCall(f"{name} {path} would overwrite {other}. Give it another path.")


def sync(descriptor: int) -> None:
    """Return once the file's content is on the disk."""
    if sys.platform == "darwin":  # whose fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # network file systems lack this call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make its files' names durable, except on Windows, where a folder cannot be opened."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
