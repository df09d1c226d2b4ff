"""Adds up the lanes' blocks of events, and follows them."""

from typing import Any

import numpy as np

from streameval.detectors.drift.evidence import decode_evidence, new_blocks
from streameval.detectors.drift.findings import Counts, Finding, figures, in_order, summary
from streameval.detectors.drift.follower import Follower
from streameval.detectors.drift.judge import Change
from streameval.detectors.drift.series import HIT_RATE, MAE, Layout, Series, event_series
from streameval.detectors.drift.settings import DriftSettings
from streameval.sources.times import show_time

_ROLES = {MAE: "mean", HIT_RATE: "popularity"}


class DriftMonitor(Follower):
    stored = ("watched", *Follower.stored)

    def __init__(self, settings: DriftSettings, references: dict[str, str]) -> None:
        """`references` gives the names of the models that stand for "mean" and for "popularity"."""
        self._references, self._scale = references, (0.0, 1.0)
        self.watched: list[Any] = [[], [], 0]
        super().__init__(settings)

    def update(self, evidence: list[bytes]) -> None:
        """Take every lane's evidence of one tick."""
        lanes = [decode_evidence(each) for each in evidence]
        if not lanes or min(each.end for each in lanes) <= self.seen:
            return
        if (watched := [lanes[0].raters, lanes[0].rankers, lanes[0].k]) != self.watched:
            self.watched = watched
            self._start()
        first, blocks = new_blocks(lanes, self.seen)
        if not len(blocks):
            return
        self.seen = first  # Blocks that no evidence still holds are skipped.
        self._scale = lanes[0].rating_scale
        # A series with no events in a stretch has no level there. NaN then fails every comparison.
        with np.errstate(divide="ignore", invalid="ignore"):
            for sums, time in zip(self._layout.sums(blocks), blocks["time"].tolist(), strict=True):
                self._follow(sums, time)

    def findings(self) -> list[Finding]:
        """The latest findings, the oldest first."""
        return in_order([dict(finding) for each in self.found for finding in each])

    def counts(self) -> Counts:
        series = zip(self._layout.series, self.totals, strict=True)
        return {(each.model, None, each.metric): total for each, total in series}

    def _lay_out(self) -> Layout:
        return Layout(event_series(self._settings, *self.watched))

    def _finding(self, series: Series, change: Change) -> Finding:
        events, times = self.recent.events, self.recent.times
        finding: Finding = {
            "id": f"{series.model or 'input'}/{series.metric}/{events[0]}",
            "model": series.model,
            "placement": None,
            "metric": series.metric,
            "detected_at_event": int(events[0]),
            "detected_at": show_time(times[0]),
            "began_at_event": int(events[change.window]),
            "began_at": show_time(times[change.window]),
            **figures(series, *self._judge.levels(series, change), self._scale),
            "reference_fell": self._reference_fell(series, change),
            "follows": None,
            "active": True,
        }
        return finding | {"summary": summary(series, finding)}

    def _reference_fell(self, series: Series, change: Change) -> bool | None:
        """Whether the reference lost at least half as much over the same events."""
        name = self._references.get(_ROLES.get(series.kind, ""))
        references = [each for each in self._layout.series if (each.model, each.kind) == (name, series.kind)]
        if name is None or not references:
            return None
        (before, after), (usual, now) = (self._judge.levels(each, change) for each in (series, *references))
        if not (usual[0] > 0 and now[0] >= 0):
            return None
        return bool(series.harm(now - usual) * before[0] >= series.harm(after - before) * usual[0] / 2)
