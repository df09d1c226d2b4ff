"""The options that commands share, and the settings that they add up to."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from streameval.core.settings import parse_section
lazy from streameval.evaluation.settings_file import read_settings
lazy from streameval.service.settings import ServiceSettings

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings, as TOML.")]
Name = Annotated[
    str | None,
    typer.Option(
        "--name", metavar="NAME", help="The evaluation's name, which prefixes its topics and groups."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as models.mf.factors=32. Repeatable."),
]
Brokers = Annotated[
    str | None, typer.Option("--brokers", metavar="HOST:PORT", help="Kafka; by default 127.0.0.1:9092.")
]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE", help="Logs, or globs of them; - is standard input.")
]
Columns = Annotated[
    str | None,
    typer.Option("--columns", metavar="NAMES", help="What each column is, as in user,item,rating,timestamp."),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND", help="A built-in kind, a model in the settings, or module:factory. Repeatable."
    ),
]
Listen = Annotated[
    str | None,
    typer.Option("--listen", metavar="HOST:PORT", help="Where to answer HTTP; default 127.0.0.1:9464."),
]
State = Annotated[
    str | None,
    typer.Option("--state", metavar="DIR", help="Where checkpoints are kept; default streameval-state."),
]


class RoleName(StrEnum):
    INGEST = auto()
    EVALUATE = auto()
    EXPORT = auto()


Roles = Annotated[
    list[RoleName] | None,
    typer.Option(
        "--role", metavar="ROLE", help="Only ingest, evaluate or export. Repeatable; default all three."
    ),
]


def given(config: Path | None, overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    """The settings file, then `--set`, then the command's own `options` where they were given."""
    passed = {key: value for key, value in options.items() if value is not None}
    return read_settings(config, overrides or []) | passed


def checked(table: dict[str, Any]) -> ServiceSettings:
    return parse_section(ServiceSettings, table)


def load(config: Path | None, overrides: list[str] | None, **options: Any) -> ServiceSettings:
    return checked(given(config, overrides, **options))
