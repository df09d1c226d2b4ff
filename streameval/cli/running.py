"""What the commands that evaluate a log have in common."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import typer

from streameval.cli.progress import announce_compiling, progress_bar, say
lazy from streameval.evaluation.history import History
lazy from streameval.evaluation.logs import evaluate_log
lazy from streameval.evaluation.report import Report
lazy from streameval.evaluation.settings import Settings
lazy from streameval.sources.log import Log, open_log

THRESHOLD_MISSED = 3


def exit_if_missed(reports: dict[str, Report]) -> None:
    """Says each verdict on a threshold, after its report's key."""
    verdicts = [(place, each) for place, report in reports.items() for each in report.thresholds]
    for place, verdict in verdicts:
        say(f"{place}threshold {'met' if verdict['met'] else 'MISSED'}: {verdict['summary']}")
    if not all(verdict["met"] for _, verdict in verdicts):
        raise typer.Exit(THRESHOLD_MISSED)


@contextmanager
def opened(source: Any, settings: Settings) -> Iterator[Log]:
    announce_compiling()
    # What a user's model prints must not land in the report.
    with redirect_stdout(sys.stderr), open_log(source, settings, settings.rating_scale) as log:
        for line in (*log.notes, *(f"rejected {problem}" for problem in log.problems)):
            say(line)
        if log.rejected > len(log.problems):
            say(f"rejected {log.rejected - len(log.problems):,} more")
        yield log


def run(log: Log, settings: Settings, outcomes: Path | None = None, history: History | None = None) -> Report:
    with progress_bar("evaluating", log.events) as advance:
        return evaluate_log(log, settings, outcomes, advance, history)
