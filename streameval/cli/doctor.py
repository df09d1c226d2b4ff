"""`streameval doctor`"""

from typing import Annotated

import typer

from streameval.cli import options
from streameval.cli.serve import Listen, RoleName, State


def doctor(
    brokers: options.Brokers = None,
    listen: Listen = None,
    state: State = None,
    role: Annotated[
        list[RoleName] | None, typer.Option(help="Check only for this role. Repeatable; default all three.")
    ] = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Check the broker, ACLs, topics and their records, models and state, and name each remedy."""
    settings = options.load(config, overrides, name=name, brokers=brokers, listen=listen, state=state)

    from streameval.cli.progress import announce_compiling, printable
    from streameval.service.doctor import examine

    announce_compiling()
    failed = False
    for finding in examine(settings.for_stream(), role or list(RoleName)):
        typer.echo(printable(f"{finding.verdict:<4}  {finding.subject}: {finding.text}"))
        failed |= finding.verdict == "FAIL"
    raise typer.Exit(int(failed))
