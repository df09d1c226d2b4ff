"""`streameval doctor`"""

import typer

from streameval.cli import options
lazy from streameval.cli.progress import announce_compiling, printable
lazy from streameval.service.doctor import examine


def doctor(
    brokers: options.Brokers = None,
    listen: options.Listen = None,
    state: options.State = None,
    role: options.Roles = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Check the broker, ACLs, topics and their records, models and state, and name each remedy."""
    settings = options.load(config, overrides, name=name, brokers=brokers, listen=listen, state=state)

    announce_compiling()
    failed = False
    for finding in examine(settings.for_stream(), role or list(options.RoleName)):
        typer.echo(printable(f"{finding.verdict:<4}  {finding.subject}: {finding.text}"))
        failed |= finding.verdict == "FAIL"
    raise typer.Exit(int(failed))
