"""Options that several commands share, and the settings that they become."""

import math
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import split_arg_string

from streamlearn.errors import WrongCall
from streamlearn.limits import MAX_FEATURES, WINDOW
from streamlearn.run.options import DEFAULT_LATE_MAX

if TYPE_CHECKING:
    from streamlearn.broker.settings import Connection

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
Options = dict[str, Any]
Settings = TypeVar("Settings")

FILE = click.Path(dir_okay=False, path_type=Path)


def option(flag: str, metavar: str | None, help: str, **settings: Any) -> Decorator:
    """An option that can also come from its STREAMLEARN_* variable. Without `metavar`, a switch."""
    variable = "STREAMLEARN_" + flag.removeprefix("--").replace("-", "_").upper()
    if metavar is None:
        return click.option(flag, is_flag=True, envvar=variable, help=help)
    shown = "default" in settings
    settings.setdefault("type", _Text())
    return click.option(
        flag, metavar=metavar, envvar=variable, help=help, show_default=shown, **settings
    )


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class _Number(click.types.IntParamType):
    """click would print each range in the help, where it is noise."""

    def __init__(self, low: int, high: int = 2**62) -> None:
        self._range = click.IntRange(low, high)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._range.convert(value, param, ctx)


class _Real(click.types.FloatParamType):
    """Unlike click's range, it refuses NaN."""

    def __init__(self, wanted: str, holds: Callable[[float], bool]) -> None:
        self._wanted, self._holds = wanted, holds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not self._holds(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not {self._wanted}.", param, ctx)
        return number


class _Text(click.types.StringParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if any("\ud800" <= character <= "\udfff" for character in value):
            self.fail("it is not UTF-8 text.", param, ctx)
        return value

    def split_envvar_value(self, rv: str) -> list[str]:
        """A repeating option's values, of which those with spaces are quoted as in a shell."""
        return split_arg_string(rv)


COUNT = _Number(1)
SECONDS = _Real("a number of seconds, 0 or more", lambda seconds: seconds >= 0)
_PROBABILITY = _Real("a probability above 0 and below 1", lambda p: 0 < p < 1)
_MARGIN = _Real("a number, 0 or more", lambda margin: 0 <= margin < math.inf)

encoding = option("--encoding", "NAME", "The file's text encoding.", default="utf-8")
own_model = option("--model", "MODULE:NAME", "Your own river classifier or pipeline.")
predictions = option("--predictions", "PATH", "Write one JSON line a record.", type=FILE)
bad_records = together(
    option("--rejects", "PATH", "Write each bad record, with its place and cause.", type=FILE),
    option("--strict", None, "Stop at the first bad record."),
)

answering = together(
    option("--threshold", "P", "Answer positive from this probability up.", type=_PROBABILITY),
    option("--top", "K", "List each prediction's K likeliest labels.", type=COUNT),
    option("--explain", "N", "List each prediction's N strongest reasons.", type=COUNT),
)
answers = together(predictions, answering)

learning = together(
    option("--line", None, "No curves."),
    option("--textbook", None, "Rosenblatt's rule and nothing else."),
    option("--margin", "M", "Also update if right by under M usual scores.", type=_MARGIN),
    option("--hidden", "N", "Add a hidden layer of N units.", type=_Number(0), default=0),
    option("--seed", "N", "Chooses the random units.", type=_Number(0), default=0),
    option(
        "--max-features",
        "N",
        "Hash new features past this many.",
        type=COUNT,
        default=MAX_FEATURES,
    ),
    own_model,
    option(
        "--compare",
        "MODEL",
        "Also run logistic, passive-aggressive or MODULE:NAME. Repeats.",
        multiple=True,
    ),
    option("--window", "N", "Records that rolling figures cover.", type=COUNT, default=WINDOW),
    option("--every", "N", "Records between reports; by default 100 at first.", type=COUNT),
    answers,
    bad_records,
    option("--checkpoint", "PATH", "Save there, and resume from there.", type=FILE),
    option("--checkpoint-seconds", "S", "Time between saves.", type=SECONDS, default=2.0),
    option("--init-from", "PATH", "With nothing to resume, start from this model.", type=FILE),
    option("--fresh", None, "Start over, replacing the checkpoint."),
    option("--late-labels", None, "Hold unlabelled records until their --id brings a label."),
    option(
        "--late-max",
        "N",
        f"The most records that may wait; by default {DEFAULT_LATE_MAX:,}.",
        type=COUNT,
    ),
    option("--late-age", "S", "Give up after this long, in the records' own time.", type=SECONDS),
    option("--expired-label", "VALUE", "Learn a record as this at --late-age, or else --late-max."),
)

topic = option("--topic", "NAME", "The Kafka topic.", required=True)


def connecting(required: bool = True) -> Decorator:
    return together(
        option("--bootstrap-server", "HOST:PORT", "A broker to start from.", required=required),
        option("--client", "NAME", "kafka-python or confluent.", default="kafka-python"),
        option(
            "--security-protocol",
            "NAME",
            "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.",
            default="PLAINTEXT",
        ),
        option("--sasl-mechanism", "NAME", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."),
        option("--sasl-username", "NAME", "The login."),
        option(
            "--sasl-password-file",
            "PATH",
            "Holds its password; or set STREAMLEARN_SASL_PASSWORD.",
            type=FILE,
        ),
        option("--sasl-token-file", "PATH", "Holds an OAUTHBEARER token, kept fresh.", type=FILE),
        option("--sasl-token-command", "COMMAND", "Prints one, and is run again to renew it."),
        option("--sasl-extension", "KEY=VALUE", "Goes with the token. Repeats.", multiple=True),
        option("--ssl-cafile", "PATH", "Certificates to trust, in place of the system's."),
        option("--ssl-certfile", "PATH", "A client certificate."),
        option("--ssl-keyfile", "PATH", "Its key."),
        option(
            "--ssl-password-file",
            "PATH",
            "Holds the key's password; or set STREAMLEARN_SSL_PASSWORD.",
            type=FILE,
        ),
    )


def settings(kind: type[Settings], options: Options, **more: Any) -> Settings:
    """A dataclass, from the options that share its fields' names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    given = {name: value for name, value in options.items() if name in names and value is not None}
    return kind(**given | more)


def connection(options: Options) -> "Connection":
    from streamlearn.broker.settings import Connection

    return settings(
        Connection,
        options,
        security_protocol=options["security_protocol"].upper(),
        sasl_mechanism=options["sasl_mechanism"] and options["sasl_mechanism"].upper(),
        sasl_password=secret("sasl_password", options),
        ssl_password=secret("ssl_password", options),
    )


def secret(name: str, options: Options) -> str | None:
    """Never an option itself, since anyone on the machine can read a command line."""
    path: Path | None = options[f"{name}_file"]
    if path is None:
        return os.environ.get(f"STREAMLEARN_{name.upper()}")
    try:
        return path.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        kind = name.rpartition("_")[2]
        raise WrongCall(f"Cannot read the {kind} file {path}: {cause}. Check the file.") from None
