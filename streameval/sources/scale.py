"""Infers a file's rating scale, so that a few stray values do not set it."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import Scale

_USUAL_SCALES = ((0.0, 5.0), (0.0, 10.0), (-10.0, 10.0), (0.0, 100.0))
_MOST_DISTINCT = 1000
_ENOUGH_TO_REACH_THE_TOP = 1000


class RatingTally:
    """How often each rating occurs. Ratings of any precision are kept in bounded memory."""

    def __init__(self) -> None:
        self._values: list[np.ndarray] = []
        self._counts: list[np.ndarray] = []
        self.total = 0

    def add(self, ratings: pl.Series) -> None:
        ratings = ratings.drop_nulls()
        if ratings.is_empty():
            return
        self.total += len(ratings)
        values, counts = np.unique(ratings.to_numpy(), return_counts=True)
        if len(values) > _MOST_DISTINCT:
            # Both tails stay exact, since that is where the strays are.
            tail = _MOST_DISTINCT // 4
            middle = np.linspace(tail, len(values) - tail, 2 * tail, endpoint=False).astype(int)
            kept = np.concatenate([np.arange(tail), middle, np.arange(len(values) - tail, len(values))])
            values, counts = values[kept], np.add.reduceat(counts, kept)
        self._values.append(values)
        self._counts.append(counts)

    def extremes(self) -> Scale:
        return float(min(map(np.min, self._values))), float(max(map(np.max, self._values)))

    def scale(self) -> Scale:
        """The lowest and highest rating that is no stray.

        Whatever lies on the usual scale that holds the bulk of the ratings belongs. Beyond it,
        ratings belong if they follow on without a wide gap and are more than a rare few.

        >>> tally = RatingTally()
        >>> tally.add(pl.Series([1.0, 99.0, *[4.0, 5.0] * 50]))
        >>> tally.scale()
        (1.0, 5.0)
        """
        values, places = np.unique(np.concatenate(self._values), return_inverse=True)
        counts = np.bincount(places, np.concatenate(self._counts))
        trimmed = max(1, self.total // 10) if self.total > 2 else 0
        low, high = values[np.searchsorted(counts.cumsum(), [trimmed + 1, self.total - trimmed])]
        # A handful of low ratings does not show that the scale ends at five.
        usual = usual_scale(low, high if self.total >= 10 else max(high, 10))
        low, high = usual or (low, high)
        fewest = max(2, self.total // 1000) if usual else 1
        high = _reach(values[values > high], counts[values > high], low, high, fewest)
        low = -_reach(-values[values < low][::-1], counts[values < low][::-1], -high, -low, fewest)
        kept = values[(low <= values) & (values <= high)]
        return float(kept[0]), float(kept[-1])


def usual_scale(low: float, high: float) -> Scale | None:
    return next((usual for usual in _USUAL_SCALES if usual[0] <= low and high <= usual[1]), None)


def _reach(beyond: np.ndarray, counts: np.ndarray, low: float, high: float, fewest: int) -> float:
    """How far the ascending values `beyond` carry on a scale that ends at `high`."""
    before = np.concatenate([[high], beyond])[:-1]
    with np.errstate(over="ignore"):
        gaps = beyond - before > (before - low) / 2
    reached = int(gaps.argmax()) if gaps.any() else len(beyond)
    return float(beyond[reached - 1]) if counts[:reached].sum() >= fewest else high


def common_scale(tallies: Mapping[str, RatingTally]) -> Scale | None:
    """The scale that all files share. A small file need not have used all of it."""
    scales = {name: tally.scale() for name, tally in tallies.items() if tally.total}
    if not scales:
        return None
    widest = max(scales, key=lambda name: scales[name][1])
    low, high = min(scale[0] for scale in scales.values()), scales[widest][1]
    for name, scale in scales.items():
        short = tallies[name].total >= _ENOUGH_TO_REACH_THE_TOP and high - scale[1] > 0.15 * (high - low)
        usual, widest_usual = usual_scale(*scale), usual_scale(*scales[widest])
        if short or (usual != widest_usual and scale[1] < 0.8 * high):
            raise UsageError(
                f"{name} has ratings from {scale[0]:g} to {scale[1]:g}, "
                f"but {widest} from {scales[widest][0]:g} to {high:g}; "
                "evaluate them apart with --each, or set rating_scale if they share one"
            )
    if low == high:  # A single value spans nothing, so it is taken as one end of a scale from zero.
        return (min(low, 0.0), max(high, 0.0)) if low else (0.0, 1.0)
    return low, high
