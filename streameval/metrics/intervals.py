"""Intervals clustered by user: the delete-a-group jackknife (Kott, 2001).

One user's events are correlated, so users are the unit. Each belongs to one group; a figure is
worked out again with each group left out, and the spread of those replicates is its uncertainty.
That needs only sums, and suits ratios and roots as well as means.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from streameval.core.arrays import Array

CONFIDENCE = 0.95
_ROUNDING = 1e-12


def leave_one_out(groups: Array) -> Array:
    """Along the last axis but one: the total, then the total without each group."""
    total = groups.sum(axis=-2, keepdims=True)
    return np.concatenate([total, total - groups], axis=-2)


def standard_error(replicates: Array) -> tuple[Array, Array]:
    """With its degrees of freedom, along the last axis. NaN replicates are empty groups."""
    filled = ~np.isnan(replicates)
    groups = filled.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.where(filled, replicates, 0).sum(axis=-1) / groups
        squares = (np.where(filled, replicates - mean[..., None], 0) ** 2).sum(axis=-1)
        return np.where(groups > 1, np.sqrt(squares * (groups - 1) / groups), np.nan), groups - 1


def half_width(replicates: Array) -> Array:
    """NaN where all groups agree, as for a rate with no successes: that shows no spread, and no certainty.

    >>> half_width(np.array([[0, 0, 0], [0.1, 0.1, 0.1], [0.1, 0.2, 0.3]])).round(2).tolist()
    [nan, nan, 0.5]
    """
    error, freedom = standard_error(replicates)
    error = np.where(error > _ROUNDING * np.fmax.reduce(np.abs(replicates), axis=-1), error, np.nan)
    quantiles = stdtrit(np.arange(replicates.shape[-1]), (1 + CONFIDENCE) / 2)
    return error * quantiles[freedom]  # type: ignore[no-any-return]


def p_values(differences: Array, replicates: Array) -> Array:
    """The chance of a difference at least this large, either way, if there is none."""
    error, freedom = standard_error(replicates)
    with np.errstate(all="ignore"):
        return np.nan_to_num(2 * stdtr(freedom, -np.abs(differences) / error), nan=1.0)  # type: ignore[no-any-return]


def holm(p: Array) -> Array:
    """Holm's correction for making all of these tests.

    >>> holm(np.array([0.01, 0.04, 0.03])).tolist()
    [0.03, 0.06, 0.06]
    """
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for the mean of a few runs, unless they all agree."""
    if len(set(values)) < 2:
        return None
    mean, error = float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values)))
    margin = error * float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
    return mean - margin, mean + margin
