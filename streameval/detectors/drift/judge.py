"""Decides whether a series' latest blocks are a drift from the blocks before them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from river import drift

from streameval.core.arrays import Array
from streameval.detectors.drift.cycles import DAY, Calendar, Expected
from streameval.detectors.drift.memory import LONGEST_WINDOW, REMEMBERED, Noise, Recent
from streameval.detectors.drift.series import (
    DESCRIPTION,
    FORECAST,
    HIT_RATE,
    ITEMS,
    MAE,
    RISK,
    Layout,
    Series,
)
from streameval.detectors.drift.settings import DriftSettings

SHORTEST_WINDOW = 3
SHORTEST_BASELINE = 6

_WINDOWS = np.arange(SHORTEST_WINDOW, LONGEST_WINDOW + 1)
_REACHES = np.minimum(16 + 10 * _WINDOWS, REMEMBERED)[:, None]
_FEWEST_CASES = 200
# In standard errors. Set on bursty streams by benchmarks/drift_detection.py, between false alarms and delay.
_THRESHOLD = 5.0
_RIVER_THRESHOLD = 2.5  # Only picks the changes that River's detector is asked about.
_BOLDNESS, _YOUTH = 0.3, 45
_SKEW = 0.25
_BUSY_DAY = 1_000_000


class Change(NamedTuple):
    number: int
    """The series'."""
    window: int
    """It began so many blocks ago."""
    reach: int
    """Its baseline began so many blocks ago."""
    error: float
    """The standard error of the difference between the two."""
    bar: float
    """How many standard errors it must reach."""


