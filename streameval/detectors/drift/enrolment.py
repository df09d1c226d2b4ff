"""Derives the watched series of served lists from their metrics' declarations."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.detectors.drift import series
from streameval.detectors.drift.positions import Bands, banded
from streameval.detectors.drift.settings import DriftSettings
from streameval.metrics.declaration import Metric, Sums
from streameval.metrics.tally import Need, Scope, Tally

# A block must hold enough of the rare thing that a metric rests on. These are its columns.
_SUCCESSES = {
    "conversion_rate": "converted",
    "revenue_per_list": "converted",
    "revenue_risk": "converted",
    "ListClicks": "lists_clicked",
    "Bands": "clicked",
    "Takings": "followed",
    "Forecasts": "clicked",
}
_CAUSES = {"Forecasts": "clicked", "Takings": "revenue"}
# A figure of a whole distribution depends on how many lists it is taken of, so each block gives the same
# number. A quantile has at least 20 beyond it.
_SAMPLES = {"Exposure": 500, "Latencies": 4000, "latency_p999_seconds": 20_000}
_REPEATS = ("nmae", "nrmse")
_BEST_AT_ONE = ("click_calibration",)
_BETTER_LOW = ("average_popularity",)  # Popular items may be the right ones, but a rush on them is news.


class Bundle(NamedTuple):
    """Series that share their blocks."""

    tally: type[Tally]
    successes: str | None
    sample: int
    """How many of a block's rows its figures are taken of, or 0 if they come from the sums of all."""
    places: int
    """How many keys of a sampled row count."""
    scope: Scope
    metrics: list[tuple[Metric, int]]
    """Each with its k."""
    declared: list[series.Declared]
    """One for each of `metrics`."""

    @property
    def detailed(self) -> bool:
        """Its series each rest on a small part of a block, so it has longer blocks."""
        return self.sample > 0 or self.tally is Bands

    def values(self, sums: Array) -> Array:
        """Each series' metric, for each row of the tally's sums, or of a sample's counts by key."""
        if not self.sample:
            values = np.array([each.formula(_read(each, sums, self.scope, k)) for each, k in self.metrics])
            if risks := [at for at, declared in enumerate(self.declared) if declared[1] == series.RISK]:
                values[risks] /= (self.cause(sums) / sums[:, 0]) ** 2
            return values
        # The catalogue is taken for as many items as the sample could show, so its growth is no drift.
        facts = {"present": np.ones(self.sample * self.places, np.bool_)}
        samples = [Sums(each[:, None], self.tally.columns, self.scope, self.places, facts) for each in sums]
        return np.array([[metric.formula(each) for each in samples] for metric, _ in self.metrics])

    def cause(self, sums: Array) -> Array:
        """For each row, the total whose change would explain that of some of the metrics."""
        column = _CAUSES.get(self.tally.__name__)
        return sums[:, self.tally.columns.index(column)] if column else np.zeros(len(sums))


def bundles(settings: DriftSettings, scope: Scope, metrics: Iterable[Metric]) -> dict[str, Bundle]:
    """Every metric is enrolled, at every k, that is no total and that says which way is better."""
    found: dict[str, Bundle] = {}
    for metric in (each for whole in metrics for each in (banded(whole) if whole.curve else [whole])):
        if metric.name in _REPEATS or _is_total(metric, scope):
            continue
        tally = metric.tally.__name__
        successes = _SUCCESSES.get(metric.name, _SUCCESSES.get(tally))
        sample = 0 if metric.tally.grouped else _SAMPLES.get(metric.name) or _SAMPLES[tally]
        for k in scope.ks if metric.per_k else scope.ks[:1]:
            places = k if sample and metric.per_k else 1
            for kind, bad, least in _harms(settings, metric, successes is not None):
                shape = (successes, sample, places)
                name = ".".join(map(str, (tally, *shape)))
                bundle = found.setdefault(name, Bundle(metric.tally, *shape, scope, [], []))
                bundle.metrics.append((metric, k))
                bundle.declared.append((None, kind, metric.label(k), 1, bad, least))
    return found


def _read(metric: Metric, sums: Array, scope: Scope, k: int) -> Sums:
    columns = metric.tally.columns
    return Sums(sums[..., scope.ks.index(k) * len(columns) :], columns, scope, k, {})


def _is_total(metric: Metric, scope: Scope) -> bool:
    """Whether twice the traffic changes it."""
    if not metric.tally.grouped:
        return False
    sums = np.outer([1, 2], 1 / np.arange(1, len(metric.tally.columns) + 1))
    return not np.isclose(*metric.formula(_read(metric, sums, scope, scope.ks[0])))


def _harms(settings: DriftSettings, metric: Metric, of_actions: bool) -> Iterator[tuple[str, int, float]]:
    """The kind, bad direction and least change of each of a metric's series."""
    bad = -1 if metric.better == "higher" else 1
    if metric.name in _BEST_AT_ONE:
        yield from ((series.CALIBRATION, way, settings.least_click_rate_fall) for way in (1, -1))
    elif metric.name in _BETTER_LOW:
        yield series.DESCRIPTION, 1, settings.least_popularity_rise
    elif metric.better is None:
        return
    elif metric.unit == "seconds":
        yield series.MEAN if metric.tally.grouped else series.QUANTILE, bad, settings.least_latency_rise
    elif not metric.tally.grouped:
        kind = series.ENTROPY if metric.unit == "bits" else series.SPREAD
        yield kind, bad, settings.least_coverage_fall
    elif metric.unit == "worth squared":
        yield series.RISK, bad, settings.least_risk_rise
    elif bad < 0:
        least = settings.least_click_rate_fall if of_actions else settings.least_list_metric_fall
        yield series.DESCRIPTION if Need.ITEM_HISTORY in metric.tally.needs else series.MEAN, bad, least
    elif of_actions:
        yield series.FORECAST, bad, settings.least_error_rise
    elif metric.unit == "ratio":
        yield series.FAULT, bad, settings.least_fault_rise
    else:
        yield series.MEAN, bad, settings.least_error_rise
