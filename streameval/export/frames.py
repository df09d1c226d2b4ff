"""A report's tables as Polars frames, a figure to a row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from streameval.drills.results import drill_figures
from streameval.evaluation.report import Report
from streameval.export.over_time import over_time

_NUMBERS = ("value", "low", "high", "difference", "p_value", "before", "after", "change")
_TYPES: dict[str, Any] = {
    **dict.fromkeys(_NUMBERS, pl.Float64),
    **dict.fromkeys(("events", "runs", "began_at_event", "detected_at_event", "point"), pl.Int64),
    **dict.fromkeys(("real", "met", "active"), pl.Boolean),
    "time": pl.Datetime("us", "UTC"),
}
_NO_INTERVAL = (None, None)


def frames(report: Report) -> dict[str, pl.DataFrame]:
    suspects = [each | {"of": of} for of in ("user", "item") for each in report.suspects[f"{of}s"]]
    return {
        "models": pl.DataFrame(
            [{"model": model} | figures for model, figures in report.to_dict()["models"].items()],
            infer_schema_length=None,
        ),
        "figures": _frame(
            "model metric window slice value low high",
            (
                (f.model, f.label, f.window, f.slice, f.value, *(f.interval or _NO_INTERVAL))
                for f in report.all_figures()
            ),
        ),
        "comparisons": _frame(
            "metric better worse difference low high p_value real",
            ((*c[:4], *(c.interval or _NO_INTERVAL), c.p_value, c.real) for c in report.comparisons),
        ),
        "over_time": _frame(
            "model metric events time value",
            (
                (model, label, point.events, point.time if "first_event" in report.data else None, value)
                for label, by_model in over_time(report).items()
                for model, values in by_model.items()
                for point, value in zip(report.course.ends()[1:], values.tolist(), strict=True)
                if np.isfinite(value)
            ),
        ),
        "curves": _frame(
            "model curve point axis value",
            (
                (model, curve, point, axis, value)
                for model, curves in report.curves().items()
                for curve, axes in curves.items()
                for axis, values in axes.items()
                for point, value in enumerate(values)
            ),
        ),
        "drills": _frame(
            "drill model measure of value low high runs",
            ((*f[:5], *(f.interval or _NO_INTERVAL), f.runs) for f in drill_figures(report.drills)),
        ),
        "drifts": _picked(
            "model placement metric began_at_event detected_at_event before after change active summary",
            report.drifts,
        ),
        "suspects": _picked("of id detected_at_event summary", suspects),
        "thresholds": _picked("model metric value met summary", report.thresholds),
    }


def _frame(columns: str, rows: Iterable[Sequence[Any]]) -> pl.DataFrame:
    schema = {name: _TYPES.get(name, pl.String) for name in columns.split()}
    return pl.DataFrame(list(rows), schema=schema, orient="row")


def _picked(columns: str, records: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return _frame(columns, ([record.get(name) for name in columns.split()] for record in records))
