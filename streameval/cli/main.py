"""The command line. A command imports what it needs when it runs, so that help comes at once."""

import gc
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from streameval.cli import backfill, demo, doctor, evaluate, forget, init, replay, serve, topics
from streameval.core.errors import StreamevalError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo.demo,
    evaluate.evaluate,
    serve.serve,
    replay.replay,
    backfill.backfill,
    init.init,
    doctor.doctor,
    forget.forget,
):
    # Typer would cut each summary short at the end of its line.
    app.command(short_help=command.__doc__)(command)
app.add_typer(topics.app, name="topics")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("streameval"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Test-then-train evaluation of recommenders, on Kafka streams and log files."""


def main() -> None:
    # Importing and compiling make millions of objects, and the default collector would add a third to that.
    gc.set_threshold(100_000)
    try:
        app(prog_name="streameval")
    except StreamevalError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # Or Python would go through them all once more as it exits.
