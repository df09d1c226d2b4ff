"""A report in words and small tables, as the terminal and the page both show it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.evaluation.comparison import best_first
from streameval.evaluation.figures import Figure
from streameval.evaluation.report import Report
from streameval.export import verdicts
from streameval.metrics.tally import Need

_BEYOND_ACCURACY = ("item_coverage", "novelty", "diversity", "serendipity")
_COSTS = {
    "score_p50_seconds": "answer p50",
    "score_p99_seconds": "answer p99",
    "learn_p50_seconds": "learn p50",
    "model_memory_bytes": "memory",
}
_STEPS = {
    "seconds": ((86_400, "d"), (3600, "h"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    remarks: list[str] = field(default_factory=list)


def describe_input(report: Report) -> list[str]:
    events, data, settings = report.events, report.data, report.settings
    kinds = [
        counted(data[kind], kind.replace("_", " "))
        for kind in ("lists", "ratings", "clicks", "clicks_without_user", "measurements", "item_events")
        if data.get(kind)
    ]
    span = f", {data['first_event'][:10]} to {data['last_event'][:10]}" if "first_event" in data else ""
    lines = [
        ", ".join([" and ".join(kinds) or "No events", *(counted(data[of], of) for of in ("users", "items"))])
        + span
    ]
    if data["ratings"]:
        (low, high), share = data["rating_scale"], (data["positives"] - data["clicks"]) / data["ratings"]
        lines.append(
            f"Ratings from {low:g} to {high:g}; {data['relevant_from']:g} and up are positives ({share:.0%})"
        )
    fates = [
        f"{events[fate]:,} {fate}"
        for fate in ("rejected", "duplicate", "ignored", "pending", "late")
        if events[fate]
    ]
    lines += [f"Of {events['read']:,} records: {', '.join(fates)}"] if fates else []
    if report.removed:
        lines.append(
            "The minimum counts removed " + ", ".join(f"{n:,} {what}" for what, n in report.removed.items())
        )
    if settings.holdout:
        lines.append(f"Hold-out, split by {settings.holdout.split!r}; candidates: {settings.candidates}")
    if settings.candidates == "one_plus_random":
        lines.append(
            f"Sampled candidates: each item is ranked among {settings.random_candidates} random others, "
            "which can order models differently from the whole catalogue"
        )
    return lines


def quality(report: Report, window: str = WHOLE_STREAM) -> list[Table]:
    """The headline metrics with their intervals and verdicts, then a few others, or all that were named."""
    figures = [figure for figure in report.select(window) if not figure.metric.timing]
    suffix = {WHOLE_STREAM: "", COMMON_SPAN: ", over the common span"}.get(window, f", last {window}")
    ranking = "Lists, by session" if report.settings.by_session() else "Next item"
    tables = []
    for title, of_ratings in (("Predicted ratings", True), (ranking, False)):
        headlines = [
            f for f in figures if f.metric.headline and (Need.RATINGS in f.metric.tally.needs) == of_ratings
        ]
        if headlines:
            leading = best_first([figure for figure in headlines if figure.label == headlines[0].label])
            remarks = verdicts.on_metric(report, headlines[0].label) if window == report.compared_over else []
            tables.append(_table(title + suffix, headlines, [figure.model for figure in leading], remarks))
            tables += (
                _by_slice(report, headlines[0].label)
                if window == WHOLE_STREAM and report.settings.slices
                else []
            )
    others = [figure for figure in figures if not figure.metric.headline]
    if report.settings.metrics is None:
        shown = [f for f in others if f.metric.name.removeprefix("sampled_") in _BEYOND_ACCURACY]
        others = [figure for figure in shown if figure.k == report.settings.ks()[0]]
    models = [model for model in report.runs if any(figure.model == model for figure in others)]
    return tables + (
        [_table("Other metrics" + suffix, others, models, [], intervals=False)] if others else []
    )


def _by_slice(report: Report, label: str) -> list[Table]:
    """The slices of the fields that the user named. The built-in ones are in the page and the JSON."""
    figures = [f for f in report.figures if (f.window, f.label) == (WHOLE_STREAM, label) and "=" in f.slice]
    cells, models = (
        {(f.slice, f.model): number(f, True) for f in figures},
        list(dict.fromkeys(f.model for f in figures)),
    )
    rows = [
        [name, *(cells.get((name, model), "") for model in models)]
        for name in sorted({f.slice for f in figures})
    ]
    return [Table(f"{label} by slice", ["slice", *models], rows)] if rows else []


def counted(count: int, things: str) -> str:
    """
    >>> counted(1, "items"), counted(2000, "clicks without user")
    ('1 item', '2,000 clicks without user')
    """
    return f"{count:,} " + (re.sub(r"s\b", "", things, count=1) if count == 1 else things)


def running(report: Report) -> Table:
    cells = {
        (figure.model, figure.label): number(figure) for figure in report.select() if figure.label in _COSTS
    }
    shown = [name for name in _COSTS if any(label == name for _, label in cells)]
    rows = [
        [model, run["runs_as"], *(cells.get((model, name), "") for name in shown)]
        for model, run in report.runs.items()
    ]
    return Table("Cost", ["model", "runs as", *(_COSTS[name] for name in shown)], rows)


def warnings(report: Report) -> list[str]:
    lines = [
        f"{model} failed at {run['failures']:,} events, first with: {run['first_error']}"
        for model, run in report.runs.items()
        if run["failures"]
    ]
    lines += [f"Set aside: {reason}" for reason in report.set_aside.values()]
    lines += [
        f"{model} started cold at event {run['since']['event']:,} ({run['since']['time'][:19]} UTC), "
        "so models are compared over the common span"
        for model, run in report.runs.items()
        if "since" in run
    ]
    blind = [f.model for f in report.select() if f.metric.name == "recommendable" and not f.value]
    lines += [
        f"{model} has learnt no item: the events have nothing of what it needs"
        for model in blind
        if model != "mean"
    ]
    if report.settings.by_session() and (cold := report.cold_user_share()) > 0.8:
        lines.append(
            f"{cold:.0%} of the sessions are those of new or nearly new users, and a list is drawn before a "
            "session's first event, so personal models have little to go on; try protocol = 'next_item'"
        )
    served = report.served.figures or report.served.studies
    if report.events["accepted"] and not served and all(figure.metric.timing for figure in report.select()):
        lines.append(
            "No figure is defined: the warm-up leaves no event to test, or none that these metrics apply to"
            if report.settings.warm_up
            else "No figure is defined: no tested event is of a kind that these models and metrics apply to"
        )
    return lines


def number(figure: Figure, interval: bool = False) -> str:
    value, unit = figure.value, figure.metric.unit
    if unit in _STEPS:
        size, suffix = next((step for step in _STEPS[unit] if value >= 0.9995 * step[0]), _STEPS[unit][-1])
        return f"{value / size:.{0 if value >= 100 * size else 1}f} {suffix}"
    text = f"{value:,.0f}" if unit == "count" or abs(value) >= 1000 else f"{value:.4f}"
    if interval and figure.interval:
        return f"{text} ±{max(figure.interval[1] - value, value - figure.interval[0]):.4f}"
    return text


def _table(
    title: str, figures: Sequence[Figure], models: list[str], remarks: list[str], intervals: bool = True
) -> Table:
    labels = list(dict.fromkeys(figure.label for figure in figures))
    cells = {(figure.model, figure.label): number(figure, intervals) for figure in figures}
    rows = [[model, *(cells.get((model, label), "") for label in labels)] for model in models]
    return Table(title, ["model", *labels], rows, remarks)
