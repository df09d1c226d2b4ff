"""How long single requests take. A sample of them is timed, one by one."""

from functools import partial

import numpy as np

from streameval.core.arrays import Array
from streameval.metrics.declaration import Sums, metric
from streameval.metrics.observed import Observed, columns
from streameval.metrics.tally import Entries, Need, Tally

PER_DECADE = 120
"""Bucket b holds the times up to 10 ** (b / PER_DECADE) ns, so its middle is within 1% of them."""
QUANTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999}


class Times(Tally):
    columns = ("count", "seconds")
    needs = Need.TIMES
    grouped = False
    stage: str
    what: str

    def _entries(self, observed: Observed, which: Array, clock: str) -> Entries:
        at = np.flatnonzero(which & (observed.steps["timed"] > 0))
        weights, nanoseconds = observed.steps["timed"][at], np.maximum(observed.outcomes.rows[clock][at], 1)
        buckets = np.ceil(np.log10(nanoseconds) * PER_DECADE)
        return Entries(at, buckets, columns(weights, weights * nanoseconds / 1e9))


class ScoreTimes(Times):
    stage, what = "score", "to answer a request: a prediction, and the top list if any metric ranks"

    def entries(self, observed: Observed) -> Entries:
        asked = observed.steps["listed"] if observed.outcomes.lists.shape[1] else observed.steps["test"]
        return self._entries(observed, asked, "answer_ns")


class LearnTimes(Times):
    stage, what = "learn", "to learn from one event"

    def entries(self, observed: Observed) -> Entries:
        return self._entries(observed, observed.outcomes.rows["learnt"], "learn_ns")


def quantile(counts: Array, share: float) -> float:
    """
    >>> round(quantile(np.bincount([3 * PER_DECADE] * 9 + [6 * PER_DECADE]), 0.5) * 1e6, 2)
    0.99
    """
    if not counts.any():
        return np.nan
    running = counts.cumsum()
    return float(10 ** ((running.searchsorted(share * running[-1]) - 0.5) / PER_DECADE - 9))


def _percentile(times: Sums, share: float) -> float:
    return quantile(times.count, share)


def _declare(tally: type[Times], name: str, share: float) -> None:
    doc = f"The {100 * share:g}th percentile of the time {tally.what}."
    declare = metric(
        tally, "seconds", name=f"{tally.stage}_{name}_seconds", doc=doc, better="lower", timing=True
    )
    declare(partial(_percentile, share=share))


for _tally in (ScoreTimes, LearnTimes):
    for _name, _share in QUANTILES.items():
        _declare(_tally, _name, _share)
