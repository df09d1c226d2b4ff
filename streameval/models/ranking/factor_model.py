"""The base of models whose score for an item is an inner product."""

from abc import abstractmethod
from typing import Any

from streameval.core.arrays import Array
from streameval.core.compiled import kernel
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Steps, asks_ranking
from streameval.models.base import Demand, Model
from streameval.models.ranking.buckets import CACHED_ITEMS
from streameval.models.ranking.index import Index
from streameval.models.ranking.scan import LANES
from streameval.models.ranking.trace import NO_TRACE, Trace


@kernel
def _requests(steps: Array, start: int, room: int, whole_blocks: bool) -> tuple[int, int]:
    """The first request from `start` on, and the end of a run of at most `room` steps.

    With `whole_blocks`, the run stops short of a block that would be only part full.
    """
    first, end = start, min(start + room, len(steps))
    while first < len(steps) and not asks_ranking(steps[first]):
        first += 1
    requests, last_block = 0, end
    for at in range(first, end if whole_blocks and end < len(steps) else 0):
        if asks_ranking(steps[at]):
            last_block = at if requests and requests % LANES == 0 else last_block
            requests += 1
    return first, last_block if requests % LANES else end


class FactorModel(Model):
    """Learns a run of steps first, leaving a trace, and has the index rank them afterwards."""

    def __init__(self, settings: Any, demand: Demand, width: int, changes_per_step: int) -> None:
        super().__init__(settings, demand)
        self.index = Index(width, changes_per_step, demand)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        if not self.demand.depth:
            return self.learn(steps, steps.rows, outcomes, start, NO_TRACE)
        index, items = self.index, len(steps.items)
        trace = index.empty_trace()
        first, end = _requests(steps.rows, start, len(trace.ends), items > CACHED_ITEMS)
        if index.may_skip(first - start, items):
            stop = self.learn(steps, steps.rows[:first], outcomes, start, NO_TRACE)
            index.skip(steps, start, stop)
            return stop
        if index.stale:
            index.load(self.item_vectors())
        stop = self.learn(steps, steps.rows[:end], outcomes, start, trace)
        index.rank(steps, outcomes, start)
        return stop

    @abstractmethod
    def learn(self, steps: Steps, rows: Array, outcomes: Outcomes, start: int, trace: Trace) -> int:
        """Walk `rows`, which are as many of the steps as the trace has room for."""

    @abstractmethod
    def item_vectors(self) -> Array:
        """Every item's latest version."""
