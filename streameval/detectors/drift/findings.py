"""Puts a drift into the figures and words of a finding."""

from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.core.events import Scale
from streameval.detectors.drift.evidence import RATING_BINS
from streameval.detectors.drift.series import HIT_RATE, ITEMS, MAE, NEW_USERS, RATINGS, Series

Finding = dict[str, Any]
Counts = dict[tuple[str | None, str | None, str], int]
"""How many drifts each model, placement and metric has ever had, zeros included."""

_SUBJECTS = {
    MAE: "{model}'s MAE rose",
    HIT_RATE: "{model}'s hit rate fell",
    NEW_USERS: "The share of events that are a user's first rose",
    RATINGS: "{change:.0%} of ratings moved to other values, and the mean went",
    ITEMS: "At least {change:.0%} of events moved to other items, whose share went",
}
_CAUSES = {
    True: "; the reference got worse too, so the traffic changed",
    False: "; the reference held, so the model or its users' tastes changed",
    None: "",
}


def figures(series: Series, before: Array, after: Array, scale: Scale) -> dict[str, float | None]:
    """`before`, `after` and `change`. A distribution's change is the share of events that moved."""
    if series.bad:
        change = float(after[0] / before[0] - 1) if before[0] else None
        return {"before": float(before[0]), "after": float(after[0]), "change": change}
    worth = np.linspace(*scale, RATING_BINS) if series.kind == RATINGS else after > before
    return {
        "before": float(before @ worth),
        "after": float(after @ worth),
        "change": series.harm(after - before),
    }


def in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding["detected_at_event"], finding["id"]))


def summary(series: Series, finding: Finding) -> str:
    course = _course(finding, sized=bool(series.bad))
    return f"{_SUBJECTS[series.kind].format(**finding)}{course}{_CAUSES[finding['reference_fell']]}."


def serving_summary(finding: Finding, basis: str) -> str:
    where = "" if finding["placement"] is None else f" on {finding['placement']}"
    way = "rose" if finding["after"] > finding["before"] else "fell"
    return f"{finding['model']}'s {finding['metric']}{where} {way}{_course(finding, sized=True)}{basis}."


def _course(finding: Finding, sized: bool) -> str:
    size = f" {abs(finding['change']):.0%}" if sized and finding["change"] is not None else ""
    return size + " from {before:.3g} to {after:.3g} after event {began_at_event:,}".format(**finding)
