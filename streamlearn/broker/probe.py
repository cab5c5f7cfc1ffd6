"""Finding a broker that answers. The clients report a time-out whatever the cause."""

import queue
import socket
import ssl
import struct
import threading
from collections.abc import Collection
from contextlib import ExitStack

from streamlearn.broker.client import REQUEST_SECONDS, Retriable
from streamlearn.broker.settings import Connection

_API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)
"""The one request that every broker answers before a login."""


def answering_server(connection: Connection, servers: Collection[str]) -> str:
    """The first HOST:PORT to answer. If none does, `Retriable` describes the one that got furthest.

    All are tried at once, so a frozen server costs no time.
    """
    findings: queue.SimpleQueue[tuple[str, tuple[int, str] | None]] = queue.SimpleQueue()

    def probe(server: str) -> None:
        findings.put((server, _failure(connection, server)))

    for server in servers:
        threading.Thread(target=probe, args=[server], daemon=True).start()
    failures = [(-1, "The cluster names no running broker.")]
    for _ in servers:
        server, failure = findings.get()
        if failure is None:
            return server
        failures.append(failure)
    raise Retriable(max(failures)[1])


def _failure(connection: Connection, server: str) -> tuple[int, str] | None:
    """How much the failure tells, and what to tell the user; None if the server answers."""
    name, _, port = server.rpartition(":")
    host, broker, protocol = name.strip("[]"), f"Kafka at {server}", connection.security_protocol
    silent = 1, f"{broker} takes connections but does not answer. Check that it is healthy."
    with ExitStack() as opened:
        try:
            link = socket.create_connection((host, int(port)), REQUEST_SECONDS)
            opened.enter_context(link)
        except (OSError, UnicodeError) as error:
            return 0, f"Cannot reach {broker} ({error}). Check the address, and that it runs."
        try:
            if connection.uses_tls:
                link = connection.tls_context().wrap_socket(link, server_hostname=host)
                opened.enter_context(link)
        except ssl.SSLCertVerificationError as error:
            return 4, (
                f"The certificate of {broker} is not trusted ({error.verify_message}). "
                "Give its authority with --ssl-cafile, and use a host name that it lists."
            )
        except TimeoutError:
            return silent
        except OSError as error:
            return 2, f"The TLS handshake with {broker} failed ({error}). Is its port {protocol}?"
        try:
            link.sendall(_API_VERSIONS)
            if link.recv(1) == b"\0":  # an answer starts with its length, which is small
                return None
        except TimeoutError:
            return silent
        except OSError:
            pass
    wants = "a client certificate (--ssl-certfile)" if connection.uses_tls else "TLS"
    return 3, (
        f"{broker} takes connections but does not answer in {protocol}. "
        f"Check the port and --security-protocol: it may want {wants}."
    )
