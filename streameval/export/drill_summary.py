"""The drills' main figures as tables."""

from collections.abc import Callable, Mapping

from streameval.drills.results import DrillFigure, drill_figures
from streameval.evaluation.report import Report
from streameval.export.tables import Table, grid

Cell = Mapping[tuple[str, str], DrillFigure]
"""One drill's figures of one model, by measure and metric."""


def drill_tables(report: Report) -> list[Table]:
    cells: dict[tuple[str, str], dict[tuple[str, str], DrillFigure]] = {}
    for figure in drill_figures(report.drills):
        cells.setdefault((figure.drill, figure.model), {})[figure.measure, figure.of] = figure
    tables = []
    for title, measure, describe, remark in _TABLES:
        for of in dict.fromkeys(of for cell in cells.values() for name, of in cell if name == measure):
            shown = {
                (drill, model or "found, precision, delay"): describe(cell, of)
                for (drill, model), cell in cells.items()
                if (measure, of) in cell
            }
            tables.append(grid(title.format(of), "drill", shown, remarks=[remark]))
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
    gain, after = cell["gain", of], cell.get(("retrain_after_events", of))
    if after and 2 * after.runs > gain.runs:
        return f"{_spread(gain, '.0%')}, {after.value:,.0f}"
    return _spread(gain, ".0%")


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
    (
        "Frozen, {}",
        "gain",
        _staleness,
        "What not learning costs (below 0, it helps), and the events after which it costs 5%.",
    ),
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
