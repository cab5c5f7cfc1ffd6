"""Who may ask: whoever has the token, or without one, programs on this machine."""

import hmac
import ipaddress
import re
import socket
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from streamlearn.errors import StreamlearnError, WrongCall, quoted

_TOKEN = re.compile(r"[!-~]+")
_HOST = re.compile(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?")


class Access:
    def __init__(self, host: str, token: str | None) -> None:
        if token is not None and not _TOKEN.fullmatch(token):
            raise WrongCall("The token must be one word of ASCII, and not empty. Make a new one.")
        self._host, self._token = host.lower(), token and token.encode()

    def listen(self, port: int) -> socket.socket:
        """A listening socket. Without a token, an address other than loopback is refused."""
        try:
            family, *_, address = min(socket.getaddrinfo(self._host, port, 0, socket.SOCK_STREAM))
            if not self._token and not _is_loopback(str(address[0])):
                raise WrongCall(
                    f"--host {quoted(self._host)} can be reached from other machines, so it needs "
                    "a bearer token. Give --token-file PATH, or set STREAMLEARN_TOKEN."
                )
            listener = socket.create_server(address[:2], family=family)
        except (OSError, UnicodeError) as error:
            raise StreamlearnError(
                f"Cannot serve on {quoted(self._host)}, port {port}: "
                f"{getattr(error, 'strerror', error)}. Give a free --port, on an address of this "
                "machine."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        return listener

    def refusal(self, headers: Headers) -> HTTPException | None:
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
            if matches and scheme.lower() == "bearer":
                return None
            advice = "Send the token in the header `Authorization: Bearer TOKEN`."
            return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        # A web page can reach loopback through a name of its own, which it must then send.
        if _names_this_machine(headers.get("host", "localhost"), self._host):
            return None
        advice = "Without a token, the Host header must be localhost or a loopback address."
        return HTTPException(403, advice)


@lru_cache(maxsize=16)
def _names_this_machine(header: str, host: str) -> bool:
    if not (match := _HOST.fullmatch(header.lower())):
        return False
    name = match[1] or match[2] or ""
    return name in ("localhost", host) or _is_loopback(name)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
