"""Estimates the click rate that another policy would have had, from logged propensities."""

import numpy as np

from streameval.core.arrays import Array
from streameval.experiments.verdicts import Result, defined
from streameval.metrics.intervals import half_width, leave_one_out

_FEWEST_CLICKS = 10
_MEAN_WEIGHTS = (0.5, 2)


def entries(weights: Array, clicked: Array) -> tuple[Array, ...]:
    """What each shown item adds to the sums. One without a weight adds nothing."""
    given, weights = ~np.isnan(weights), np.nan_to_num(weights)
    return given, clicked & given, weights, weights**2, weights * clicked, weights**2 * clicked


def estimate(groups: Array, least_effective: float) -> Result:
    """`groups` has the sums of `entries` for each group of users."""
    with np.errstate(all="ignore"):
        shown, clicks, weight, squares, reward, reward_squares = leave_one_out(groups).T
        rates = {"logged": clicks / shown, "ips": reward / shown, "snips": reward / weight}
        rates["difference"] = rates["snips"] - rates["logged"]
        effective, effective_clicks = np.nan_to_num([weight**2 / squares, reward**2 / reward_squares])[:, 0]
    filled, mean_weight = groups.any(axis=1), float(weight[0] / shown[0])
    result: Result = {
        "shown": round(shown[0]),
        "effective_sample": float(effective),
        "mean_weight": mean_weight,
    }
    for name, rate in rates.items():
        value, reach = float(rate[0]), float(half_width(np.where(filled, rate[1:], np.nan)))
        result |= {
            name: value,
            f"{name}_interval": (value - reach, value + reach) if np.isfinite(reach) else None,
        }
    interval, refusal = result["difference_interval"], None
    if effective < least_effective:
        refusal = f"the effective sample is {effective:.0f}, under {least_effective:.0f}"
    elif effective_clicks < _FEWEST_CLICKS:
        refusal = f"it rests on {effective_clicks:.0f} effective clicks, under {_FEWEST_CLICKS}"
    elif not _MEAN_WEIGHTS[0] < mean_weight < _MEAN_WEIGHTS[1]:
        refusal = f"the mean weight is {mean_weight:.2g}, not near 1, so the log does not cover this policy"
    elif filled.sum() < 2:
        refusal = "there are too few users"
    if refusal:
        return defined(result | {"outcome": "refused", "verdict": f"cannot judge: {refusal}"})
    # The logging policy itself differs by nothing for any user, and so has no interval.
    low, high = interval or (0, 0)
    outcome = "better" if low > 0 else "worse" if high < 0 else "undecided"
    return defined(
        result | {"outcome": outcome, "verdict": outcome.replace("undecided", "no clear difference")}
    )
