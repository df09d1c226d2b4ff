"""What the page opens with: the findings in words, the most urgent first."""

from typing import Literal, NamedTuple

from streameval.evaluation.report import Report
from streameval.export import summary, verdicts
from streameval.export.page.plots import leading_labels
from streameval.export.served import served_tables
from streameval.export.tables import number

_VERDICTS = ("A/B test ", "Interleaving", "Study ", "Policies ")
"""The tables whose remarks are findings."""


class Finding(NamedTuple):
    tone: Literal["bad", "good", "result", "warning"]
    text: str


def findings_of(report: Report) -> list[Finding]:
    found = [Finding("bad", line) for line in summary.warnings(report)]
    missed = [verdict["summary"] for verdict in report.thresholds if not verdict["met"]]
    found += [Finding("bad", f"Threshold missed: {text}.") for text in missed]
    if report.thresholds and not missed:
        found.append(Finding("good", "Every threshold is met."))
    for table in served_tables(report):
        if table.title.startswith(_VERDICTS) and table.remarks:
            found.append(Finding("result", f"{table.title}: {' '.join(table.remarks)}"))
    for label in leading_labels(report):
        best = report.standings[label][0]
        lines = verdicts.on_metric(report, label) or [
            f"{best.model} has {label} {number(best, interval=True)}."
        ]
        found.append(Finding("result", " ".join(lines)))
    alarms = summary.alarms(report)
    for line in alarms:
        if line.startswith(" "):  # It goes on from the line before.
            line = found.pop().text + line
        found.append(Finding("warning", line))
    if not alarms and report.drift_counts and report.interactions:
        found.append(Finding("good", "The detectors found nothing."))
    return found
