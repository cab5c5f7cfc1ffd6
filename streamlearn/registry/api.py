"""Asking a registry for a schema, through Confluent's REST API."""

import base64
import http.client
import ssl
import urllib.request
from dataclasses import dataclass
from urllib.error import URLError
from urllib.parse import quote

import msgspec

from streamlearn.errors import quoted
from streamlearn.registry.settings import Registry

REQUEST_SECONDS = 10.0
MAX_SCHEMA_BYTES = 16 << 20
MAX_REFERENCES = 200
_NOT_FOUND = {40401, 40402, 40403}
"""The API's codes for a subject, a version and a schema. A wrong URL gives a 404 without them."""


class Unavailable(Exception):
    """No answer came, or one that says to try later. The text goes on from the registry's name."""


class Refused(Unavailable):
    """The answer points to a wrong URL, login or certificate."""


class NotFound(Exception):
    """The registry says that it has no such schema."""


class BadSchema(Exception):
    """The registry has the schema, but no message can be read with it."""


@dataclass(frozen=True)
class Schema:
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    references: dict[str, str]
    """The text of each schema that it needs, by name, each after those that it needs itself."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Api:
    """Each call blocks. It follows no redirect, which could carry the login to another host."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if registry.uses_tls:
            self._opener.add_handler(urllib.request.HTTPSHandler(context=registry.tls_context()))
        accepted = "application/vnd.schemaregistry.v1+json, application/json"
        self._headers = {"Accept": accepted, "User-Agent": "streamlearn"}
        if registry.username:
            login = f"{registry.username}:{registry.password}".encode(errors="surrogateescape")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def schema(self, schema_id: int) -> Schema:
        """Raises one of this module's exceptions."""
        answer = self._get(f"/schemas/ids/{schema_id}")
        schema = Schema(answer.schema_type or "AVRO", answer.schema, {})
        if schema.kind != "JSON":  # whose messages can be read without it
            self._add_references(answer, schema.references, set())
        return schema

    def _add_references(self, answer: _Answer, texts: dict[str, str], met: set[str]) -> None:
        for reference in answer.references or ():
            if reference.name in met:
                continue
            met.add(reference.name)
            if len(met) > MAX_REFERENCES:
                raise BadSchema(f"it refers to more than {MAX_REFERENCES} others")
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            try:
                # Messages still need a version that has been soft-deleted.
                other = self._get(f"{path}?deleted=true")
            except NotFound:
                raise NotFound(f", whole: {quoted(reference.name)} is missing") from None
            self._add_references(other, texts, met)
            texts[reference.name] = other.schema

    def _get(self, path: str) -> _Answer:
        request = urllib.request.Request(self._registry.url + path, headers=self._headers)
        try:
            with self._opener.open(request, timeout=REQUEST_SECONDS) as response:
                status, body = response.status, response.read(MAX_SCHEMA_BYTES + 1)
                if len(body) > MAX_SCHEMA_BYTES:
                    raise BadSchema(f"it is larger than {MAX_SCHEMA_BYTES >> 20} MB")
                if response.length:
                    raise http.client.IncompleteRead(b"")
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise _failure(error.reason if isinstance(error, URLError) else error) from None
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Answer, strict=False)
            if status == 404 and msgspec.json.decode(body, type=_Failure).error_code in _NOT_FOUND:
                raise NotFound
        except (msgspec.DecodeError, UnicodeError):
            pass
        raise self._unexpected(status)

    def _unexpected(self, status: int) -> Unavailable:
        """The body is never repeated, as it may repeat the login."""
        if status >= 500 or status in (408, 429):
            return Unavailable(f"answers with HTTP {status}")
        if status in (401, 403):
            user = self._registry.username
            what = f"refuses the login of {quoted(user)}" if user else "wants a login"
            return Refused(
                f"{what} (HTTP {status}). Check --schema-registry-username, its password, "
                "and its right to read schemas"
            )
        if 300 <= status < 400:
            return Refused(
                f"redirects (HTTP {status}), and no redirect is followed. "
                "Give --schema-registry the final URL"
            )
        return Refused(
            f"does not answer as a schema registry (HTTP {status}). Check --schema-registry: "
            "it may need https, or a path such as /apis/ccompat/v7"
        )


def _failure(cause: object) -> Unavailable:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Refused(
            f"has a certificate that is not trusted ({cause.verify_message}). Give its authority "
            "with --schema-registry-cafile, and use a host name that it lists"
        )
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        return Refused(
            f"fails the TLS handshake ({cause.reason}). Check that its port speaks https, and "
            "whether it wants --schema-registry-certfile"
        )
    why = cause if isinstance(cause, OSError) else "no whole answer came"
    return Unavailable(f"cannot be reached ({why})")
