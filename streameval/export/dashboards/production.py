"""The dashboard of served lists and experiments."""

from streameval.export.dashboards.parts import MODEL, SERVING, WINDOW, Board, Panel, by, metric_panel, rate_by
from streameval.export.prometheus.help import HELP
from streameval.production.served import served_metrics

_SLICE = 'slice="$slice"'


def production() -> Board:
    drawn = [metric for metric in served_metrics() if not metric.curve]
    of_serving = [metric for metric in drawn if metric.tally.__name__ in ("Servings", "Latencies")]
    rows = {
        "Quality of the served lists": [metric_panel(m, SERVING) for m in drawn if m not in of_serving],
        "Serving": [metric_panel(metric) for metric in of_serving],
        "Experiments": _experiments(),
        "Before a launch": _candidates(),
        "Joining clicks to lists": _join(),
    }
    return Board("production", "Production and experiments", "The lists that users really saw.", rows)


def _panel(name: str, unit: str, labels: str, *matchers: str, bars: bool = False) -> Panel:
    legend = " ".join(f"{{{{{label}}}}}" for label in labels.split(", "))
    return Panel(name, HELP[name], unit, {legend: by(labels, name, *matchers)}, "bars" if bars else "lines")


def _experiments() -> list[Panel]:
    verdicts = {"": by("experiment, arm, outcome", "experiment_verdict")}
    return [
        Panel("Verdicts", "Each arm's present outcome against the control.", "count", verdicts, "table", 24),
        _panel("experiment_lift", "share", "experiment, arm, metric, end"),
        _panel("experiment_value", "count", "experiment, metric, arm", bars=True),
        _panel("experiment_users", "count", "experiment, arm"),
        _panel("experiment_sample_ratio_p", "ratio", "experiment"),
        _panel("interleaving_win_rate", "share", "team, against, end"),
        _panel("study_difference", "count", "experiment, measured, arm, end"),
    ]


def _candidates() -> list[Panel]:
    shadows = by("model, served_by", "shadow_ndcg", MODEL, WINDOW, 'k="$k"', _SLICE)
    return [
        Panel(
            "shadow_ndcg@$k",
            "The NDCG of each model's re-ranking of the served lists.",
            "ratio",
            {"{{model}} on {{served_by}}": shadows},
        ),
        _panel("off_policy_click_rate", "ratio", "model, policy, estimator", MODEL),
        _panel("off_policy_effective_sample", "count", "model, policy", MODEL),
    ]


def _join() -> list[Panel]:
    actions = {"{{fate}}": rate_by("fate", "list_actions_total")}
    return [
        Panel("list_actions", HELP["list_actions"], "events per second", actions),
        _panel("open_lists", "count", "to"),
        _panel("position_click_rate", "ratio", "model, position", MODEL, _SLICE, bars=True),
    ]
