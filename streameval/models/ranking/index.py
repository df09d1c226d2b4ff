"""A float32 copy of a factor model's item vectors, which follows the model's trace and ranks as it goes."""

import numpy as np

from streameval.core.arrays import Array, aligned, grown
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.models.base import Demand
from streameval.models.ranking.blocks import rank_trace
from streameval.models.ranking.buckets import BUCKETS, EVERY_LANE, MARK, OUT, Shelves, shelve
from streameval.models.ranking.scan import Block
from streameval.models.ranking.trace import Trace

# A small trace is still in the cache when the index reads it. But each may end in a block that is only part
# full and costs a whole scan, which matters more once the catalogue is large.
_TRACE_BYTES, _MOST_TRACE_BYTES, _TRACE_SHARE = 2**19, 2**23, 0.25
_FEWEST_SKIPPED = 4096
"""So many changes cost less to follow than it takes to stop and start again."""


class Index(Stateful):
    stored = ("available",)

    def __init__(self, width: int, changes_per_step: int, demand: Demand) -> None:
        self._step_shape = width, changes_per_step if demand.depth else 0
        self._make_trace(_TRACE_BYTES)
        self._block = Block.blank(width, demand.list_length)
        self.available = np.zeros(0, np.int64)

    @property
    def available(self) -> Array:
        return np.flatnonzero(self._catalogue.marks["available"])

    @available.setter
    def available(self, items: Array) -> None:
        vectors = aligned((0, self._trace.versions.shape[1]), np.float32)
        self._catalogue = _shelves(vectors, np.zeros(0, MARK), np.zeros(0, np.int32))
        self._hold(int(items.max(initial=-1)) + 1)
        self._catalogue.marks["available"][items] = True
        self.stale = True
        """A stale index knows only which items are available. It must be loaded before it ranks."""

    def load(self, vectors: Array) -> None:
        self._hold(len(vectors))
        with np.errstate(over="ignore"):  # A diverged model is reported by its outcomes.
            self._catalogue.vectors[: len(vectors), : vectors.shape[1]] = vectors
        shelve(self._catalogue)
        self.stale = False

    def may_skip(self, steps: int, items: int) -> bool:
        """Whether loading every vector afterwards costs less than following so many steps."""
        return steps > 0 and (self.stale or steps * self._step_shape[1] >= max(items, _FEWEST_SKIPPED))

    def skip(self, steps: Steps, start: int, stop: int) -> None:
        """Pass over steps that ask for no ranking, and that left no trace."""
        self._hold(len(steps.items))
        changes = start + np.flatnonzero(steps["change"][start:stop])
        self._catalogue.marks["available"][steps["item"][changes]] = steps["change"][changes] > 0
        self.stale = True

    def rank(self, steps: Steps, outcomes: Outcomes, start: int) -> None:
        self._hold(len(steps.items))
        rank_trace(
            self._catalogue, self._versions, self._block, self._trace, steps.rows, steps.seen, outcomes, start
        )
        self._trace.filled[:] = 0

    def empty_trace(self) -> Trace:
        """The one to fill before each `rank`, until this is called again."""
        wanted = min(int(self._catalogue.vectors.nbytes * _TRACE_SHARE), _MOST_TRACE_BYTES)
        if wanted > 2 * self._trace_bytes:
            self._make_trace(wanted)
        return self._trace

    def _make_trace(self, size: int) -> None:
        self._trace, self._trace_bytes = Trace.blank(*self._step_shape, size), size
        rows = len(self._trace.versions)
        self._versions = _shelves(self._trace.versions, np.zeros(rows, MARK), np.zeros(rows, np.int32))

    def forget(self, gone: Gone) -> None:
        gone.items.clear(self._catalogue.marks["available"])
        self.stale |= bool(gone.items)

    def _hold(self, items: int) -> None:
        vectors, marks, order, edges = self._catalogue
        known = len(order)
        if known < items:
            marks, order = grown(marks, items), grown(order, items)
            new = marks[known:]
            order[known:] = new["item"] = new["place"] = np.arange(known, len(order))
            new["hidden"], new["latest"], new["bucket"] = EVERY_LANE, -1, OUT
            self._catalogue = Shelves(grown(vectors, items), marks, order, edges)


def _shelves(vectors: Array, marks: Array, order: Array) -> Shelves:
    return Shelves(vectors, marks, order, np.zeros(BUCKETS + 1, np.int32))
