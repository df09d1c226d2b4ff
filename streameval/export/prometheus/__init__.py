"""A report as Prometheus series."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from streameval.core.events import SECOND
from streameval.engine.windows import WHOLE_STREAM
from streameval.evaluation.figures import NO_SLICE
from streameval.evaluation.report import Report
from streameval.export.prometheus.families import Families, labels_of
from streameval.export.prometheus.served import add_experiments, add_lists
from streameval.export.prometheus.watch import add_detections, add_drills
from streameval.metrics.families.response_time import PER_DECADE, LearnTimes, ScoreTimes

_BUCKETS = range(2 * PER_DECADE, 10 * PER_DECADE + 1, PER_DECADE // 2)  # From 100 ns to 10 s.


@dataclass
class _Snapshot:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(report: Report | None, extra: Iterable[Metric] = ()) -> bytes:
    return generate_latest(_Snapshot([*(families_of(report) if report else ()), *extra]))


def families_of(report: Report) -> list[Metric]:
    out = Families(report.settings.name)
    for add in (_add_figures, _add_windows, _add_models, _add_stream, add_detections, add_drills):
        add(out, report)
    add_lists(out, report.served)
    add_experiments(out, report.served)
    return list(out.by_name.values())


def _add_figures(out: Families, report: Report) -> None:
    for figure in report.all_figures():
        metric = figure.metric
        out.gauge(metric.name, figure.value, metric.summary, **labels_of(figure))
        if figure.interval and metric.headline and figure.slice == NO_SLICE:
            for end, value in zip(("lower", "upper"), figure.interval, strict=True):
                out.gauge("confidence_bound", value, **labels_of(figure), metric=metric.name, end=end)


def _add_windows(out: Families, report: Report) -> None:
    for (model, window, of), count in report.sample_sizes().items():
        out.gauge("window_samples", count, model=model, window=window, of=of)
    for (model, window), count in report.served.closed.items():
        out.gauge("window_samples", count, model=model, window=window, of="lists")
    if (clock := report.facts["clock"]) is not None:
        out.gauge("event_time_seconds", clock / SECOND)
        for window in (WHOLE_STREAM, *report.windows):
            # A time and not an age, which would stop growing just when the service stalls.
            out.gauge("window_end_timestamp_seconds", clock / SECOND, window=window)


def _add_models(out: Families, report: Report) -> None:
    for role, model in report.references.items():
        out.gauge("reference", 1, model=model, of=role)
    for model, run in report.runs.items():
        out.counter("model_failures", run["failures"], model=model, runs_as=run["runs_as"])
        if "since" in run:
            since = datetime.fromisoformat(run["since"]["time"]).timestamp()
            out.gauge("model_since_timestamp_seconds", since, model=model)
    for model in (*report.runs, *report.set_aside):
        out.gauge("model_set_aside", model in report.set_aside, model=model)
    for tally in (ScoreTimes, LearnTimes):
        text = f"The time {tally.what}, estimated from a sample of single calls."
        for (model, window), times in report.sums.get(tally.__name__, {}).items():
            if window == WHOLE_STREAM:
                out.histogram(f"{tally.stage}_duration_seconds", times, _BUCKETS, text, model=model)


def _add_stream(out: Families, report: Report) -> None:
    events = report.events
    for status in ("accepted", "rejected", "duplicate", "ignored"):
        out.counter("events", events[status], status=status)
    out.counter("late_events", events["late"])
    out.counter("clamped_events", events["clamped"])
    out.gauge("pending_events", events["pending"])
    out.gauge("lanes", report.settings.lanes)
    for name in ("users", "items", "cold_users", "cold_items"):
        out.gauge(name, report.facts[name])
    for buffer, entries in report.facts["buffers"].items():
        out.gauge("buffer_entries", entries, buffer=buffer)
