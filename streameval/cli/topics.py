"""`streameval topics`"""

from typing import Annotated

import typer

from streameval.cli import options
lazy from streameval.service.kafka.acls import needed_acls
lazy from streameval.service.kafka.clients import run_blocking
lazy from streameval.service.kafka.topics import create_missing

app = typer.Typer(help="Manage the evaluation's own Kafka topics.", no_args_is_help=True)


@app.command()
def apply(
    brokers: options.Brokers = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Create those that are missing. A topic that exists is never altered."""
    settings = options.load(config, overrides, name=name, brokers=brokers)

    for topic, created in run_blocking(create_missing(settings, every=True)).items():
        typer.echo(f"{'created' if created else 'exists '}  {topic}")


@app.command()
def acls(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[WHO]...",
            help="serve (the default), ingest, evaluate, export, replay, forget or topics.",
        ),
    ] = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """List the Kafka ACLs that these roles and commands need: operation, resource type and name."""
    settings = options.load(config, overrides, name=name)

    for acl in needed_acls(settings, jobs or ["serve"]):
        typer.echo(" ".join(acl))
