"""The charts of a report."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from streameval.core.events import SECOND
from streameval.evaluation.figures import NO_SLICE
from streameval.evaluation.report import Report
from streameval.evaluation.settings import REFERENCE
from streameval.export.over_time import over_time
from streameval.export.page.charts import (
    Axis,
    Bar,
    IntervalChart,
    Line,
    LineChart,
    Mark,
    Tick,
    path,
    short_count,
)
from streameval.export.tables import number
from streameval.metrics.families.response_time import QUANTILES
from streameval.sources.times import show_time

Axes = Mapping[str, Sequence[float]]

COLOURS = 8
_MOST_MARKS = 30
_MOST_BARS = 30
_CURVES = {
    "precision_recall_curve": ("Precision against recall", "recall", "precision"),
    "roc_curve": ("Recall against false positives", "fpr", "recall"),
    "lift_curve": ("Lift over chance", "length", "lift"),
    "calibration_curve": ("Calibration", "predicted", "rated"),
}
_AXES = {"fpr": "false positive rate", "length": "length of list", "predicted": "mean predicted rating"}
_UNITS = ("ns", "µs", "ms", "s")


def leading_labels(report: Report) -> list[str]:
    """The first headline metric of each kind that more than a reference has."""
    first: dict[type, str] = {}
    for label in report.winners():
        first.setdefault(report.standings[label][0].metric.tally, label)
    return list(first.values())


def comparison(report: Report) -> Iterator[IntervalChart]:
    for label in leading_labels(report):
        figures = report.standings[label][:_MOST_BARS]
        spans = [figure.interval or (figure.value, figure.value) for figure in figures]
        x, colours = Axis.around(spans), _colours(report, [figure.model for figure in figures])
        bars = [
            Bar(
                f.model,
                colours.get(f.model, "other"),
                x.place(f.value),
                x.place(low),
                x.place(high),
                number(f),
            )
            for f, (low, high) in zip(figures, spans, strict=True)
        ]
        cut = _best_of((bar.name for bar in bars), (figure.model for figure in report.standings[label]))
        yield IntervalChart(
            label, f"{figures[0].metric.better} is better; 95% intervals{cut}", x.marks(), bars
        )


def course(report: Report) -> Iterator[LineChart]:
    ends, leading = report.course.ends(), leading_labels(report)
    events = np.array([point.events for point in ends])
    series = {
        label: by_model
        for label, by_model in over_time(report).items()
        if any(np.isfinite(values).sum() > 1 for values in by_model.values())
    }
    for label in sorted(series, key=lambda label: label not in leading):
        colours = _colours(report, list(series[label]))
        x = Axis.around(events, tight=True, show=short_count)
        y = Axis.around([series[label][model] for model in colours])
        middles = ((events[1:] + events[:-1]) / 2).tolist()
        lines = [Line(m, colours[m], path(middles, series[label][m].tolist(), x, y)) for m in colours]
        note = f"{report.standings[label][0].metric.better} is better" + _best_of(colours, series[label])
        marks = list(_marks(report, x))[-_MOST_MARKS:]
        yield LineChart(label, note, "events", _dated(report, x), y.marks(), lines, marks, label in leading)


def curves(report: Report) -> Iterator[LineChart]:
    found, order = report.curves(), _best_first(report)
    for name in dict.fromkeys(name for each in found.values() for name in each):
        axes = {model: found[model][name] for model in order if name in found.get(model, {})}
        if not axes or name.removeprefix("sampled_") not in _CURVES:
            continue
        (title, across, up), colours = _CURVES[name.removeprefix("sampled_")], _colours(report, list(axes))
        note = "the mean true rating" if up == "rated" else f"lists of 1 to {max(report.settings.ks())}"
        note += ", sampled candidates" * name.startswith("sampled_") + _best_of(colours, axes)
        yield _curve(title, note, axes, colours, (across, up))


def positions(report: Report) -> Iterator[LineChart]:
    found = {model: axes for (model, where), axes in report.served.positions.items() if where == NO_SLICE}
    colours = _colours(report, list(found))
    if any(len(found[model]["position"]) > 1 for model in colours):
        note = f"the first {len(colours)} of {len(found)} models" if len(colours) < len(found) else ""
        yield _curve("Click rate by position", note, found, colours, ("position", "item_click_rate"))


def _curve(
    title: str, note: str, found: Mapping[str, Axes], colours: dict[str, str], names: tuple[str, str]
) -> LineChart:
    across, up = names
    x, y = (Axis.around(np.concatenate([found[model][axis] for model in colours])) for axis in names)
    lines = [Line(m, colours[m], path(found[m][across], found[m][up], x, y)) for m in colours]
    ticks = x.marks()
    if across in ("length", "position"):
        ticks = [tick for tick in ticks if tick.text.isdigit()]
    return LineChart(title, note, _AXES.get(across, across), ticks, y.marks(), lines)


def response_times(report: Report) -> Iterator[LineChart]:
    seconds = {(figure.model, figure.label): figure.value for figure in report.select()}
    places = list(range(len(QUANTILES)))
    x = Axis(0, places[-1], tuple((n, f"{100 * share:g}") for n, share in enumerate(QUANTILES.values())))
    for stage, title in (("score", "Time to answer"), ("learn", "Time to learn")):
        decades = {
            model: [math.log10(seconds.get((model, f"{stage}_{q}_seconds"), math.nan)) + 9 for q in QUANTILES]
            for model in _best_first(report)
        }
        decades = {model: values for model, values in decades.items() if np.isfinite(values).any()}
        if colours := _colours(report, list(decades)):
            shown = [decades[model] for model in colours]
            low, high = max(0, math.floor(np.nanmin(shown))), math.floor(np.nanmax(shown)) + 1
            y = Axis(low, max(high, low + 1), tuple((n, _nanoseconds(n)) for n in range(low, high + 1)))
            lines = [Line(model, colours[model], path(places, decades[model], x, y)) for model in colours]
            note = "single calls" + _best_of(colours, decades)
            yield LineChart(title, note, "percentile", x.marks(), y.marks(), lines)


def _colours(report: Report, models: Sequence[str]) -> dict[str, str]:
    """For the first few of `models`. A model keeps its colour across charts while there are enough."""
    own = [model for model in models if not model.startswith(REFERENCE)][:COLOURS]
    order = list(report.runs) if len(report.runs) <= COLOURS and {*own} <= {*report.runs} else own
    references = {model: "reference" for model in models if model.startswith(REFERENCE)}
    return {model: f"c{order.index(model)}" for model in own} | references


def _best_first(report: Report) -> list[str]:
    ranked = [figure.model for figures in reversed(report.standings.values()) for figure in figures]
    return list(dict.fromkeys([*ranked, *report.runs]))


def _best_of(shown: Iterable[str], among: Iterable[str]) -> str:
    some, every = (sum(not model.startswith(REFERENCE) for model in each) for each in (shown, among))
    return f"; the best {some} of {every}" if some < every else ""


def _marks(report: Report, x: Axis) -> Iterator[Mark]:
    spans = [("drift", d["began_at_event"], d["detected_at_event"], d["summary"]) for d in report.drifts]
    for item in report.suspects["items"]:
        at = item["detected_at_event"]
        spans.append(("attack", at, at, f"{item['id']}: {item['summary']}"))
    for kind, start, end, text in sorted(spans, key=lambda span: span[2]):
        if x.low <= end <= x.high:
            yield Mark(kind, x.place(max(start, x.low)), x.place(end), text)


def _dated(report: Report, x: Axis) -> list[Tick]:
    """Each number of events with the time at which the stream reached it, near enough."""
    if "first_event" not in report.data:
        return x.marks()
    points = report.course.points
    times = [report.facts["began"] if point.time is None else point.time for point in points]
    days = (times[-1] - times[0]) / SECOND / 86_400
    part = slice(0, 7) if days > 365 else slice(5, 10) if days > 2 else slice(11, 16 if days > 0.01 else 19)
    reached = np.interp([events for events, _ in x.ticks], [point.events for point in points], times)
    return [tick._replace(below=show_time(time)[part]) for tick, time in zip(x.marks(), reached, strict=True)]


def _nanoseconds(exponent: int) -> str:
    unit = min(exponent // 3, len(_UNITS) - 1)
    return f"{10 ** (exponent - 3 * unit)} {_UNITS[unit]}"
