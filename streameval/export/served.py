"""Served lists and experiments, in the small tables that the terminal and the page show."""

from collections.abc import Iterator, Sequence

from streameval.engine.windows import WHOLE_STREAM
from streameval.evaluation.figures import NO_SLICE, Figure
from streameval.evaluation.report import Report
from streameval.evaluation.served import SHADOW_BIAS, Served
from streameval.experiments.verdicts import Result
from streameval.export.tables import Table, grid, number

_SHOWN = {
    "Served lists": "served_lists item_click_rate list_click_rate ndcg mrr",
    "Served lists: takings": "follow_rate conversion_rate revenue_per_list",
    "Served lists: service": "latency_p50_seconds latency_p99_seconds latency_over_target unavailable_rate",
    "Served lists: logged predictions": "mae rmse click_log_loss click_brier click_calibration",
}
_NEWS = ("conversion_rate", "latency_p50_seconds", "unavailable_rate", "mae", "click_log_loss")
"""Beyond the first table, one is shown only if one of these is above zero in it."""


def served_tables(report: Report, window: str = WHOLE_STREAM, brief: bool = False) -> list[Table]:
    """`brief` leaves out the placements, and the re-rankings of all but the last serving model."""
    served = report.served
    tables = list(_lists(report, window, brief))
    if window == WHOLE_STREAM:
        reranked = list(served.shadows)[-1:] if brief else served.shadows
        tables += [_shadow(served, model, report.settings.ks()[0]) for model in reranked]
        tables += [_policies(model, policies) for model, policies in served.off_policy.items()]
        tables += [_ab_test(name, result) for name, result in served.experiments.items()]
        tables += [_interleaving(served.interleaving)] if served.interleaving else []
        tables += [_study(name, measures) for name, measures in served.studies.items()]
    return tables


def _grid(title: str, figures: Sequence[Figure], remarks: list[str]) -> Table:
    cells = {}
    for figure in figures:
        placement = "" if figure.slice == NO_SLICE else f", {figure.slice.partition('=')[2]}"
        cells[figure.model + placement, figure.label] = number(figure, interval=figure.metric.headline)
    return grid(title, "model", cells, remarks=remarks)


def _lists(report: Report, window: str, brief: bool) -> Iterator[Table]:
    served, named = report.served, report.settings.metrics is not None
    figures = [f for f in served.figures if f.window == window]
    # A model with one placement would have the same row twice.
    alone = {model for model, _ in served.places if sum(each == model for each, _ in served.places) < 3}
    figures = [f for f in figures if f.slice == NO_SLICE or not (brief or f.model in alone)]
    suffix = "" if window == WHOLE_STREAM else f", last {window}"
    for at, (title, names) in enumerate({"Served lists": ""}.items() if named else _SHOWN.items()):
        shown = [f for name in names.split() for f in figures if f.metric.name == name] if names else figures
        shown = [f for f in shown if named or f.k in (None, report.settings.ks()[0])]
        if shown and (not at or any(f.value for f in shown if f.metric.name in _NEWS)):
            yield _grid(title + suffix, shown, [] if at or suffix else [_joined(served.join)])


def _joined(join: dict[str, int]) -> str:
    fates = [
        f"{join[fate]:,} {fate}"
        for fate in ("credited", "repeated", "late", "orphan", "waiting")
        if join[fate]
    ]
    still_open = f" {join['open_to_clicks']:,} lists are still open." if join["open_to_clicks"] else ""
    return f"Clicks, ratings and purchases: {', '.join(fates) or 'none'}.{still_open}"


def _shadow(served: Served, model: str, k: int) -> Table:
    figures = [
        f for f in served.shadows[model] if (f.window, f.slice, f.k) == (served.compared_over, NO_SLICE, k)
    ]
    real = [each for each in served.against_served(model) if each.real and each.metric == figures[0].label]
    said = (
        [f"By {real[0].metric}: " + "; ".join(f"{each.better} beats {each.worse}" for each in real) + "."]
        if real
        else []
    )
    last = model == list(served.shadows)[-1]
    return _grid(f"Re-ranking {model}", figures, said + [SHADOW_BIAS] * last)


def _cell(result: Result, key: str, style: str) -> str:
    value = result.get(key)
    if isinstance(value, list):
        return f"{value[0]:{style}} to {value[1]:{style}}"
    return "" if value is None else f"{value:{style}}"


def _results(title: str, corner: str, results: dict[str, Result], styles: dict[str, str]) -> Table:
    """A row and a verdict for each result. `styles` are the formats of the figures to show."""
    cells = {
        (name, key): _cell(r, key, style) for name, r in results.items() for key, style in styles.items()
    }
    remarks = [f"{name}: {result['verdict']}." for name, result in results.items() if "verdict" in result]
    return grid(title, corner, cells, columns=styles, remarks=remarks)


def _policies(model: str, policies: dict[str, Result]) -> Table:
    styles = {"logged": ".4f", "ips": ".4f", "snips": ".4f", "effective_sample": ",.0f"}
    hidden = {"ips": None, "snips": None}
    shown = {name: each | hidden if each["outcome"] == "refused" else each for name, each in policies.items()}
    return _results(f"Policies in place of {model}", "policy", shown, styles)


def _ab_test(name: str, test: Result) -> Table:
    styles = {"users": ",", "value": ".4f", "lift": "+.1%", "interval": "+.1%"}
    arms = {arm: result | result["metrics"][test["metric"]] for arm, result in test["arms"].items()}
    remarks = [
        f"{arm} against {test['control']}: {r['verdict']}." for arm, r in arms.items() if "verdict" in r
    ]
    rows = _results("", "", arms, styles).rows
    return Table(f"A/B test {name}", ["arm", "users", test["metric"], "lift", "interval"], rows, remarks)


def _interleaving(duels: list[Result]) -> Table:
    styles = {"wins": ",", "losses": ",", "win_rate": ".1%", "interval": ".1%"}
    named = {f"{duel['team']} against {duel['against']}": duel for duel in duels}
    return _results("Interleaving", "teams", named, styles)


def _study(name: str, measures: dict[str, Result]) -> Table:
    styles = {"design": "", "users": ",", "difference": "+.3g", "interval": "+.3g"}
    named = {
        f"{measure}, {arm} against {study['control']}": result | {"design": study["design"]}
        for measure, study in measures.items()
        for arm, result in study["arms"].items()
    }
    return _results(f"Study {name}", "measured", named, styles)