class Judge:
    def __init__(
        self,
        settings: DriftSettings,
        layout: Layout,
        recent: Recent,
        noise: Noise,
        calendar: Calendar,
        rivals: float,
    ) -> None:
        """It gets one part in `rivals` of the false alarms that are allowed."""
        self._method, self._layout, self._rivals = settings.method, layout, rivals
        self._recent, self._noise, self._calendar = recent, noise, calendar
        self._columns = np.arange(layout.width)
        self._boldness = _BOLDNESS * np.array([series.kind == MAE for series in layout.series])

    def drifts(self, spans: Array) -> Iterator[Change]:
        """`spans` says how many of the latest blocks each series may be judged on."""
        reaches = np.minimum(_REACHES, spans)
        scores, errors, fits = self._scores(reaches)
        # Bursts skew short windows. A stream is young only once, so it can afford bolder tests then:
        # of errors alone, which only fall while a model learns. The other series swing either way.
        youth = self._boldness / (1 + self._noise.samples[0] / _YOUTH)
        threshold = self._threshold() if self._method == "calibrated" else _RIVER_THRESHOLD
        bars = threshold * (1 + _SKEW / _WINDOWS[:, None] - youth)
        scores = np.fmax(scores / bars**2, 0)
        for number in np.flatnonzero(scores.max(axis=0) >= 1).tolist():
            best = np.fmax(fits if self._layout.dates_by_fit else scores, 0)[:, number].argmax()
            if scores[best, number] < 1:
                continue
            window, reach = int(_WINDOWS[best]), int(reaches[best, number])
            change = Change(number, window, reach, float(errors[best, number]), float(bars[best, number]))
            if self._matters(change) and (self._method == "calibrated" or self._river_agrees(change)):
                yield change

    def levels(self, series: Series, change: Change) -> tuple[Array, Array]:
        """Before and after. `series` need not be the one that changed."""
        recent = self._recent
        before = recent.between(change.window, change.reach)
        return series.level(before), series.level(recent.tails[change.window])

    def causes(self, series: Series, change: Change) -> Array:
        """Before and after."""
        sums = np.array(
            [self._recent.between(change.window, change.reach), self._recent.tails[change.window]]
        )
        return self._layout.causes(sums, series)

    def _scores(self, reaches: Array) -> tuple[Array, Array, Array]:
        """By window and series: the squared change in standard errors, that error, and a step's fit."""
        layout, tails = self._layout, self._recent.tails
        after = tails[SHORTEST_WINDOW : LONGEST_WINDOW + 1]
        both = tails.take(reaches.take(layout.column_owners, axis=1) * layout.width + self._columns)
        before = both - after
        earlier, later = layout.counts(before), layout.counts(after)
        variances = layout.difference_variances(before, after) * self._noise.dispersions[SHORTEST_WINDOW:]
        enough = np.minimum(earlier, later) >= _FEWEST_CASES
        enough &= reaches >= _WINDOWS[:, None] + SHORTEST_BASELINE
        squares = layout.signed_squares(layout.levels(after) - layout.levels(before))
        return squares / variances * enough, np.sqrt(variances), squares / (1 / earlier + 1 / later) * enough

    def _threshold(self) -> float:
        """A busy stream is tested more often in a day, so each test is stricter by as much."""
        recent, then = self._recent, SHORTEST_BASELINE
        events, elapsed = (int(clock[0]) - int(clock[then]) for clock in (recent.events, recent.times))
        # The clock of a log without times counts its rows.
        daily = events * DAY / elapsed if elapsed > 2 * events else 0
        return float(np.sqrt(_THRESHOLD**2 + 2 * np.log(self._rivals * max(1, daily / _BUSY_DAY))))

    def _matters(self, change: Change) -> bool:
        series = self._layout.series[change.number]
        before, after = self.levels(series, change)
        least, shift = series.least_harm(before), after - before
        if series.harm(shift) < least or not self._lasts(series, change, before, shift):
            return False
        for expected in self._expectations(series, change, before):
            rest = shift - expected.shift
            certain = rest @ rest >= change.bar**2 * (change.error**2 + expected.variance)
            if expected.shift @ shift > 0 and not (certain and series.harm(rest) >= least):
                return False
        return True

    def _lasts(self, series: Series, change: Change, before: Array, shift: Array) -> bool:
        """Whether the shift is no mere spike, in the window or in the baseline."""
        # How much of the shift each block shows.
        shown = (self._blocks(series, change) - before) @ shift / (shift @ shift)
        later, earlier = (np.sort(part[np.isfinite(part)]) for part in np.split(shown, [change.window]))
        if len(later) < SHORTEST_WINDOW:
            return False
        return bool(later[: 1 - SHORTEST_WINDOW].mean() >= 1 / 3 and np.median(earlier) < 1 / 2)

    def _blocks(self, series: Series, change: Change) -> Array:
        """The level of each block of the window and the baseline, the newest first."""
        return series.level(np.diff(self._recent.tails[: change.reach + 1], axis=0))

    def _expectations(self, series: Series, change: Change, before: Array) -> Iterator[Expected]:
        """The shifts that the hour, the weekday, a trend, or the items, clicks or revenue would bring."""
        recent, window, reach = self._recent, change.window, change.reach
        weights = np.diff(recent.tails[: reach + 1, series.weight])
        variance = change.error**2 / (1 / weights[:window].sum() + 1 / weights[window:].sum())
        yield from self._calendar.expectations(series, recent.times[: reach + 1], weights, window, variance)
        if series.kind in (HIT_RATE, ITEMS, DESCRIPTION):
            middle = (window + reach) // 2
            slope = series.level(recent.between(window, middle)) - series.level(recent.between(middle, reach))
            yield Expected(slope * reach / (reach - window))
        if series.kind in (HIT_RATE, FORECAST, RISK):
            earlier, later = self.causes(series, change)
            if series.kind == RISK:  # Less revenue at the same risk.
                yield Expected(np.log([(earlier / later) ** 2]))
            else:
                yield Expected(before * ((later / earlier) ** series.bad - 1))

    def _river_agrees(self, change: Change) -> bool:
        """Whether River's detector, given each block's harm in standard deviations, fires in the window."""
        series, window = self._layout.series[change.number], change.window
        before, _ = self.levels(series, change)
        deviation = change.error / np.sqrt(1 / window + 1 / (change.reach - window))
        shifts = (self._blocks(series, change) - before) / deviation
        harms = shifts[:, 0] * series.bad if series.bad else np.linalg.norm(shifts, axis=1)
        detector: drift.ADWIN | drift.PageHinkley
        if self._method == "adwin":
            # Its bound has a term for values between 0 and 1, which this scale leaves to the variance.
            harms, detector = 100 * harms, drift.ADWIN(1e-4, clock=1, min_window_length=1)
        else:
            detector = drift.PageHinkley(SHORTEST_BASELINE, delta=0.75, threshold=8.5, mode="up")
        for age in np.flatnonzero(np.isfinite(harms))[::-1]:
            detector.update(float(harms[age]))
            if detector.drift_detected and age < window:
                return True
        return False
