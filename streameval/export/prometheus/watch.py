"""The series of drills and detectors. Suspects are counted here, and never named."""

from streameval.core.events import SECOND
from streameval.drills.measures import MEASURES
from streameval.drills.results import drill_figures
from streameval.evaluation.report import Report
from streameval.export.prometheus.families import Families

_DRIFT_LABELS = ("model", "placement", "metric")


def add_detections(out: Families, report: Report) -> None:
    ongoing = {tuple(each[key] for key in _DRIFT_LABELS): each for each in report.drifts if each["active"]}
    for series, count in report.drift_counts.items():
        labels = {key: part or "" for key, part in zip(_DRIFT_LABELS, series, strict=True)}
        drift = ongoing.get(series, {})
        out.counter("drifts", count, **labels)
        out.gauge("drift_active", bool(drift), **labels)
        out.gauge("drift_change", drift.get("change"), **labels)
        out.gauge("drift_reference_fell", drift.get("reference_fell"), **labels)
    for of, count in report.suspects.get("counts", {}).items():
        out.counter("suspects", count, of=of)


def add_drills(out: Families, report: Report) -> None:
    for figure in drill_figures(report.drills):
        labels = {"model": figure.model, "drill": figure.drill, "metric": figure.of}
        out.gauge(f"drill_{figure.measure}", figure.latest, MEASURES[figure.measure], **labels)
    for drill, time in {run["drill"]: run["time"] for run in report.drills}.items():
        out.gauge("drill_event_time_seconds", time / SECOND, drill=drill)
