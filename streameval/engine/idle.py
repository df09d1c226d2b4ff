"""Finds the ids that have had no event for too long, at fixed points of event time."""

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import BEGINNING, END
from streameval.core.gone import Numbers
from streameval.core.state import Stateful

SWEEPS = 8
"""The points of time at which to look lie this many to a duration."""


class Idle(Stateful):
    stored = ("latest", "due")

    def __init__(self, duration: int | None) -> None:
        """Without a `duration`, nothing is kept and nothing is ever due."""
        self.duration = duration
        self.latest = np.zeros(0, np.int64)
        """`END` for a number that is not in use."""
        self.due = END if duration is None else BEGINNING
        """No id need be looked at until the clock reaches this."""

    def touch(self, numbers: Array, clock: Array) -> None:
        """Negative numbers are skipped."""
        if self.duration is not None:
            self.latest = grown(self.latest, numbers.max(initial=-1) + 1, fill=END)
            self.latest[numbers[numbers >= 0]] = clock[numbers >= 0]

    def overdue(self, now: int, spared: Array | None = None) -> Numbers:
        """The numbers to forget, if a sweep is due. The `spared` ones are left until their next event."""
        if self.duration is None or now < self.due:
            return Numbers()
        if spared is not None:
            Numbers(spared).clear(self.latest, END)
        period = max(1, self.duration // SWEEPS)
        gone = Numbers(np.flatnonzero(self.latest < now // period * period - self.duration))
        gone.clear(self.latest, END)
        self.due = ((int(self.latest.min(initial=now)) + self.duration) // period + 1) * period
        return gone
