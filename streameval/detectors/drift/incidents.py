"""Names the drifts of served lists, and ties together those that one cause may have made."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from streameval.detectors.drift.findings import Counts, Finding, serving_summary

_WORKINGS = ("cell", "block", "known_at", "began", "shown_to", "ended", "judged_to", "basis")


@dataclass
class _Incident:
    """A time in which a model served bad lists."""

    first: str
    began: int
    ended: float


def name_drifts(
    told: Mapping[str, Any], cells: Sequence[tuple[str, str | None]], metrics: Collection[str]
) -> tuple[list[Finding], Counts]:
    """The findings and counts of the `metrics` named. `cells` has each cell's model and placement."""
    found = [each for each in told["findings"] if each["metric"].partition("@")[0] in metrics]
    incidents: dict[str, list[_Incident]] = {}
    findings = []
    for each in sorted(found, key=lambda each: (each["known_at"], each["cell"], each["metric"])):
        model, placement = cells[each["cell"]]
        name = "/".join(str(part) for part in (model, placement, each["metric"], each["block"]) if part)
        finding = {"id": name, "model": model, "placement": placement}
        finding |= {key: value for key, value in each.items() if key not in _WORKINGS}
        finding |= _place(name, each, incidents.setdefault(model, []))
        findings.append(finding | {"summary": serving_summary(finding, each["basis"])})
    return findings, {
        (*cells[cell], metric): count
        for cell, counts in told["counts"]
        for metric, count in counts.items()
        if metric.partition("@")[0] in metrics
    }


def _place(name: str, found: Finding, incidents: list[_Incident]) -> dict[str, Any]:
    """Add a finding to the incident whose lists it rests on, or open one."""
    ended = inf if found["ended"] is None else found["ended"]
    for incident in reversed(incidents):
        if found["began"] <= incident.ended and incident.began <= found["shown_to"]:
            # Purchases tell of an incident a day after its clicks did. That is no news unless it outlasts it.
            if found["judged_to"] <= incident.ended < inf and found["known_at"] > incident.ended:
                return {"follows": incident.first, "active": False}
            incident.ended = max(incident.ended, ended)
            return {"follows": incident.first}
    incidents.append(_Incident(name, found["began"], ended))
    return {"follows": None}
