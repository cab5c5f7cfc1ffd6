"""How to reach a Kafka cluster, checked before any client sees it."""

import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamlearn.errors import WrongCall, quoted

CLIENTS = ("kafka-python", "confluent")
SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class Connection:
    bootstrap_server: str
    """HOST:PORT, or several with commas between them."""
    client: str = "kafka-python"
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str | None = None
    """PLAIN if left out, but only where TLS hides the password."""
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check_choice("--client", self.client, CLIENTS)
        _check_choice("--security-protocol", self.security_protocol, SECURITY_PROTOCOLS)
        for server in self.servers:
            match = _ADDRESS.fullmatch(server)
            if match is None or not 0 < int(match[2]) < 65536:
                # The value is not repeated: a URL given by mistake may hold a password.
                raise WrongCall(
                    "--bootstrap-server must be HOST:PORT, such as localhost:9092, "
                    "or several of them with commas between."
                )
        self._check_login()
        self._check_tls()

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def mechanism(self) -> str | None:
        return (self.sasl_mechanism or "PLAIN") if self.uses_sasl else None

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_server.split(",")]

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
        except OSError as error:
            raise WrongCall(
                f"--ssl-cafile {self.ssl_cafile} cannot be read as PEM certificates: {error}"
            ) from None
        # Python 3.13 began to refuse many private authorities that Kafka's other clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.ssl_certfile:
            try:
                # With no password at all, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(
                    self.ssl_certfile, self.ssl_keyfile, self.ssl_password or ""
                )
            except OSError as error:
                raise WrongCall(
                    f"--ssl-certfile {self.ssl_certfile} and its key cannot be loaded ({error}). "
                    "Check that both are PEM and belong together, and the key's password."
                ) from None
        return context

    def _check_login(self) -> None:
        if not self.uses_sasl:
            if self.sasl_mechanism or self.sasl_username or self.sasl_password:
                raise WrongCall(
                    f"A SASL login is given, which {self.security_protocol} would ignore. "
                    "Add --security-protocol SASL_SSL."
                )
            return
        if not (self.sasl_username and self.sasl_password):
            raise WrongCall(f"{self.security_protocol} needs --sasl-username and a SASL password.")
        if self.sasl_mechanism:
            _check_choice("--sasl-mechanism", self.sasl_mechanism, SASL_MECHANISMS)
        elif not self.uses_tls:
            raise WrongCall(
                "SASL_PLAINTEXT would send the password unencrypted. Use SASL_SSL or a SCRAM "
                "--sasl-mechanism, or say --sasl-mechanism PLAIN if that is what you want."
            )

    def _check_tls(self) -> None:
        if not self.uses_tls:
            if self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile or self.ssl_password:
                raise WrongCall(
                    f"TLS options are given, but {self.security_protocol} encrypts nothing. "
                    f"Use --security-protocol {'SASL_SSL' if self.uses_sasl else 'SSL'}."
                )
            return
        if (self.ssl_keyfile or self.ssl_password) and not self.ssl_certfile:
            raise WrongCall("A TLS key or its password is of no use without --ssl-certfile.")
        self.tls_context()


def server_at(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_topic_name(topic: str) -> None:
    if not _TOPIC.fullmatch(topic):
        raise WrongCall(
            f"{quoted(topic)} cannot name a topic. Use up to 249 letters, digits, '.', '_' and '-'."
        )


def _check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise WrongCall(f"{option} must be one of {', '.join(choices)}, not {quoted(value)}.")
