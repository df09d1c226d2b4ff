"""A lane's other work: sums for drift detection and, in lane 0, served lists' drifts, attacks and drills."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from streameval.core.arrays import Array
from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.detectors.drift.blocks import Blocks
from streameval.detectors.drift.lists import ListDrifts
from streameval.detectors.drift.monitor import DriftMonitor
from streameval.detectors.shilling.detector import ShillingDetector
from streameval.drills.schedule import Drills
from streameval.drills.span import Workshop
from streameval.engine.protocol.protocol import Protocol
from streameval.engine.timeline import Timeline
from streameval.evaluation.crew import Crew
from streameval.evaluation.field import Field
from streameval.evaluation.settings import Settings
from streameval.metrics.observed import Observed
from streameval.models.http import Http
from streameval.production.served import served_metrics


class Watch(Stateful):
    stored = ("blocks", "lists", "shilling", "drills")

    def __init__(self, settings: Settings, lane: int, field: Field, log_events: int | None) -> None:
        self.blocks = self.lists = self.shilling = self.drills = None
        if settings.detects() and settings.drift.enabled and lane == 0:
            self.lists = ListDrifts(settings.drift, settings.scope(), served_metrics())
        make_detector = (
            partial(ShillingDetector, settings.shilling, settings.scale()) if settings.detects() else None
        )
        if settings.detects():
            raters, rankers = (field.with_tally(name) for name in ("Errors", "Ranks"))
            self.blocks = Blocks(settings.drift, settings.scope(), lane, raters, rankers)
        if make_detector is not None and lane == 0:
            self.shilling = make_detector()
        self._drilled = {
            spec.name: field.contestants[spec.name].model
            for spec in settings.model_specs()
            if spec.kind != Http.kind and spec.name in field.contestants
        }
        if (drills := settings.drill_settings()) is not None and lane == 0:
            k = settings.ks()[0] if field.demand.depth else 0
            blanks = {name: model.blank for name, model in self._drilled.items()}
            self.drills = Drills(
                drills, Workshop(settings, k, blanks, make_detector), settings.seed, log_events
            )

    def refit(self, state: dict[str, Any], prefix: str, stayers: Mapping[str, str]) -> None:
        if self.blocks is not None:
            self.blocks.keep_columns(state, f"{prefix}blocks/", stayers)
        if self.drills is not None:
            self.drills.refit(state, f"{prefix}drills/", stayers)

    def split(self, rows: Array) -> Iterable[Array]:
        return [rows] if self.drills is None else self.drills.split(rows)

    def before(self, steps: Steps, protocol: Protocol, crew: Crew) -> None:
        """`steps` are the timeline's own, which no model has seen yet."""
        if self.drills is not None:
            if self.drills.starts_at(steps):  # It copies the detector as it is now.
                crew.catch_up()
            self.drills.observe(steps, self._drilled, protocol, self.shilling)
        if self.shilling is not None:
            crew.later(partial(self.shilling.observe, steps))

    def after(self, steps: Steps, answers: dict[str, Observed]) -> None:
        if self.blocks is not None:
            self.blocks.observe(steps, answers)

    def work(self, timeline: Timeline, finish: bool) -> None:
        if self.drills is not None:
            self.drills.work(timeline, finish)

    def evidence(self) -> bytes:
        return b"" if self.blocks is None else self.blocks.evidence()

    def list_drifts(self, timeline: Timeline) -> dict[str, list[Any]]:
        return {"findings": [], "counts": []} if self.lists is None else self.lists.tell(timeline.clock)

    def suspects(self, timeline: Timeline) -> dict[str, Any]:
        if self.shilling is None:
            return {"users": [], "items": []}
        return self.shilling.suspects(timeline.users, timeline.items) | {"counts": self.shilling.counts()}


def drift_monitor(settings: Settings) -> DriftMonitor:
    return DriftMonitor(settings.drift, settings.reference_names())
