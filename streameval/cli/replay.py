"""`streameval replay`"""

import math
from typing import Annotated

import typer

from streameval.cli import options
from streameval.core.errors import UsageError
lazy from streameval.cli.progress import progress_bar, say
lazy from streameval.drills.rehearsal import Rehearsal
lazy from streameval.drills.settings import DrillSettings
lazy from streameval.service import replay as service


def replay(
    files: options.Files,
    brokers: options.Brokers = None,
    columns: options.Columns = None,
    speed: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Send at X times the pace of event time; default as fast as possible."
        ),
    ] = None,
    inject: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Write a drift or an attack into the log's second half, to rehearse alerts."
        ),
    ] = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Send logs to the evaluation's own topics, for `serve` to evaluate."""
    if speed is not None and not 0 < speed < math.inf:
        raise UsageError("--speed: must be a number above zero")
    settings = options.load(config, overrides, name=name, brokers=brokers, columns=columns)

    scenario = (settings.drill_settings() or DrillSettings()).scenario(inject) if inject else None
    with service.open_for_replay(files, settings) as log:
        rehearsal = Rehearsal(scenario, settings, log.events, settings.seed) if scenario else None
        with progress_bar("replaying", log.events) as advance:
            service.replay(settings.for_stream(), log, speed, advance, rehearsal)
        for line in [*log.notes, *log.problems, *([rehearsal.summary] if rehearsal else [])]:
            say(line)
        left_out = f"; left out {log.rejected:,} rejected and {log.ignored:,} ignored rows"
        sent = f"sent {log.events:,} events to {settings.topic('*')}"
        say(sent + (left_out if log.rejected or log.ignored else ""))
