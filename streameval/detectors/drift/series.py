"""The watched series, and where each stands in a row of sums.

A row holds every series' totals, then every series' count, then the requests and their candidates.
A series' level is its totals over its count: one number, or the shares of a distribution.
"""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.detectors.drift.evidence import ITEM_BUCKETS, RATING_BINS
from streameval.detectors.drift.settings import DriftSettings

MAE, HIT_RATE, NEW_USERS = "mae", "hit_rate", "new_users"
RATINGS, ITEMS = "rating_distribution", "item_popularity"
MEAN, FAULT, DESCRIPTION, FORECAST, CALIBRATION = "mean", "fault", "description", "forecast", "calibration"
QUANTILE, RISK, SPREAD, ENTROPY = "quantile", "risk", "spread", "entropy"
"""The kinds of the served lists' series."""
LOGARITHMIC = (QUANTILE, RISK)
"""These rest on a block's few largest values. Their levels are logarithms, which are nearer normal.

A risk is followed relative to the square of the mean, which takes out the prices and half of the noise.
"""

_ERROR_VARIANCE = np.pi / 2 - 1  # Of the size of a normal error, relative to its mean's square.
# About as bursty as MovieLens, until the stream shows otherwise.
_PRIOR_FOR_ERRORS, _PRIOR = 10.0, 3.0
_LEAST_SHARE = 0.01  # Where hardly anyone is new, or hardly any list slow, any relative rise is easily met.
_LEAST_SECONDS = 0.0015  # In a log of whole milliseconds, a quantile may step by one for next to nothing.

Declared = tuple[str | None, str, str, int, int, float]
"""A series' model, kind, metric, number of totals, bad direction and least change."""


class Series(NamedTuple):
    model: str | None
    kind: str
    metric: str
    totals: slice
    weight: int
    """The column of its count."""
    bad: int
    """1 if a rise is bad, -1 if a fall is, and 0 for a distribution."""
    least: float

    def level(self, sums: Array) -> Array:
        return sums[..., self.totals] / sums[..., self.weight, None]

    def harm(self, change: Array) -> float:
        """How far the level moved the bad way. For a distribution, the share of events that moved."""
        return float(change[0] * self.bad if self.bad else np.abs(change).sum() / 2)

    def least_harm(self, before: Array) -> float:
        if not self.bad:
            return self.least
        level, floor = float(before[0]), _LEAST_SHARE if self.kind in (NEW_USERS, FAULT) else 0.0
        if self.kind in LOGARITHMIC:
            return float(np.log1p(max(self.least, (self.kind == QUANTILE) * _LEAST_SECONDS / np.exp(level))))
        if self.kind == ENTROPY:  # Two to its power is a number of items.
            return float(-np.log2(1 - self.least))
        if self.kind == SPREAD and self.bad > 0:  # What falls is the evenness.
            level = 1 - level
        if self.kind == CALIBRATION:  # A move towards 1 is no harm.
            floor = self.least + self.bad * (1 - level)
        return max(floor, self.least * abs(level))


def event_series(settings: DriftSettings, raters: list[str], rankers: list[str], k: int) -> list[Declared]:
    return [
        *((model, MAE, MAE, 1, 1, settings.least_error_rise) for model in raters),
        *((model, HIT_RATE, f"{HIT_RATE}@{k}", 1, -1, settings.least_hit_rate_fall) for model in rankers),
        (None, NEW_USERS, NEW_USERS, 1, 1, settings.least_new_user_rise),
        (None, RATINGS, RATINGS, RATING_BINS, 0, settings.least_input_shift),
        (None, ITEMS, ITEMS, ITEM_BUCKETS, 0, settings.least_input_shift),
    ]


class Layout:
    dates_by_fit = False
    """Whether a change is dated by least squares, and not by the window in which it is most certain."""

    def __init__(self, declared: list[Declared]) -> None:
        """Errors come first."""
        widths = [width for _, _, _, width, _, _ in declared]
        self._starts, totals = np.cumsum([0, *widths[:-1]]), sum(widths)
        self.series = [
            Series(model, kind, metric, slice(start, start + width), totals + number, bad, least)
            for number, (start, (model, kind, metric, width, bad, least)) in enumerate(
                zip(self._starts.tolist(), declared, strict=True)
            )
        ]
        self.width, self._totals = totals + len(declared) + 2, totals
        self._raters = [series.kind for series in self.series].count(MAE)
        self.priors = [_PRIOR_FOR_ERRORS if series.kind == MAE else _PRIOR for series in self.series]
        """How many times `variances` each series is taken to vary at first."""
        self.owners = np.arange(len(declared)).repeat(widths)
        self.column_owners = np.concatenate([self.owners, np.arange(len(declared)), [0, 0]])
        self.bad = np.array([series.bad for series in self.series])

    def sums(self, blocks: Array) -> Array:
        """A row for each block of events."""
        totals = [blocks[name] for name in ("errors", "hits", "new_users", "ratings", "items")]
        events, ratings = blocks["items"].sum(axis=1), blocks["ratings"].sum(axis=1)
        counts = [blocks["answered"], blocks["cases"], events, ratings, events]
        return np.column_stack([*totals, *counts, blocks["requests"], blocks["candidates"]])

    def causes(self, sums: Array, series: Series) -> Array:
        """What may explain a change in `series`: here the mean number of candidates."""
        return sums[:, -1] / sums[:, -2]

    def counts(self, sums: Array) -> Array:
        return sums[..., self._totals : self._totals + len(self.series)]

    def levels(self, sums: Array) -> Array:
        return sums[..., : self._totals] / self.counts(sums).take(self.owners, axis=-1)

    def signed_squares(self, changes: Array) -> Array:
        """Each series' squared change, negative if it is for the better."""
        squares = np.add.reduceat(changes * changes, self._starts, axis=-1)
        return np.copysign(squares, changes.take(self._starts, axis=-1) * self.bad + 0.0)  # type: ignore[no-any-return]

    def variances(self, sums: Array) -> Array:
        """Each series' variance for one event, as it would be at these levels if events were independent."""
        levels = self.levels(sums)
        variances = np.add.reduceat(levels * (1 - levels), self._starts, axis=-1)
        variances[..., : self._raters] = _ERROR_VARIANCE * levels[..., : self._raters] ** 2
        return variances

    def difference_variances(self, before: Array, after: Array) -> Array:
        """Those of the differences between two stretches' levels."""
        return self.variances(before + after) * (1 / self.counts(before) + 1 / self.counts(after))

    def dispersions(self, measured: Array) -> Array:
        """How many times `variances` to allow for, where the stream has shown so many."""
        return np.maximum(measured, 1)
