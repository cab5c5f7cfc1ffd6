"""What the text formats of other learners share: each line becomes one JSON message."""

import codecs
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, NOT_TEXT, TOO_LARGE

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
WEIGHT, TAG = "record:weight", "record:tag"
"""The fields for what a line says about its record."""


@dataclass(frozen=True)
class LineFormat:
    record: Callable[[str], dict[str, Any]]
    """Raises `BadRecord`."""
    comments: tuple[bytes, ...] = ()
    """How the lines start that hold no record."""
    categories: Sequence[str] = ()
    weight: str | None = None
    missing: tuple[str, ...] = ()

    def is_blank(self, line: bytes) -> bool:
        return line.isspace() or line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(
            self.comments
        )

    def message(self, line: bytes | None) -> bytes:
        if len(line := (line or b"").removesuffix(b"\n")) > MAX_RECORD_BYTES:
            raise BadRecord(TOO_LARGE)
        try:
            return msgspec.json.encode(self.record(line.removeprefix(codecs.BOM_UTF8).decode()))
        except UnicodeDecodeError:
            raise BadRecord(NOT_TEXT) from None


def number(text: str | float) -> float | str:
    """A number for JSON, which holds infinity only as text. Raises `BadRecord`."""
    try:
        value = float(text)
    except ValueError:
        raise BadRecord(f"{quoted(text)} is no number; mend or remove it") from None
    if not math.isfinite(value):
        return str(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
