"""A report as Prometheus series. An undefined figure has no sample: a zero would page someone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from streameval.core.events import SECOND
from streameval.engine.windows import WHOLE_STREAM
from streameval.evaluation.report import Report
from streameval.export.prometheus_watch import watch_series
from streameval.export.served_series import served_series
from streameval.metrics.families.response_time import PER_DECADE, LearnTimes, ScoreTimes

PREFIX = "streameval_"
_LABELS = ["evaluation", "model", "window", "k", "slice"]
_STATUSES = ("accepted", "rejected", "duplicate", "ignored")
_BUCKETS = range(2 * PER_DECADE, 10 * PER_DECADE + 1, PER_DECADE // 2)  # From 100 ns to 10 s.


@dataclass
class _Snapshot:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(report: Report | None, extra: Iterable[Metric] = ()) -> bytes:
    return generate_latest(_Snapshot([*(families_of(report) if report else ()), *extra]))


def families_of(report: Report) -> list[Metric]:
    return [
        *_figures(report),
        *_samples(report),
        *_windows_and_references(report),
        *_roster(report),
        *_histograms(report),
        *_stream(report),
        *watch_series(report, PREFIX),
        *served_series(report.served, PREFIX, report.settings.name),
    ]


def _figures(report: Report) -> Iterator[Metric]:
    families: dict[str, GaugeMetricFamily] = {}
    bounds = GaugeMetricFamily(
        f"{PREFIX}confidence_bound",
        "An end of a headline metric's 95% interval, clustered by user.",
        labels=[*_LABELS, "metric", "end"],
    )
    for figure in (*report.figures, *report.served.figures):
        name = figure.metric.name
        if name not in families:
            families[name] = GaugeMetricFamily(PREFIX + name, figure.metric.summary, labels=_LABELS)
        labels = [report.settings.name, figure.model, figure.window, str(figure.k or ""), figure.slice]
        families[name].add_metric(labels, figure.value)
        if figure.interval and figure.metric.headline and figure.slice == "all":
            for end, value in zip(("lower", "upper"), figure.interval, strict=True):
                bounds.add_metric([*labels, name, end], value)
    yield from families.values()
    yield bounds


def _samples(report: Report) -> Iterator[Metric]:
    family = GaugeMetricFamily(
        f"{PREFIX}window_samples",
        "How many predictions or requests a window's figures rest on.",
        labels=["evaluation", "model", "window", "of"],
    )
    for (model, window, of), count in report.sample_sizes().items():
        family.add_metric([report.settings.name, model, window, of], count)
    for (model, window), count in report.served.closed.items():
        family.add_metric([report.settings.name, model, window, "lists"], count)
    yield family


def _windows_and_references(report: Report) -> Iterator[Metric]:
    name, clock = report.settings.name, report.facts["clock"]
    # A time and not an age, which would stop growing just when the service stalls.
    ends = GaugeMetricFamily(
        f"{PREFIX}window_end_timestamp_seconds",
        "When a window ends. Its age is the time since then.",
        labels=["evaluation", "window"],
    )
    for window in () if clock is None else (WHOLE_STREAM, *report.windows):
        ends.add_metric([name, window], clock / SECOND)
    references = GaugeMetricFamily(
        f"{PREFIX}reference",
        "1 for the model that stands for a reference.",
        labels=["evaluation", "model", "of"],
    )
    for role, model in report.references.items():
        references.add_metric([name, model, role], 1)
    yield from (ends, references)


def _roster(report: Report) -> Iterator[Metric]:
    name, labels = report.settings.name, ["evaluation", "model"]
    since = GaugeMetricFamily(
        f"{PREFIX}model_since_timestamp_seconds",
        "The event time at which a model that was added or changed started cold.",
        labels=labels,
    )
    for model, run in report.runs.items():
        if "since" in run:
            since.add_metric([name, model], datetime.fromisoformat(run["since"]["time"]).timestamp())
    aside = GaugeMetricFamily(
        f"{PREFIX}model_set_aside", "1 for a model that hung, and no longer runs.", labels=labels
    )
    for model in report.set_aside:
        aside.add_metric([name, model], 1)
    yield from (since, aside)


def _histograms(report: Report) -> Iterator[Metric]:
    for tally in (ScoreTimes, LearnTimes):
        family = HistogramMetricFamily(
            f"{PREFIX}{tally.stage}_duration_seconds",
            f"The time {tally.what}, estimated from a sample of single calls.",
            labels=["evaluation", "model"],
        )
        for (model, window), table in report.sums.get(tally.__name__, {}).items():
            if window == WHOLE_STREAM:
                counts, seconds = table.T
                buckets = [(f"{10 ** (b / PER_DECADE - 9):.4g}", counts[: b + 1].sum()) for b in _BUCKETS]
                family.add_metric(
                    [report.settings.name, model], [*buckets, ("+Inf", counts.sum())], seconds.sum()
                )
        yield family


def _stream(report: Report) -> Iterator[Metric]:
    name, events = report.settings.name, report.events

    def single(
        kind: type[GaugeMetricFamily | CounterMetricFamily], series: str, text: str, value: float
    ) -> Metric:
        family = kind(PREFIX + series, text, labels=["evaluation"])
        family.add_metric([name], value)
        return family

    fates = CounterMetricFamily(
        f"{PREFIX}events", "Records by what became of them.", labels=["evaluation", "status"]
    )
    for status in _STATUSES:
        fates.add_metric([name, status], events[status])
    failures = CounterMetricFamily(
        f"{PREFIX}model_failures",
        "Events at which a model raised or gave no finite score.",
        labels=["evaluation", "model", "runs_as"],
    )
    for model, run in report.runs.items():
        failures.add_metric([name, model, run["runs_as"]], run["failures"])
    buffers = GaugeMetricFamily(
        f"{PREFIX}buffer_entries", "What each of lane 0's buffers holds now.", labels=["evaluation", "buffer"]
    )
    for buffer, entries in report.facts["buffers"].items():
        buffers.add_metric([name, buffer], entries)
    yield from (fates, failures, buffers)
    yield single(
        CounterMetricFamily, "late_events", "Accepted events that came too late to be tested.", events["late"]
    )
    yield single(
        CounterMetricFamily, "clamped_events", "Events dated ahead of the broker.", events["clamped"]
    )
    yield single(
        GaugeMetricFamily, "pending_events", "Events that wait for the watermark.", events["pending"]
    )
    yield single(GaugeMetricFamily, "lanes", "How many lanes there should be.", report.settings.lanes)
    yield single(
        GaugeMetricFamily, "users", "Distinct users so far, forgotten ones too.", report.facts["users"]
    )
    yield single(
        GaugeMetricFamily, "items", "Distinct items so far, forgotten ones too.", report.facts["items"]
    )
    for kind in ("users", "items"):
        text = f"The {kind} with fewer events than `warm_from`."
        yield single(GaugeMetricFamily, f"cold_{kind}", text, report.facts[f"cold_{kind}"])
    if report.facts["clock"] is not None:
        text = "The event time at which every window ends."
        yield single(GaugeMetricFamily, "event_time_seconds", text, report.facts["clock"] / SECOND)
