"""`streameval backfill`"""

import dataclasses
import time
from pathlib import Path
from typing import Annotated

import typer

from streameval.cli import options
from streameval.cli.progress import say
from streameval.cli.running import opened, run
lazy from streameval.core.events import SECOND
lazy from streameval.evaluation.history import History, time_range
lazy from streameval.evaluation.settings import STREAM_WINDOWS
lazy from streameval.export.backfill import (
    HEAD_SECONDS,
    check_age,
    check_store,
    load_blocks,
    retention_seconds,
)
lazy from streameval.export.openmetrics import OpenMetrics
lazy from streameval.sources.times import show_time


def backfill(
    files: options.Files,
    into: Annotated[Path, typer.Option(metavar="DIR", help="Prometheus's data directory.")],
    retention: Annotated[
        str, typer.Option(metavar="TIME", help="How long that Prometheus keeps samples, as in 400d or 2y.")
    ] = "15d",
    model: options.Models = None,
    columns: options.Columns = None,
    config: options.Config = None,
    name: options.Name = None,
    overrides: options.Overrides = None,
) -> None:
    """Evaluate a log, and put its figures into Prometheus at the times of its events."""
    settings = options.load(config, overrides, name=name, columns=columns).with_models(model or [])
    # The windows are those of `serve`, so that its series go on from these.
    windows = STREAM_WINDOWS if settings.windows is None else settings.windows
    settings = dataclasses.replace(settings, windows=windows, compare_delayed=False, thresholds=[])
    kept_for, now = retention_seconds(retention), time.time()
    check_store(into)
    series = OpenMetrics(until=now - HEAD_SECONDS)
    with opened(files, settings) as log:
        check_age(time_range(log)[0] / SECOND, now, kept_for)
        run(log, settings, history=History(log, series.add))
    blocks = load_blocks(series, into)
    first, last = (show_time(series.times[end] * SECOND) for end in (0, -1))
    say(f"loaded {series.samples:,} samples from {first} to {last} into {into}; blocks: {blocks}")
    if series.left_out:
        say("left out the last 3 hours, where a block would harm live samples")
    say("a running Prometheus shows them within a minute")
