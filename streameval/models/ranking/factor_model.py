"""The base of models whose score for an item is an inner product."""

from abc import abstractmethod
from typing import Any

import numpy as np

from streameval.core.arrays import Array, aligned, grown
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.models.base import Demand, Model
from streameval.models.ranking.blocks import rank_trace
from streameval.models.ranking.buckets import BUCKETS, CACHED_ITEMS, EVERY_LANE, MARK, OUT, Shelves, shelve
from streameval.models.ranking.scan import LANES, Block
from streameval.models.ranking.trace import Trace

# A small trace is still in the cache when the index reads it. But each may end in a block that is only part
# full and costs a whole scan, which matters more once the catalogue is large.
_TRACE_BYTES, _MOST_TRACE_BYTES, _TRACE_SHARE = 2**19, 2**23, 0.25


class Index(Stateful):
    """A float32 copy of the item vectors, which follows the model's trace and ranks as it goes."""

    stored = ("available",)

    def __init__(self, width: int, changes_per_step: int, demand: Demand) -> None:
        self._step_shape = width, changes_per_step if demand.depth else 0
        self._make_trace(_TRACE_BYTES)
        self._block = Block.blank(width, demand.list_length)
        self._empty()

    @property
    def available(self) -> Array:
        return np.flatnonzero(self._catalogue.marks["available"])

    @available.setter
    def available(self, items: Array) -> None:
        self._to_shelve = items

    def load(self, vectors: Array) -> None:
        """Fill a restored index with the model's item vectors."""
        if len(self._trace.ends):
            self._hold(len(vectors))
            self._catalogue.vectors[: len(vectors), : vectors.shape[1]] = vectors
            shelve(self._catalogue, self._to_shelve)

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
        """If any items go, the index must be loaded again."""
        if gone.items:
            available = self.available
            self.available = available[~gone.items.among(available)]
            self._empty()

    def _empty(self) -> None:
        vectors = aligned((0, self._trace.versions.shape[1]), np.float32)
        self._catalogue = _shelves(vectors, np.zeros(0, MARK), np.zeros(0, np.int32))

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


def _end_of_run(steps: Steps, start: int, room: int) -> int:
    """As far as the trace has `room` for. On a large catalogue it stops short of a part-full block."""
    end = start + room if room else len(steps)
    if end >= len(steps) or len(steps.items) <= CACHED_ITEMS:
        return end
    rows = steps.rows[start:end]
    requests = np.flatnonzero(rows["listed"] | ((rows["cap"] > 0) & rows["reachable"]))
    spare = len(requests) % LANES
    return start + int(requests[-spare]) if 0 < spare < len(requests) else end


class FactorModel(Model):
    """Learns a run of steps first, leaving a trace, and has the index rank them afterwards."""

    def __init__(self, settings: Any, demand: Demand, width: int, changes_per_step: int) -> None:
        super().__init__(settings, demand)
        self.index = Index(width, changes_per_step, demand)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        trace = self.index.empty_trace()
        end = _end_of_run(steps, start, len(trace.ends))
        stop = self.learn(steps, steps.rows[:end], outcomes, start, trace)
        if self.demand.depth:
            self.index.rank(steps, outcomes, start)
        return stop

    def restored(self) -> None:
        with np.errstate(over="ignore"):  # A diverged model is reported by its outcomes.
            self.index.load(self.item_vectors())

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        if gone.items:
            self.restored()

    @abstractmethod
    def learn(self, steps: Steps, rows: Array, outcomes: Outcomes, start: int, trace: Trace) -> int:
        """Walk `rows`, which are as many of the steps as the trace has room for."""

    @abstractmethod
    def item_vectors(self) -> Array:
        """Every item's latest version."""
