"""Delayed learning: an event is tested when it happens, and learnt once the clock has moved on."""

from bisect import bisect_right

import numpy as np

from streameval.core.arrays import Array, inserted, picked
from streameval.engine.protocol.backlog import Backlog, Contexts


class Delay(Backlog):
    stored = (*Backlog.stored, "learnt_early")

    def __init__(self, delay: int, most: int) -> None:
        """An event that has `most` others waiting behind it is learnt early."""
        super().__init__()
        self._delay, self._most, self.learnt_early = delay, most, 0

    def apply(self, steps: Array, contexts: Contexts) -> Array:
        taught = np.flatnonzero(steps["learn"])
        lessons = picked(steps, taught)
        lessons["test"], lessons["happens"], lessons["change"] = False, False, 0
        steps["learn"] = False
        self.put(lessons, contexts)
        # NumPy's own search would first copy the times of the whole backlog.
        ripe = bisect_right(self.steps["time"], steps["time"][-1] - self._delay)
        excess = max(0, len(self.steps) - self._most)
        due = self.take(max(ripe, excess), contexts)
        places, pushed = steps["time"].searchsorted(due["time"] + self._delay), taught[len(taught) - excess :]
        self.learnt_early += int(np.count_nonzero(pushed < places[:excess]))
        places[:excess] = np.minimum(places[:excess], pushed)
        return inserted(steps, places, due)
