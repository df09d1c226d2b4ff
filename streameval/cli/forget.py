"""`streameval forget`"""

from typing import Annotated

import typer

from streameval.cli import options
lazy from streameval.cli.progress import printable
lazy from streameval.export.tables import counted
lazy from streameval.service import forget as service


def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="Ids, as the events give them.")],
    brokers: options.Brokers = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for every lane to have done it.")
    ] = 120,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Remove users from a running evaluation and its checkpoints, and say what remains."""
    settings = options.load(config, overrides, name=name, brokers=brokers)

    users = list(dict.fromkeys(users))
    service.forget(settings, users, wait)
    remains = [
        f"their events, in the input topics and {settings.topic('journal')}, and their ids, in "
        f"{settings.topic('forget')} and any alerts and sums, until Kafka deletes those records",
        "what their events taught about items (factors, counts, neighbours), and their share of the figures",
        "other texts that spell their id, such as event ids, slice values or a model's first error",
        "copies of checkpoints that you have made",
        "whatever models of your own hold of them. A Python model is saved in the checkpoints, ids and all",
    ]
    gone = counted(len(users), "users")
    typer.echo(f"Forgot {gone}, if known, in every lane, built-in model, pending join and kept checkpoint.")
    typer.echo("\n  - ".join(["What remains:", *map(printable, remains)]))
    typer.echo("Ids are matched exactly, and an unknown one is no error. One that comes again is a new user.")
