"""How to reach a schema registry, checked before the first request."""

import re
import ssl
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

from streamlearn.broker.settings import tls_context
from streamlearn.errors import WrongCall

_URL = re.compile(
    r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>[0-9]{1,5}))?(/[\w.~%/-]*)?", re.ASCII | re.I
)


@dataclass(frozen=True)
class Registry:
    url: str
    """It holds no login, so it may be shown."""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    cafile: str | None = None
    certfile: str | None = None
    keyfile: str | None = None
    key_password: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, url: str, **settings: str | None) -> Self:
        """Raises `WrongCall`. A login in the URL serves where the settings give none."""
        scheme, _, rest = url.strip().partition("://")
        login, _, place = rest.rpartition("@")  # people paste passwords with / and @ in them
        username, _, password = map(unquote, login.partition(":"))
        given = cls(f"{scheme.lower()}://{place}".rstrip("/"), **settings)
        registry = replace(
            given, username=given.username or username, password=given.password or password
        )
        registry._check()
        return registry

    @property
    def uses_tls(self) -> bool:
        return self.url.startswith("https")

    def tls_context(self) -> ssl.SSLContext:
        files = self.cafile, self.certfile, self.keyfile
        return tls_context("--schema-registry", *files, self.key_password)

    def _check(self) -> None:
        match = _URL.fullmatch(self.url)
        if match is None or not 0 < int(match["port"] or 1) < 65536:
            # The value is not repeated, as it may hold a password.
            raise WrongCall(
                "--schema-registry must be one URL without a query, such as "
                "https://registry.example.com:8081, or the word none."
            )
        if bool(self.username) != bool(self.password):
            raise WrongCall(
                "A login to the schema registry needs both --schema-registry-username and a "
                "password, from --schema-registry-password-file or "
                "STREAMLEARN_SCHEMA_REGISTRY_PASSWORD."
            )
        if (self.keyfile or self.key_password) and not self.certfile:
            raise WrongCall(
                "A TLS key or its password is of no use without --schema-registry-certfile."
            )
        if self.uses_tls:
            self.tls_context()
        elif self.cafile or self.certfile:
            raise WrongCall(f"TLS options are given, but {self.url} encrypts nothing. Use https.")
