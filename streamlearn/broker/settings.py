"""How to reach a Kafka cluster, checked before any client sees it."""

import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from streamlearn.broker.tokens import Tokens
from streamlearn.errors import WrongCall, quoted

CLIENTS = ("kafka-python", "confluent")
SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
OAUTHBEARER = "OAUTHBEARER"

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[ -~]+")
_TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class Connection:
    bootstrap_server: str
    """HOST:PORT, or several with commas between them."""
    client: str = "kafka-python"
    security_protocol: str = "PLAINTEXT"
    sasl_mechanism: str | None = None
    """If left out, OAUTHBEARER for a token and else PLAIN, but only where TLS hides them."""
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = field(default=None, repr=False)
    sasl_token_file: Path | None = None
    sasl_token_command: str | None = field(default=None, repr=False)
    sasl_extension: Sequence[str] = ()
    """KEY=VALUE pairs that go with a token."""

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
        _ = self.tokens  # the first is fetched now, and not within a client's callback

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def mechanism(self) -> str | None:
        usual = OAUTHBEARER if self._has_token else "PLAIN"
        return (self.sasl_mechanism or usual) if self.uses_sasl else None

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_server.split(",")]

    @property
    def extensions(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.sasl_extension)

    @cached_property
    def tokens(self) -> Tokens | None:
        """None unless the mechanism is OAUTHBEARER."""
        if self.sasl_token_file:
            return Tokens.from_file(self.sasl_token_file)
        return Tokens.from_command(self.sasl_token_command) if self.sasl_token_command else None

    def tls_context(self) -> ssl.SSLContext:
        files = self.ssl_cafile, self.ssl_certfile, self.ssl_keyfile
        return tls_context("--ssl", *files, self.ssl_password)

    @property
    def _has_token(self) -> bool:
        return bool(self.sasl_token_file or self.sasl_token_command)

    def _check_login(self) -> None:
        if self.sasl_extension and not self._has_token:
            raise WrongCall("--sasl-extension needs --sasl-token-file or --sasl-token-command.")
        if not self.uses_sasl:
            if self.sasl_mechanism or self.sasl_username or self.sasl_password or self._has_token:
                raise WrongCall(
                    f"A SASL login is given, which {self.security_protocol} would ignore. "
                    "Add --security-protocol SASL_SSL."
                )
            return
        if self.sasl_mechanism:
            mechanisms = (*PASSWORD_MECHANISMS, OAUTHBEARER)
            _check_choice("--sasl-mechanism", self.sasl_mechanism, mechanisms)
        if self._has_token or self.mechanism == OAUTHBEARER:
            self._check_token()
            return
        if not (self.sasl_username and self.sasl_password):
            raise WrongCall(f"{self.security_protocol} needs --sasl-username and a SASL password.")
        if not (self.sasl_mechanism or self.uses_tls):
            raise WrongCall(
                "SASL_PLAINTEXT would send the password unencrypted. Use SASL_SSL or a SCRAM "
                "--sasl-mechanism, or say --sasl-mechanism PLAIN if that is what you want."
            )

    def _check_token(self) -> None:
        if bool(self.sasl_token_file) == bool(self.sasl_token_command):
            raise WrongCall("OAUTHBEARER needs either --sasl-token-file or --sasl-token-command.")
        if self.mechanism != OAUTHBEARER or self.sasl_username or self.sasl_password:
            raise WrongCall(
                "A token is for --sasl-mechanism OAUTHBEARER, which takes no user name or "
                "password. Give one kind of login."
            )
        if not (self.sasl_mechanism or self.uses_tls):
            raise WrongCall(
                "SASL_PLAINTEXT would send the token unencrypted. Use SASL_SSL, or say "
                "--sasl-mechanism OAUTHBEARER if that is what you want."
            )
        if not all(map(_EXTENSION.fullmatch, self.sasl_extension)):
            raise WrongCall("--sasl-extension must be KEY=VALUE, such as logicalCluster=lkc-1a2b.")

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


def tls_context(
    prefix: str, cafile: str | None, certfile: str | None, keyfile: str | None, password: str | None
) -> ssl.SSLContext:
    """Raises `WrongCall`, naming the option that begins with `prefix`."""
    try:
        context = ssl.create_default_context(cafile=cafile)
    except OSError as error:
        raise WrongCall(
            f"{prefix}-cafile {cafile} cannot be read as PEM certificates: {error}"
        ) from None
    # Python 3.13 began to refuse many private authorities that Kafka's other clients accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certfile:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certfile, keyfile, password or "")
        except OSError as error:
            raise WrongCall(
                f"{prefix}-certfile {certfile} and its key cannot be loaded ({error}). "
                "Check that both are PEM and belong together, and the key's password."
            ) from None
    return context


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
