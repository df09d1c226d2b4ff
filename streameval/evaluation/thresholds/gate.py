"""Holds a report against the thresholds. A figure that is absent misses its threshold."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streameval.core.errors import UsageError, unknown
from streameval.engine.windows import WHOLE_STREAM
from streameval.evaluation.comparison import alike
from streameval.evaluation.figures import NO_SLICE, Figure
from streameval.evaluation.report import Report
from streameval.evaluation.settings import Settings
from streameval.evaluation.thresholds.settings import Threshold
from streameval.metrics.declaration import Metric
from streameval.metrics.intervals import half_width

Finding = tuple[bool, str]
"""Whether a condition is met, and why."""


class Gate:
    """Made before the run, which may be long, so that it finds mistakes and reads saved reports first."""

    def __init__(self, settings: Settings) -> None:
        self._thresholds = settings.thresholds
        self._metrics = {
            metric.label(k): metric
            for metric in (*settings.list_metrics(), *settings.reported_metrics())
            for k in settings.ks()
            if not metric.curve
        }
        for threshold in self._thresholds:
            _check(threshold, self._metrics, [WHOLE_STREAM, *settings.window_names()])
        paths = {each.not_worse_than_report for each in self._thresholds}
        self._saved = {path: _read_report(path) for path in paths if path}

    def judge(self, report: Report) -> list[dict[str, Any]]:
        """A verdict for each threshold, model and condition."""
        return [verdict for threshold in self._thresholds for verdict in self._verdicts(threshold, report)]

    def _verdicts(self, threshold: Threshold, report: Report) -> Iterator[dict[str, Any]]:
        wanted = (threshold.metric, threshold.window, threshold.slice)
        figures = {f.model: f for f in report.all_figures() if (f.label, f.window, f.slice) == wanted}
        for role, name in report.references.items():
            figures |= {role: figures[name]} if name in figures and role not in report.runs else {}
        where = "".join(
            f" in {name} {value!r}"
            for name, value in (("window", threshold.window), ("slice", threshold.slice))
            if value != "all"
        )
        for model in [threshold.model] if threshold.model else self._subjects(threshold, report):
            verdict: dict[str, Any] = {"metric": threshold.metric, "model": model}
            subject = f"{threshold.metric} of {model or 'any model'}{where}"
            if model not in figures:
                yield verdict | {
                    "met": False,
                    "summary": f"{subject} is absent{_why(threshold, model, report)}",
                }
                continue
            figure = figures[model]
            for met, reason in self._findings(threshold, figure, figures, report):
                summary = f"{subject} is {figure.value:.6g}, {reason}"
                yield verdict | {"value": figure.value, "met": met, "summary": summary}

    def _subjects(self, threshold: Threshold, report: Report) -> list[str]:
        """Those that were measured for the metric, with a figure or not; else those that served lists."""
        measured = {model for model, _ in report.sums.get(self._metrics[threshold.metric].tally.__name__, {})}
        own = [model for model in report.runs if model in measured]
        models = own or dict.fromkeys(model for model, _ in report.served.places)
        return [model for model in models if model != threshold.not_worse_than] or [""]

    def _findings(
        self, threshold: Threshold, figure: Figure, figures: dict[str, Figure], report: Report
    ) -> Iterator[Finding]:
        if (least := threshold.at_least) is not None:
            yield figure.value >= least, f"{'at least' if figure.value >= least else 'below'} {least:g}"
        if (most := threshold.at_most) is not None:
            yield figure.value <= most, f"{'at most' if figure.value <= most else 'above'} {most:g}"
        if name := threshold.not_worse_than:
            if (rival := figures.get(name)) is None:
                yield False, f"but that of {name} is absent{_why(threshold, name, report)}"
            else:
                yield _against_rival(threshold, figure, rival, report)
        if path := threshold.not_worse_than_report:
            value, interval = _saved_figure(self._saved[path], figure)
            if value is None:
                yield False, f"but it is absent from {path}"
            else:
                yield _against(threshold, figure, value, _margin(figure.interval, interval), f"in {path}")


def _check(threshold: Threshold, metrics: dict[str, Metric], windows: list[str]) -> None:
    if threshold.metric not in metrics:
        hint = unknown("metric", threshold.metric, metrics)
        raise UsageError(f"thresholds: {hint} (only those that `metrics` and `k` choose are measured)")
    if threshold.window not in windows:
        raise UsageError(f"thresholds: {unknown('window', threshold.window, windows)}")
    if threshold.compares() and metrics[threshold.metric].better is None:
        raise UsageError(f"thresholds: no direction of {threshold.metric} is better; use at_least or at_most")


def _why(threshold: Threshold, model: str, report: Report) -> str:
    models = {*report.runs, *report.references, *(figure.model for figure in report.all_figures())}
    if model and model not in models:
        return f": {unknown('model', model, models)}"
    slices = {NO_SLICE, *filter(None, report.facts["slices"]), *(where for _, where in report.served.places)}
    return "" if threshold.slice in slices else f": {unknown('slice', threshold.slice, slices)}"


def _against(threshold: Threshold, figure: Figure, other: float, margin: float, whose: str) -> Finding:
    shortfall = (other - figure.value) * (1 if figure.metric.better == "higher" else -1)
    allowed, rival = threshold.tolerance * abs(other), f"{other:.6g} {whose}"
    if shortfall <= 0:
        return True, f"not worse than {rival}"
    if shortfall <= allowed:
        return True, f"within {100 * threshold.tolerance:g}% of {rival}"
    # Without an interval the margin is NaN, and excuses nothing.
    if threshold.significant and shortfall <= allowed + margin:
        return True, f"short of {rival} by no more than chance could explain"
    return False, f"worse than {rival}"


def _against_rival(threshold: Threshold, figure: Figure, rival: Figure, report: Report) -> Finding:
    name, preface = threshold.not_worse_than, ""
    is_paired = figure.metric.headline and figure.window == WHOLE_STREAM
    if is_paired and (figure.model, rival.model) in report.paired:
        if len(pair := alike(figure, rival, report.paired)) < 2:
            return False, f"but {name} was tested on none of its events"
        figure, rival = pair
        preface = f"and on the events that both were tested on {figure.value:.6g}, "
    met, reason = _against(threshold, figure, rival.value, _paired_margin(figure, rival), f"of {name}")
    return met, preface + reason


def _paired_margin(figure: Figure, rival: Figure) -> float:
    if figure.replicates is None or rival.replicates is None:
        return _margin(figure.interval, rival.interval)
    return float(half_width(np.subtract(figure.replicates, rival.replicates)))


def _margin(*intervals: Any) -> float:
    """Of the difference of two figures, taken as independent."""
    return math.hypot(*((each[1] - each[0]) / 2 if each else math.nan for each in intervals))


def _read_report(path: str) -> dict[str, Any]:
    try:
        saved = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"thresholds: {path}: {error.strerror}") from None
    except ValueError, RecursionError:
        saved = None
    if not isinstance(saved, dict) or not isinstance(saved.get("models"), dict):
        raise UsageError(f"thresholds: {path} is not the report of one log, as --json writes it")
    return saved


def _saved_figure(saved: dict[str, Any], figure: Figure) -> tuple[float | None, list[float] | None]:
    def find(*place: str) -> Any:
        found: Any = saved
        window = () if figure.window == WHOLE_STREAM else ("windows", figure.window)
        for key in (*window, *place, figure.model, figure.label):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    if figure.slice != NO_SLICE:
        value, interval = find("slices", figure.slice), find("slice_intervals", figure.slice)
    else:
        values = (find(section) for section in ("models", "response_times", figure.metric.family))
        value, interval = next(filter(_is_number, values), None), find("intervals")
    is_interval = isinstance(interval, list) and len(interval) == 2 and all(map(_is_number, interval))
    return value if _is_number(value) else None, interval if is_interval else None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300
