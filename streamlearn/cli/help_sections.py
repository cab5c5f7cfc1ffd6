"""A `--help` that lists the options most people need first, and the others by subject."""

from collections.abc import Sequence
from typing import Any

import click

_MAIN, _OTHER = "Main options", "Other options"
_SUBJECTS = {
    "Fields": "label positive id drop keep text category missing default-label weight root",
    "Files": "encoding epochs keep-going",
    "Topic": "group commit-group start skip until-end",
    "Model": "line textbook margin hidden seed max-features model compare",
    "Predictions": "predictions predictions-topic threshold top explain",
    "Reports": "window every events-topic metrics-port metrics-host",
    "Bad records": "rejects dead-letter-topic strict",
    "Checkpoints": "checkpoint-seconds init-from fresh history history-seconds",
    "Late labels": "late-labels labels-topic late-max late-age time expired-label",
    "Kafka connection": (
        "bootstrap-server client security-protocol sasl-mechanism sasl-username "
        "sasl-password-file sasl-token-file sasl-token-command sasl-extension "
        "ssl-cafile ssl-certfile ssl-keyfile ssl-password-file"
    ),
    "Schema registry": (
        "schema-registry schema-registry-username schema-registry-password-file "
        "schema-registry-cafile schema-registry-certfile schema-registry-keyfile "
        "schema-registry-key-password-file"
    ),
}


class Sectioned(click.Command):
    """`first` names the main options, without their dashes. Each option is listed once."""

    def __init__(self, *args: Any, first: Sequence[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = {_MAIN: first} | {title: s.split() for title, s in _SUBJECTS.items()}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        unlisted = {
            option.opts[-1].removeprefix("--"): row
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx))
        }
        for title, names in (self._sections | {_OTHER: list(unlisted)}).items():
            if rows := [unlisted.pop(name) for name in names if name in unlisted]:
                with formatter.section(title):
                    formatter.write_dl(rows)
