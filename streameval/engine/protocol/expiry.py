"""Adds a step for each item or user that has been idle for too long, as soon as the clock shows it."""

import numpy as np

from streameval.core.arrays import Array, grown, inserted, record_type
from streameval.core.compiled import inline, kernel
from streameval.core.events import END
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import STEP

# A ring of the active ids by their latest event. Id n is node n + 1, and node 0 joins the two ends.
_NODE = record_type(time=np.int64, older=np.int32, newer=np.int32, active=np.bool_)


@inline
def _unlink(ring: Array, node: int) -> None:
    ring[ring[node].older].newer, ring[ring[node].newer].older = ring[node].newer, ring[node].older
    ring[node].active = False


@kernel
def _expire(ring: Array, idle: int, times: Array, ids: Array, expired: Array) -> int:
    """Fills `expired` with pairs of the step that an id expires before and the id. Returns how many."""
    count = 0
    for at in range(len(times)):
        while ring[0].newer and times[at] - idle > ring[ring[0].newer].time:
            expired[count, 0], expired[count, 1] = at, ring[0].newer - 1
            count += 1
            _unlink(ring, ring[0].newer)
        node = ids[at] + 1
        if node:
            if ring[node].active:
                _unlink(ring, node)
            ring[node].time, ring[node].active = times[at], True
            ring[node].older, ring[node].newer = ring[0].older, 0
            ring[ring[0].older].newer = node
            ring[0].older = node
    return count


class Expiry(Stateful):
    stored = ("ring",)

    def __init__(self, idle: int, of: str, kind: int) -> None:
        """`of` is "item" or "user", and `kind` is that of the steps to add."""
        self._idle, self._of, self._kind = idle, of, kind
        self.ring = np.zeros(1, _NODE)

    def insert(self, steps: Array, known: int) -> Array:
        self.ring = grown(self.ring, known + 1)
        places, ids = self._expired(steps["time"].copy(), steps[self._of].copy())
        added = marker_steps(self._kind, self._of, ids, steps["number"][places], steps["time"][places])
        return inserted(steps, places, added) if len(added) else steps

    def everything(self, number: int, time: int) -> Array:
        """The steps that expire whatever is still active."""
        _, ids = self._expired(np.array([END]), np.array([-1], np.int32))
        return marker_steps(self._kind, self._of, ids, number, time)

    def active(self) -> int:
        return int(np.count_nonzero(self.ring["active"]))

    def forget(self, gone: Gone) -> None:
        nodes = (gone.users if self._of == "user" else gone.items).plus_one()
        leaving = nodes.below(len(self.ring))
        leaving = leaving[self.ring["active"][leaving]]
        older, newer = self.ring["older"], self.ring["newer"]
        for links in (older, newer):  # Each turn doubles how far a link reaches over those that leave.
            while len(short := leaving[nodes.among(links[leaving])]):
                links[short] = links[links[short]]
        newer[older[leaving]], older[newer[leaving]] = newer[leaving], older[leaving]
        nodes.clear(self.ring)

    def _expired(self, times: Array, ids: Array) -> tuple[Array, Array]:
        expired = np.empty((len(self.ring) + len(ids), 2), np.int64)
        count = _expire(self.ring, self._idle, times, ids, expired)
        return expired[:count, 0], expired[:count, 1]


def marker_steps(kind: int, of: str, ids: Array, number: Array | int, time: Array | int) -> Array:
    """Steps that test and teach nothing, about one user or item each."""
    steps = np.zeros(len(ids), STEP)
    steps["user"] = steps["item"] = steps["tags"] = -1
    steps["kind"], steps[of], steps["number"], steps["time"] = kind, ids, number, time
    return steps
