"""Derives the watched series of served lists from their metrics' declarations."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.detectors.drift.series import CALIBRATION, DESCRIPTION, FAULT, FORECAST, MEAN, Declared
from streameval.detectors.drift.settings import DriftSettings
from streameval.metrics.declaration import Metric, Sums
from streameval.metrics.tally import Need, Scope, Tally

# A block must hold enough of the rare thing that a metric rests on. These are its columns.
_SUCCESSES = {
    "conversion_rate": "converted",
    "revenue_per_list": "converted",
    "ListClicks": "lists_clicked",
    "Takings": "followed",
    "Forecasts": "clicked",
}
# The risk grows with the revenue, which is good news. The others are `mae` and `rmse` on another scale.
_LEFT_OUT = ("revenue_risk", "nmae", "nrmse")
_BEST_AT_ONE = ("click_calibration",)


class Bundle(NamedTuple):
    """Series that share their blocks."""

    tally: type[Tally]
    successes: str | None
    metrics: list[Metric]
    declared: list[Declared]
    """One for each of `metrics`."""
    scope: Scope

    def values(self, sums: Array) -> Array:
        """Each series' metric, for each row of the tally's sums."""
        return np.array([metric.formula(_read(metric, sums, self.scope)) for metric in self.metrics])


def bundles(settings: DriftSettings, scope: Scope, metrics: Iterable[Metric]) -> dict[str, Bundle]:
    """Every metric is enrolled that is a mean or a ratio, and that says which way is better."""
    found: dict[str, Bundle] = {}
    for metric in metrics:
        if metric.name in _LEFT_OUT or not _is_mean(metric, scope):
            continue
        tally = metric.tally.__name__
        successes = _SUCCESSES.get(metric.name, _SUCCESSES.get(tally))
        for kind, bad, least in _harms(settings, metric, successes is not None):
            bundle = found.setdefault(f"{tally}.{successes}", Bundle(metric.tally, successes, [], [], scope))
            bundle.metrics.append(metric)
            bundle.declared.append((None, kind, metric.label(scope.ks[0]), 1, bad, least))
    return found


def _read(metric: Metric, sums: Array, scope: Scope) -> Sums:
    return Sums(sums, metric.tally.columns, scope, scope.ks[0], {})


def _is_mean(metric: Metric, scope: Scope) -> bool:
    """Whether twice the traffic leaves it as it is."""
    if metric.curve or not metric.tally.grouped:
        return False
    sums = np.outer([1, 2], 1 / np.arange(1, len(metric.tally.columns) + 1))
    return bool(np.isclose(*metric.formula(_read(metric, sums, scope))))


def _harms(settings: DriftSettings, metric: Metric, of_actions: bool) -> Iterator[tuple[str, int, float]]:
    """The kind, bad direction and least change of each of a metric's series."""
    if metric.name in _BEST_AT_ONE:
        yield from ((CALIBRATION, bad, settings.least_click_rate_fall) for bad in (1, -1))
    elif metric.better == "higher":
        least = settings.least_click_rate_fall if of_actions else settings.least_list_metric_fall
        yield DESCRIPTION if Need.ITEM_HISTORY in metric.tally.needs else MEAN, -1, least
    elif metric.better == "lower":
        if of_actions:
            yield FORECAST, 1, settings.least_error_rise
        elif metric.unit == "ratio":
            yield FAULT, 1, settings.least_fault_rise
        else:
            yield (
                MEAN,
                1,
                settings.least_latency_rise if metric.unit == "seconds" else settings.least_error_rise,
            )
