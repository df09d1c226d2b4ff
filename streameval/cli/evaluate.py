"""`streameval evaluate`"""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from streameval.cli.options import Columns, Config, Files, Models, Name, Overrides, load
from streameval.cli.running import exit_if_missed, opened, run
from streameval.core.errors import UsageError
lazy from streameval.cli.table import print_lines, print_report
lazy from streameval.evaluation.history import History
lazy from streameval.export.openmetrics import OpenMetrics
lazy from streameval.export.page import render_page
lazy from streameval.export.verdicts import across_logs
lazy from streameval.sources.opening import expand

STDOUT = Path("-")


def evaluate(
    files: Files,
    model: Models = None,
    columns: Columns = None,
    each: Annotated[
        bool, typer.Option("--each", help="Evaluate the files apart, not as one timeline.")
    ] = False,
    drills: Annotated[
        bool, typer.Option("--drills", help="Also inject drifts and attacks into forks of the models.")
    ] = False,
    json_out: Annotated[
        Path | None,
        typer.Option("--json", metavar="OUT", help="Write the report as JSON; - prints only that."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the report as one HTML page.")
    ] = None,
    openmetrics: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the figures in event time, for promtool.")
    ] = None,
    outcomes: Annotated[
        Path | None, typer.Option(metavar="OUT.parquet", help="Write each model's answer at each event.")
    ] = None,
    config: Config = None,
    name: Name = None,
    overrides: Overrides = None,
) -> None:
    """Test models on each event of a log before they learn from it."""
    settings = load(config, overrides, name=name, columns=columns).with_models(model or [])
    settings = dataclasses.replace(settings, drills=settings.drills or True) if drills else settings
    paths = expand(files)
    if each and (html or openmetrics or outcomes):
        raise UsageError("--html, --openmetrics and --outcomes hold one evaluation, unlike --each")
    if STDOUT in (html, openmetrics, outcomes):
        raise UsageError("only --json can go to standard output; name a file")
    saved = [threshold.not_worse_than_report for threshold in settings.thresholds]
    outputs = [out for out in (json_out, html, openmetrics, outcomes) if out and out != STDOUT]
    _check_outputs(outputs, [str(path) for path in (*paths, *saved, config) if path])
    reports, series = {}, None
    if openmetrics:
        series = OpenMetrics()
    for group in [[path] for path in paths] if each else [paths]:
        with opened(group, settings) as log:
            history = History(log, series.add if series else None) if html or series else None
            reports[group[0]] = report = run(log, settings, outcomes, history)
        if json_out != STDOUT:
            print_report(report, title=group[0] if each else None)
    if each and json_out != STDOUT:
        print_lines(["", *across_logs(reports)])
    if html:
        html.write_text(render_page(report, live=False), encoding="utf-8")
    if openmetrics and series:
        with openmetrics.open("w", encoding="utf-8", newline="\n") as out:
            series.write(out)
    if json_out:
        logs = {path: report.to_dict() for path, report in reports.items()}
        text = (
            json.dumps({"logs": logs, "order": across_logs(reports)}, indent=2) if each else report.to_json()
        )
        if json_out == STDOUT:
            typer.echo(text)
        else:
            json_out.write_text(text + "\n", encoding="utf-8")
    exit_if_missed({f"{path}: " if each else "": report for path, report in reports.items()})


def _check_outputs(outputs: list[Path], inputs: list[str]) -> None:
    """Before the run, which may be long."""
    taken = {Path(path).resolve() for path in inputs}
    for output in outputs:
        if output.resolve() in taken:
            raise UsageError(f"{output}: is also an input or another output, which would be lost")
        if output.is_dir() or not output.parent.is_dir():
            raise UsageError(
                f"{output}: {'is a directory' if output.is_dir() else 'its directory does not exist'}"
            )
        taken.add(output.resolve())
