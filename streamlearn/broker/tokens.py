"""OAUTHBEARER tokens from a file or a command. No message repeats what either holds or prints."""

import base64
import logging
import math
import re
import shlex
import subprocess
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

import msgspec

from streamlearn.errors import StreamlearnError, WrongCall

log = logging.getLogger(__name__)

COMMAND_SECONDS = 30.0
SHORTEST_PAUSE_SECONDS = 1.0
UNKNOWN_LIFE_SECONDS = 120.0
_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")
"""RFC 7628's, which also keeps anything else out of the login."""


class _Response(msgspec.Struct):
    """What an OAuth token endpoint answers."""

    access_token: str
    expires_in: float | None = None


class _Claims(msgspec.Struct):
    exp: float


class Tokens:
    """Holds the newest token, for any thread. Making one raises if there is no first token.

    For as long as it is referred to, a background thread fetches the next when half of a token's
    remaining life has passed, or after `longest_pause`. If that fails, the old token stays.
    """

    def __init__(self, name: str, fetch: Callable[[], bytes], longest_pause: float) -> None:
        self._name, self._fetch, self._longest_pause = name, fetch, longest_pause
        self._failing = False
        self.current, self._expires = self._next()
        if self._expires < time.time():
            log.warning("The token from %s has expired. Renew it, or check the clock.", name)
        self._schedule()

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls("--sasl-token-file", path.read_bytes, SHORTEST_PAUSE_SECONDS)

    @classmethod
    def from_command(cls, command: str) -> Self:
        """It is split as a shell would, and run without one."""
        try:
            program, *arguments = shlex.split(command)
        except ValueError:
            raise WrongCall("--sasl-token-command is empty, or a quote in it is open.") from None
        return cls("--sasl-token-command", partial(_output, program, *arguments), math.inf)

    def _next(self) -> tuple[str, float]:
        """A token, and when it expires in seconds since the epoch."""
        failed = f"Cannot get a token from {self._name}"
        try:
            token = self._fetch().decode("utf-8-sig", "replace").strip()
        except OSError as error:
            raise StreamlearnError(f"{failed}: {error.strerror}. Check its path.") from None
        except subprocess.TimeoutExpired:
            raise StreamlearnError(f"{failed}: it ran for {COMMAND_SECONDS:g} seconds.") from None
        except subprocess.CalledProcessError as error:
            raise StreamlearnError(
                f"{failed}: it ended with status {error.returncode}. Run it by hand to see why."
            ) from None
        expires = time.time() + UNKNOWN_LIFE_SECONDS
        with suppress(msgspec.DecodeError):
            response = msgspec.json.decode(token, type=_Response, strict=False)
            token = response.access_token
            expires = time.time() + response.expires_in if response.expires_in else expires
        if not _TOKEN.fullmatch(token):
            raise StreamlearnError(
                f"{failed}: it must give just the token, or a JSON object with access_token."
            )
        with suppress(IndexError, ValueError, msgspec.DecodeError):  # it need not be a JWT
            claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
            expires = msgspec.json.decode(claims, type=_Claims).exp
        return token, expires

    def _schedule(self) -> None:
        pause = min((self._expires - time.time()) / 2, self._longest_pause, 86_400)
        reference = weakref.ref(self)

        def renew() -> None:
            if tokens := reference():
                tokens._renew()

        timer = threading.Timer(max(SHORTEST_PAUSE_SECONDS, pause), renew)
        timer.daemon = True
        timer.start()

    def _renew(self) -> None:
        try:
            self.current, self._expires = self._next()
            self._failing = False
        except StreamlearnError as error:
            if not self._failing:
                log.warning("%s The last token is used meanwhile.", error)
            self._failing = True
        self._schedule()


def _output(*command: str) -> bytes:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS, check=True
    ).stdout
