"""Series of served lists and experiments, beyond the plain figures. `label_values` bounds their labels."""

from streameval.evaluation.served import Served
from streameval.experiments.verdicts import Result
from streameval.export.prometheus.families import Families, labels_of
from streameval.metrics.families.response_time import PER_DECADE

_LATENCY_BUCKETS = range(6 * PER_DECADE, 10 * PER_DECADE + 1, PER_DECADE // 4)  # From 1 ms to 10 s.
_EXPORTED_POSITIONS = 20


def add_lists(out: Families, served: Served) -> None:
    if join := served.join:
        for fate in ("credited", "repeated", "late", "orphan"):
            out.counter("list_actions", join[fate], fate=fate)
        out.counter("early_actions", join["early"])
        for stage in ("clicks", "purchases"):
            out.gauge("open_lists", join[f"open_to_{stage}"], to=stage)
            out.counter("lists_cut_short", join[f"cut_short_for_{stage}"], to=stage)
    for (model, where), times in served.latencies.items():
        out.histogram("serving_duration_seconds", times, _LATENCY_BUCKETS, model=model, slice=where)
    for (model, where), curve in served.positions.items():
        for position, rate in zip(curve["position"], curve["item_click_rate"], strict=True):
            if position <= _EXPORTED_POSITIONS:
                out.gauge("position_click_rate", rate, model=model, slice=where, position=str(position))
    for serving, figures in served.shadows.items():
        for figure in figures:
            text = f"Of a model's re-ranking of served lists. {figure.metric.summary}"
            out.gauge(
                f"shadow_{figure.metric.name}", figure.value, text, **labels_of(figure), served_by=serving
            )


def add_experiments(out: Families, served: Served) -> None:
    for experiment, test in served.experiments.items():
        out.gauge("experiment_sample_ratio_p", test["sample_ratio_p"], experiment=experiment)
        for arm, result in test["arms"].items():
            labels = {"experiment": experiment, "arm": arm}
            out.gauge("experiment_users", result["users"], **labels)
            if "outcome" in result:
                out.gauge("experiment_verdict", 1, **labels, outcome=result["outcome"])
            for metric, figures in result["metrics"].items():
                out.gauge("experiment_value", figures.get("value"), **labels, metric=metric)
                _with_ends(out, "experiment_lift", figures, "lift", **labels, metric=metric)
    for duel in served.interleaving:
        _with_ends(out, "interleaving_win_rate", duel, "win_rate", team=duel["team"], against=duel["against"])
    for experiment, measures in served.studies.items():
        for measure, study in measures.items():
            for arm, result in study["arms"].items():
                labels = {"experiment": experiment, "measured": measure, "arm": arm}
                _with_ends(out, "study_difference", result, "difference", **labels)
    for model, policies in served.off_policy.items():
        for policy, result in policies.items():
            labels = {"model": model, "policy": policy}
            out.gauge("off_policy_effective_sample", result["effective_sample"], **labels)
            for estimator in ("ips", "snips") if result["outcome"] != "refused" else ():
                out.gauge("off_policy_click_rate", result[estimator], **labels, estimator=estimator)


def _with_ends(out: Families, name: str, result: Result, key: str, **labels: str) -> None:
    values = (result.get(key), *result.get("interval", (None, None)))
    for end, value in zip(("estimate", "lower", "upper"), values, strict=True):
        out.gauge(name, value, **labels, end=end)
