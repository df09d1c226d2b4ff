"""A report in words and small tables, as the terminal and the page both show it."""

from collections.abc import Iterator

from streameval.detectors.drift.findings import Finding
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.evaluation.comparison import best_first
from streameval.evaluation.report import Report
from streameval.export import verdicts
from streameval.export.tables import Table, counted, grid, number
from streameval.metrics.tally import Need

_BEYOND_ACCURACY = ("item_coverage", "novelty", "diversity", "serendipity")
_MOST_ALARMS = 5
_COSTS = {
    "score_p50_seconds": "answer p50",
    "score_p99_seconds": "answer p99",
    "learn_p50_seconds": "learn p50",
    "model_memory_bytes": "memory",
}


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


def quality(report: Report, window: str = WHOLE_STREAM) -> Iterator[Table]:
    """The headline metrics with their intervals and verdicts, then a few others, or all that were named."""
    settings, figures = report.settings, [f for f in report.select(window) if not f.metric.timing]
    suffix = {WHOLE_STREAM: "", COMMON_SPAN: ", over the common span"}.get(window, f", last {window}")
    ranking = "Lists, by session" if settings.by_session() else "Next item"
    for title, of_ratings in (("Predicted ratings", True), (ranking, False)):
        headlines = [
            f for f in figures if f.metric.headline and (Need.RATINGS in f.metric.tally.needs) == of_ratings
        ]
        if any(f.model in report.runs for f in headlines):  # A reference alone is compared with nothing.
            label, cells = (
                headlines[0].label,
                {(f.model, f.label): number(f, interval=True) for f in headlines},
            )
            models = [f.model for f in best_first([f for f in headlines if f.label == label])]
            remarks = verdicts.on_metric(report, label) if window == report.compared_over else []
            yield grid(title + suffix, "model", cells, models, remarks=remarks)
            if window == WHOLE_STREAM:
                yield from _by_slice(report, label)
    others = [figure for figure in figures if not figure.metric.headline]
    if settings.metrics is None:
        others = [f for f in others if f.metric.name.removeprefix("sampled_") in _BEYOND_ACCURACY]
        others = [f for f in others if f.k == settings.ks()[0]]
    if others:
        models = [model for model in report.runs if any(figure.model == model for figure in others)]
        yield grid("Other metrics" + suffix, "model", {(f.model, f.label): number(f) for f in others}, models)


def _by_slice(report: Report, label: str) -> Iterator[Table]:
    """The slices of the fields that the user named. The built-in ones are in the page and the JSON."""
    figures = [f for f in report.figures if (f.window, f.label) == (WHOLE_STREAM, label) and "=" in f.slice]
    if cells := {(f.slice, f.model): number(f, interval=True) for f in figures}:
        yield grid(f"{label} by slice", "slice", cells, sorted({f.slice for f in figures}))


def cost(report: Report) -> Iterator[Table]:
    """None while the models have had nothing to do, as in a log of a study."""
    if report.interactions:
        cells = {(model, "runs as"): run["runs_as"] for model, run in report.runs.items()}
        for label, heading in _COSTS.items():
            cells |= {(f.model, heading): number(f) for f in report.select() if f.label == label}
        yield grid("Cost", "model", cells, report.runs)


def warnings(report: Report) -> list[str]:
    lines = [
        f"{model} failed at {run['failures']:,} events, first with: {run['first_error']}"
        for model, run in report.runs.items()
        if run["failures"]
    ]
    lines += report.completeness.get("warnings", [])
    lines += [f"Set aside: {reason}" for reason in report.set_aside.values()]
    lines += [
        f"{model} started cold at event {run['since']['event']:,} ({run['since']['time'][:19]} UTC)"
        for model, run in report.runs.items()
        if "since" in run
    ]
    if report.common_from is not None:
        lines.append(
            f"Models are compared over their common span, from event {report.common_from.event:,} on"
        )
    if report.facts["unmatched_descriptions"]:
        lines.append(
            "No item that has tags or an availability has had a rating or click: do their ids match?"
        )
    if early := report.facts["learnt_early"]:
        lines.append(f"{early:,} events were learnt before their learning_delay was up: raise delayed_steps")
    blind = [f.model for f in report.select() if f.metric.name == "recommendable" and not f.value]
    lines += [
        f"{model} has learnt no item: the events have nothing of what it needs"
        for model in blind
        if model != "mean" and "since" not in report.runs[model] and report.runs[model]["runs_as"] != "http"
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
    join = report.served.join
    if short := join.get("cut_short_for_purchases"):
        lines.append(
            f"{short:,} lists closed before their horizon ({join['cut_short_for_clicks']:,} to clicks), "
            "so their figures are too low; raise pending_lists"
        )
    if report.served.overflowed:
        lines.append("Names past the limit are counted as (other), and are in no verdict; raise label_values")
    return lines


def alarms(report: Report) -> list[str]:
    """What the detectors have found."""
    incidents: dict[str, list[Finding]] = {}
    for drift in report.drifts:
        incidents.setdefault(drift["follows"] or drift["id"], []).append(drift)
    lines = [_incident(*drifts) for drifts in list(incidents.values())[-_MOST_ALARMS:]]
    if len(incidents) > _MOST_ALARMS:
        lines.insert(0, f"The last {_MOST_ALARMS} of {len(incidents)} drifts; the JSON report has all.")
    if any((counts := report.suspects.get("counts", {})).values()):
        lines.append(
            f"Suspected of shilling: {counted(counts['users'], 'users')}, "
            f"aiming at {counted(counts['items'], 'items')}."
        )
        lines += [
            f"  Item {item['id']}: {item['summary']}" for item in report.suspects["items"][-_MOST_ALARMS:]
        ]
    return lines


def _incident(first: Finding, *further: Finding) -> str:
    places: dict[str | None, dict[str, None]] = {}
    for drift in further:
        places.setdefault(drift["placement"], {})[drift["metric"]] = None
    named = [", ".join(metrics) + (f" on {place}" if place else "") for place, metrics in places.items()]
    return f"Drift: {first['summary']}" + (f" With it: {'; '.join(named)}." if named else "")
