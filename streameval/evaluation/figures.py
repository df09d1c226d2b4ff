"""From the lanes' sums to figures, with intervals by the jackknife over groups of users."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.steps import GROUPS
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.metrics.declaration import Metric, Sums
from streameval.metrics.intervals import half_width, leave_one_out
from streameval.metrics.tally import Scope, Tally

NO_SLICE = "all"


class Figure(NamedTuple):
    metric: Metric
    model: str
    window: str
    slice: str
    k: int | None
    value: float
    interval: tuple[float, float] | None
    replicates: Array | None = None
    """The value with each group of users left out in turn, or NaN for an empty group."""

    @property
    def label(self) -> str:
        return self.metric.label(self.k)

    def enter(self, section: dict[str, Any], among: str | None = "models") -> None:
        """Write it into a window's section of the JSON report. `among` is where an unsliced value goes."""
        if self.slice != NO_SLICE:
            table_at(section, "slices", self.slice, self.model)[self.label] = self.value
        elif among:
            table_at(section, among, self.model)[self.label] = self.value
        if self.interval:
            place = ("intervals",) if self.slice == NO_SLICE else ("slice_intervals", self.slice)
            table_at(section, *place, self.model)[self.label] = list(self.interval)


def table_at(section: dict[str, Any], *place: str) -> dict[str, Any]:
    for key in place:
        section = section.setdefault(key, {})
    return section


Tables = Mapping[tuple[str, str], Array]
"""One tally's sums, by model and window."""


def figures_of(
    metrics: Sequence[Metric], tables: Tables, scope: Scope, facts: Mapping[str, Any]
) -> list[Figure]:
    """The defined figures of `metrics`, which share a tally."""
    tally = metrics[0].tally
    tables = {key: tally.finish(table, scope) for key, table in tables.items() if len(table)}
    if not tables:
        return []
    with np.errstate(all="ignore"):
        if tally.grouped:
            slices = [NO_SLICE, *facts["slices"]] if tally.sliced else [NO_SLICE]
            return list(_grouped(metrics, tables, scope, facts, slices))
        return [
            Figure(metric, model, window, NO_SLICE, k, value, None)
            for metric in metrics
            for (model, window), table in tables.items()
            for k, sums in _at_each_k(metric, table, scope, facts)
            if np.isfinite(value := float(metric.formula(sums)))
        ]


def curves_of(
    metrics: Sequence[Metric], sums: Mapping[str, Tables], scope: Scope, wanted: str = WHOLE_STREAM
) -> dict[str, Any]:
    curves: dict[str, Any] = {}
    for metric in (metric for metric in metrics if metric.curve):
        for (model, window), table in sums.get(metric.tally.__name__, {}).items():
            if window == wanted and table.any():
                with np.errstate(all="ignore"):
                    axes = metric.formula(_at_each_k(metric, table, scope, {})[0][1])
                if all(np.isfinite(axis).all() for axis in axes.values()):
                    curves.setdefault(model, {})[metric.name] = {
                        name: axis.tolist() for name, axis in axes.items()
                    }
    return curves


def _at_each_k(
    metric: Metric, table: Array, scope: Scope, facts: Mapping[str, Any]
) -> list[tuple[int | None, Sums]]:
    tally: type[Tally] = metric.tally
    width = len(tally.columns)
    return [
        (
            k if metric.per_k else None,
            Sums(table[..., n * width : (n + 1) * width], tally.columns, scope, k, facts),
        )
        for n, k in enumerate(scope.ks if metric.per_k else scope.ks[:1])
    ]


def _grouped(
    metrics: Sequence[Metric], tables: Tables, scope: Scope, facts: Mapping[str, Any], slices: Sequence[str]
) -> Iterator[Figure]:
    """One call of each formula covers every model, window, slice and replicate."""
    keys = list(tables)
    stack = np.zeros((len(keys), len(slices) * GROUPS, tables[keys[0]].shape[1]))
    for row, table in enumerate(tables.values()):
        stack[row, : len(table)] = table
    groups = stack.reshape(len(keys), len(slices), GROUPS, -1)
    filled, samples = np.asarray(groups.any(axis=-1)), leave_one_out(groups)
    for metric in metrics:
        shown = len(slices) if metric.headline else 1
        low, high = metric.bounds
        for k, sums in _at_each_k(metric, samples[:, :shown], scope, facts):
            results = metric.formula(sums)
            values, replicates = results[..., 0], np.where(filled[:, :shown], results[..., 1:], np.nan)
            margins = half_width(replicates) if metric.unit != "count" else np.full(values.shape, np.nan)
            ends = np.stack([values - margins, values + margins], axis=-1).clip(low, high).tolist()
            defined = np.isfinite(values) & filled[:, :shown].any(axis=-1)
            for row, cell in np.argwhere(defined).tolist():
                model, window = keys[row]
                interval = (
                    (ends[row][cell][0], ends[row][cell][1]) if np.isfinite(margins[row, cell]) else None
                )
                kept = replicates[row, cell] if window in (WHOLE_STREAM, COMMON_SPAN) else None
                yield Figure(metric, model, window, slices[cell], k, float(values[row, cell]), interval, kept)
