"""The series of drills and detectors. Suspects are counted here, and never named."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streameval.core.events import SECOND
from streameval.drills.measures import MEASURES
from streameval.drills.results import drill_figures
from streameval.evaluation.report import Report


def watch_series(report: Report, prefix: str) -> Iterator[Metric]:
    name, labels = report.settings.name, ["evaluation", "model", "placement", "metric"]
    found = CounterMetricFamily(f"{prefix}drifts", "Drifts found. An input's has no model.", labels=labels)
    active = GaugeMetricFamily(
        f"{prefix}drift_active", "1 until a drift has ended or become the new normal.", labels=labels
    )
    change = GaugeMetricFamily(
        f"{prefix}drift_change", "The relative size of an active drift.", labels=labels
    )
    fell = GaugeMetricFamily(
        f"{prefix}drift_reference_fell", "1 if the reference fell too: the traffic changed.", labels=labels
    )
    ongoing = {
        (each["model"], each["placement"], each["metric"]): each for each in report.drifts if each["active"]
    }
    for series, count in report.drift_counts.items():
        values, drift = [name, *(part or "" for part in series)], ongoing.get(series, {})
        found.add_metric(values, count)
        active.add_metric(values, bool(drift))
        for family, key in ((change, "change"), (fell, "reference_fell")):
            if drift.get(key) is not None:
                family.add_metric(values, drift[key])
    suspects = CounterMetricFamily(
        f"{prefix}suspects", "Users and items suspected of shilling.", labels=["evaluation", "of"]
    )
    for of, count in report.suspects.get("counts", {}).items():
        suspects.add_metric([name, of], count)
    yield from (found, active, change, fell, suspects)
    yield from _drills(report, prefix)


def _drills(report: Report, prefix: str) -> Iterator[Metric]:
    name, labels = report.settings.name, ["evaluation", "model", "drill", "metric"]
    families = {
        each: GaugeMetricFamily(f"{prefix}drill_{each}", text, labels=labels)
        for each, text in MEASURES.items()
    }
    for figure in drill_figures(report.drills):
        if figure.latest is not None:
            families[figure.measure].add_metric([name, figure.model, figure.drill, figure.of], figure.latest)
    text = "The event time at which a scenario's latest drill ended."
    ended = GaugeMetricFamily(f"{prefix}drill_event_time_seconds", text, labels=["evaluation", "drill"])
    for drill, time in {run["drill"]: run["time"] for run in report.drills}.items():
        ended.add_metric([name, drill], time / SECOND)
    yield from (family for family in (*families.values(), ended) if family.samples)
