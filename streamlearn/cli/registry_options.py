"""The options for a schema registry, and the decoding that they ask for."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamlearn.cli.options import FILE, Options, option, secret, together
from streamlearn.errors import WrongCall
from streamlearn.run.options import flag

if TYPE_CHECKING:
    from streamlearn.broker.source import AsJson

log = logging.getLogger(__name__)

schema_registry = together(
    option("--schema-registry", "URL", "Where framed Avro, Protobuf and JSON find their schemas."),
    option("--schema-registry-username", "NAME", "Its login."),
    option(
        "--schema-registry-password-file",
        "PATH",
        "Holds the password; or set STREAMLEARN_SCHEMA_REGISTRY_PASSWORD.",
        type=FILE,
    ),
    option("--schema-registry-cafile", "PATH", "Certificates to trust for it."),
    option("--schema-registry-certfile", "PATH", "A client certificate for it."),
    option("--schema-registry-keyfile", "PATH", "That certificate's key."),
    option(
        "--schema-registry-key-password-file",
        "PATH",
        "Holds the key's password; or set STREAMLEARN_SCHEMA_REGISTRY_KEY_PASSWORD.",
        type=FILE,
    ),
)


def decoding_of(options: Options) -> Callable[[str], "AsJson"]:
    """Checks the options. What it returns makes the `AsJson` for a topic, given its name."""
    from streamlearn.registry.framing import WithoutRegistry, WithRegistry
    from streamlearn.registry.settings import Registry

    url: str | None = options["schema_registry"]
    if not url or url.lower() == "none":
        given = [name for name in options if name.startswith("schema_registry_") and options[name]]
        if given and not url:
            raise WrongCall(f"{flag(given[0])} needs --schema-registry.")
        return lambda topic: WithoutRegistry(topic, stop=not url)
    plain = ("username", "cafile", "certfile", "keyfile")
    registry = Registry.at(
        url,
        **{name: options[f"schema_registry_{name}"] for name in plain},
        password=secret("schema_registry_password", options),
        key_password=secret("schema_registry_key_password", options),
    )
    if registry.password and not registry.uses_tls:
        log.warning("%s is not https, so its password is sent unencrypted.", registry.url)
    return lambda _: WithRegistry(registry)
