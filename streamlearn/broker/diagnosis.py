"""Why a first connection failed. The clients report a time-out whatever the cause."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from streamlearn.broker.settings import Connection
from streamlearn.errors import quoted

_PROBE_SECONDS = 2.0


def why_not_connected(connection: Connection) -> str:
    """Repeat the steps below Kafka's protocol, and describe the server that got furthest."""
    with ThreadPoolExecutor() as pool:
        findings = pool.map(lambda address: _probe(connection, *address), connection.addresses())
    return max(findings, key=lambda finding: finding[0])[1]


def _probe(connection: Connection, host: str, port: int) -> tuple[int, str]:
    """How many steps succeeded, and what to tell the user."""
    broker = f"Kafka at {host}:{port}"
    try:
        plain = socket.create_connection((host, port), _PROBE_SECONDS)
    except (OSError, UnicodeError) as error:
        return 0, (
            f"Cannot reach {broker} ({error}). Check --bootstrap-server, and that the broker runs."
        )
    with plain:
        try:
            if connection.uses_tls:
                connection.tls_context().wrap_socket(plain, server_hostname=host).close()
        except ssl.SSLCertVerificationError as error:
            return 2, (
                f"The certificate of {broker} is not trusted ({error.verify_message}). "
                "Give its authority with --ssl-cafile, and use a host name that it lists."
            )
        except OSError as error:
            return 1, (
                f"The TLS handshake with {broker} failed ({error}). "
                f"Check that this port speaks {connection.security_protocol}."
            )
    if connection.uses_sasl:
        return 3, (
            f"{broker} refused the login of {quoted(connection.sasl_username)} by "
            f"{connection.mechanism}. Check the user name, the password and --sasl-mechanism, "
            f"and that this port speaks {connection.security_protocol}."
        )
    wants = "a login or a client certificate (--ssl-certfile)"
    return 3, (
        f"{broker} takes connections but does not answer in {connection.security_protocol}. "
        f"Check the port and --security-protocol: it may want "
        f"{wants if connection.uses_tls else 'TLS or a login'}."
    )
