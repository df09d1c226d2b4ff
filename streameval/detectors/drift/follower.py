"""Follows the blocks of some series, and keeps a finding for each drift."""

from typing import Any, ClassVar

import numpy as np

from streameval.core.arrays import Array
from streameval.core.state import Stateful
from streameval.detectors.drift.cycles import DAY, Calendar
from streameval.detectors.drift.evidence import BLOCK
from streameval.detectors.drift.findings import Finding
from streameval.detectors.drift.judge import SHORTEST_BASELINE, Change, Judge
from streameval.detectors.drift.memory import REMEMBERED, Noise, Recent
from streameval.detectors.drift.series import Layout, Series
from streameval.detectors.drift.settings import DriftSettings

KEPT_FINDINGS = 10
"""For each series, so that no model's findings push out another's."""

# Models know nothing yet, and every user is new.
_FIRST_BLOCKS = 2


class Follower(Stateful):
    stored: ClassVar[tuple[str, ...]] = (
        "seen",
        "spans",
        "totals",
        "found",
        "ongoing",
        "recent",
        "noise",
        "calendar",
    )

    new_normal: ClassVar[int] = 40
    """After so many blocks and a day, a drift has become the normal level."""

    def __init__(self, settings: DriftSettings, rivals: float = 1) -> None:
        self._settings, self._rivals = settings, rivals
        self.seen = 0
        """The blocks that the stream has completed."""
        self._start()

    def restored(self) -> None:
        self._layout = self._lay_out()
        self._judge = Judge(
            self._settings, self._layout, self.recent, self.noise, self.calendar, self._rivals
        )

    def _lay_out(self) -> Layout:
        raise NotImplementedError

    def _finding(self, series: Series, change: Change) -> Finding:
        raise NotImplementedError

    def _start(self) -> None:
        layout = self._lay_out()
        series = len(layout.series)
        self.recent, self.noise, self.calendar = Recent(layout.width), Noise(layout), Calendar(layout.width)
        self.spans = np.full(series, -_FIRST_BLOCKS)
        """How many blocks each series has had since it last drifted or recovered."""
        self.totals = [0] * series
        self.found: list[list[Finding]] = [[] for _ in range(series)]
        self.ongoing: list[list[Any]] = []
        """For each active finding: its series, the level before, the harm, and when and where it began."""
        self.restored()

    def _follow(self, sums: Array, time: int) -> None:
        self.seen += 1
        self.spans = np.minimum(self.spans + 1, REMEMBERED)
        self.recent.add(sums, self.seen * BLOCK, time)
        self.calendar.add(sums, time)
        self.noise.add(self._layout, self.recent, self.spans)
        for number, *course in list(self.ongoing):
            self._review(number, *course)
        for change in list(self._judge.drifts(self.spans)):
            self._open(change)

    def _review(self, number: int, before: list[float], harm: float, began: int, place: int) -> None:
        """End a finding that has recovered, or become the new normal."""
        series, recent = self._layout.series[number], self.recent
        left = series.harm(series.level(recent.tails[SHORTEST_BASELINE]) - before)
        if self.spans[number] > SHORTEST_BASELINE and left < harm / 4:
            self._close(number)
            self.spans[number] = SHORTEST_BASELINE
        elif recent.events[0] - place >= self.new_normal * BLOCK and recent.times[0] - began >= DAY:
            self._close(number)

    def _close(self, number: int) -> None:
        self.ongoing = [each for each in self.ongoing if each[0] != number]
        for finding in self.found[number]:
            finding["active"] = False

    def _open(self, change: Change) -> None:
        number, recent = change.number, self.recent
        series = self._layout.series[number]
        before, after = self._judge.levels(series, change)
        # The change began somewhere inside the window's first block.
        self.spans[number] = change.window - 1
        # A distribution's way back is a shift too, but no new drift.
        returned = any(
            each[0] == number and series.harm(after - each[1]) < each[2] / 2 for each in self.ongoing
        )
        self._close(number)
        if returned:
            return
        began = int(recent.times[change.window])
        self.found[number] = [*self.found[number], self._finding(series, change)][-KEPT_FINDINGS:]
        self.ongoing.append(
            [number, before.tolist(), series.harm(after - before), began, int(recent.events[change.window])]
        )
        self.totals[number] += 1
