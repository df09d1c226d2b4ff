"""The drills' main figures as tables, and the detectors' findings in words."""

from collections.abc import Callable, Mapping

from streameval.detectors.drift.findings import Finding
from streameval.drills.results import DrillFigure, drill_figures
from streameval.evaluation.report import Report
from streameval.export.summary import Table, counted

_SHOWN = 5
Cell = Mapping[tuple[str, str], DrillFigure]
"""One drill's figures of one model, by measure and metric."""


def findings(report: Report) -> list[str]:
    incidents: dict[str, list[Finding]] = {}
    for drift in report.drifts:
        incidents.setdefault(drift["follows"] or drift["id"], []).append(drift)
    lines = [_incident(*drifts) for drifts in list(incidents.values())[-_SHOWN:]]
    if len(incidents) > _SHOWN:
        lines.insert(0, f"The last {_SHOWN} of {len(incidents)} drifts; the JSON report has all.")
    if any((counts := report.suspects.get("counts", {})).values()):
        lines.append(
            f"Suspected of shilling: {counted(counts['users'], 'users')}, "
            f"aiming at {counted(counts['items'], 'items')}."
        )
        lines += [f"  Item {item['id']}: {item['summary']}" for item in report.suspects["items"][-_SHOWN:]]
    return lines


def _incident(first: Finding, *further: Finding) -> str:
    places: dict[str | None, dict[str, None]] = {}
    for drift in further:
        places.setdefault(drift["placement"], {})[drift["metric"]] = None
    named = [", ".join(metrics) + (f" on {place}" if place else "") for place, metrics in places.items()]
    return f"Drift: {first['summary']}" + (f" With it: {'; '.join(named)}." if named else "")


def drill_tables(report: Report) -> list[Table]:
    cells: dict[tuple[str, str], dict[tuple[str, str], DrillFigure]] = {}
    for figure in drill_figures(report.drills):
        cells.setdefault((figure.drill, figure.model), {})[figure.measure, figure.of] = figure
    tables = []
    for title, measure, describe, remark in _TABLES:
        for of in dict.fromkeys(of for cell in cells.values() for name, of in cell if name == measure):
            shown = {key: describe(cell, of) for key, cell in cells.items() if (measure, of) in cell}
            drills, models = (list(dict.fromkeys(key[part] for key in shown)) for part in range(2))
            rows = [[drill, *(shown.get((drill, model), "") for model in models)] for drill in drills]
            header = ["drill", *(model or "found, precision, delay" for model in models)]
            tables.append(Table(title.format(of), header, rows, [remark]))
    skipped = dict.fromkeys(
        f"{run['drill']} did not run: {run['skipped']}" for run in report.drills if "skipped" in run
    )
    return tables + ([Table("Drills", ["drill"], [], list(skipped))] if skipped else [])


def _spread(figure: DrillFigure, form: str) -> str:
    margin = f" ±{figure.interval[1] - figure.value:{form.lstrip('+')}}" if figure.interval else ""
    return f"{figure.value:{form.replace('.', 'z.')}}{margin}"


def _drift(cell: Cell, of: str) -> str:
    back = (
        f"{cell['recovery_events', of].value:,.0f}" if cell["recovered", of].value > 0.5 else "not recovered"
    )
    return f"{_spread(cell['depth', of], '.0%')}, {back}"


def _staleness(cell: Cell, of: str) -> str:
    after = cell.get(("retrain_after_events", of))
    return _spread(cell["gain", of], ".0%") + (
        f", {after.value:,.0f}" if after and 2 * after.runs > cell["gain", of].runs else ""
    )


def _detector(cell: Cell, of: str) -> str:
    forms = {"detector_precision": ".0%", "detector_delay_events": ",.0f"}
    others = [f"{cell[name, of].value:{form}}" for name, form in forms.items() if (name, of) in cell]
    return ", ".join([_spread(cell["detector_recall", of], ".0%"), *others])


def _only(measure: str, form: str) -> Callable[[Cell, str], str]:
    return lambda cell, of: _spread(cell[measure, of], form)


_TABLES: list[tuple[str, str, Callable[[Cell, str], str], str]] = [
    (
        "Drift, {}",
        "depth",
        _drift,
        "The worst drop against an undrifted twin, and the events until it recovered.",
    ),
    ("Frozen, {}", "gain", _staleness, "What not learning costs, and the events after which it costs 5%."),
    (
        "Attack, rating",
        "prediction_shift",
        _only("prediction_shift", "+.2f"),
        "The shift in the target's predicted rating.",
    ),
    (
        "Attack, {}",
        "hit_ratio_shift",
        _only("hit_ratio_shift", "+.0%"),
        "The change in the share of users who are shown the target.",
    ),
    ("Detector", "detector_recall", _detector, "Of the fake profiles; the delay is in events."),
    (
        "Privacy",
        "membership_auc",
        _only("membership_auc", ".2f"),
        "The AUC of guessing a user's items from scores; 0.5 gives nothing away.",
    ),
]
