"""The first dashboard: is anything wrong, and which model leads."""

from streameval.export.dashboards.parts import (
    MODEL,
    SERVING,
    WINDOW,
    Board,
    Panel,
    by,
    figure,
    metric_panel,
    rate_by,
    title_of,
)
from streameval.metrics.declaration import Metric, all_metrics

# An alert that the service is down has no evaluation.
_FIRING = 'ALERTS{alertname=~"Streameval.+", alertstate="firing", evaluation=~"$evaluation|"%s}'


def overview() -> Board:
    headlines = [metric for metric in all_metrics().values() if metric.headline]
    samples = Panel(
        "Samples in the window",
        "How many predictions, requests or served lists the figures rest on.",
        "count",
        {"{{model}} {{of}}": by("model, of", "window_samples", MODEL, WINDOW)},
    )
    rows = {
        "Is anything wrong?": _health(),
        "Which model leads?": [_leader(metric, 24 // len(headlines)) for metric in headlines],
        "Over time": [*map(metric_panel, headlines), samples],
    }
    return Board("overview", "Overview", "Is anything wrong, and which model leads?", rows)


def _health() -> list[Panel]:
    accepted = rate_by("", "events_total", 'status="accepted"')
    delay = f"time() - {by('', 'export_report_timestamp_seconds')}"
    age = f"time() - {by('', 'window_end_timestamp_seconds', WINDOW)}"
    drifts = f"sum({by('model, placement, metric', 'drift_active')})"
    listed = f"max by (severity, alertname, model, metric) ({_FIRING % ''})"
    return [
        _alerts("Pages", "critical", "red"),
        _alerts("Warnings", "warning", "orange"),
        Panel(
            "Active drifts", "Of models and of the input.", "count", {"": drifts}, "number", 4, 1, "orange"
        ),
        Panel("Events", "Accepted events.", "events per second", {"": accepted}, "number", 4),
        Panel(
            "Window age",
            "Since its newest event. A replay's is old.",
            "seconds",
            {"": age},
            "number",
            4,
            600,
            "orange",
        ),
        Panel("Delay", "How far the figures are behind ingest.", "seconds", {"": delay}, "number", 4, 120),
        Panel("Firing alerts", "deploy/runbook.md says what to do.", "count", {"": listed}, "table", 24),
    ]


def _alerts(title: str, severity: str, colour: str) -> Panel:
    # A plain zero would look healthy where no rule is evaluated.
    quiet = '0 * count(streameval:judged{evaluation="$evaluation"})'
    firing = _FIRING % f', severity="{severity}"'
    text = f"Firing alerts of severity {severity}. Without data, Prometheus has not loaded the rules."
    return Panel(title, text, "count", {"": f"count({firing}) or {quiet}"}, "number", 4, 1, colour)


def _leader(metric: Metric, width: int) -> Panel:
    # A serving model is judged on its own lists, so it cannot be ranked with the others.
    rivals = f"{figure(metric)} unless on (model) {SERVING}"
    best = f"{'topk' if metric.better == 'higher' else 'bottomk'}(1, {rivals})"
    text = f"{metric.summary} The lead may be within noise: the report has the intervals."
    return Panel(f"Best {title_of(metric)}", text, metric.unit, {"{{model}}": best}, "name", width)
