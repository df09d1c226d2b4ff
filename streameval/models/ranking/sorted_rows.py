"""Ranking for models that keep their scored items in falling order. All other items tie at zero."""

from typing import Any

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, grown
from streameval.core.compiled import inline, subroutine
from streameval.core.gone import Gone
from streameval.core.ragged import Lists
from streameval.core.steps import Steps
from streameval.models.base import Demand, Model
from streameval.models.ranking.marks import HOLDER, SLOTS, STATUS, Candidates, is_candidate, mark_seen


class SortedModel(Model):
    def __init__(self, settings: Any, demand: Demand) -> None:
        super().__init__(settings, demand)
        self._items = np.zeros(0, STATUS)
        self._holders = np.zeros(SLOTS, HOLDER)

    @property
    def available(self) -> Array:
        return np.ascontiguousarray(self._items["available"])

    @available.setter
    def available(self, available: Array) -> None:
        self._items, self._holders = np.zeros(len(available), STATUS), np.zeros(SLOTS, HOLDER)
        self._items["available"] = available

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.items.clear(self._items)
        self._items["seen_by"], self._items["kept"], self._holders["user"] = 0, 0, 0

    def candidates(self, steps: Steps) -> Candidates:
        self._items = grown(self._items, len(steps.items))
        return Candidates(self._items, self._holders, steps.seen)


@inline
def set_rank(step: Record, outcome: Record, above: int, at_least: int) -> None:
    """`at_least` counts the item itself. An item without a score ties with all that have none."""
    outcome.ranked, outcome.above = True, min(above, step.cap)
    outcome.ties = (at_least if outcome.score > 0 else step.candidates) - above - 1 if above < step.cap else 0


@subroutine
def fill_list(candidates: Candidates, items: Array, step: Record, top: Array) -> bool:
    """Returns whether the list is full."""
    mark, listed = mark_seen(candidates, step), 0
    for item in items:
        if is_candidate(candidates, item, mark):
            top[listed] = item
            listed += 1
            if listed == len(top):
                return True
    return False


@subroutine
def find_rank(candidates: Candidates, items: Array, scores: Array, step: Record, outcome: Record) -> None:
    """Rank the item that scored `outcome.score`."""
    mark, higher = mark_seen(candidates, step), first_not_above(scores[: len(items)], outcome.score)
    above = at = 0
    while at < higher and above < step.cap:
        # No fewer than these are needed to reach the cap, so they are counted without a test each.
        start, at = at, min(higher, at + step.cap - above)
        for place in range(start, at):
            above += is_candidate(candidates, items[np.uint64(place)], mark)
    at_least = above
    while above < step.cap and at < len(items) and scores[at] == outcome.score:
        at_least += is_candidate(candidates, items[at], mark)
        at += 1
    set_rank(step, outcome, above, at_least)


@inline
def answer_from(
    candidates: Candidates, lists: Lists, span: Record, place: int, step: Record, outcome: Record, top: Array
) -> None:
    """Answer from a row that holds every item with a score. `place` is the item's, or the row's length."""
    items, scores = ragged.row(lists, span)
    outcome.score = scores[place] if place < span.length else 0
    if step.listed:
        fill_list(candidates, items, step, top)
    if step.cap and step.reachable:
        find_rank(candidates, items, scores, step, outcome)


@inline
def first_not_above(scores: Array, score: float) -> int:
    """It looks at the end and near the start first, as the middle of a long row is seldom in the cache."""
    if not len(scores) or scores[len(scores) - 1] > score:
        return len(scores)
    low, high = 0, min(8, len(scores) - 1)
    while scores[high] > score:
        low, high = high + 1, min(4 * high, len(scores) - 1)
    while low < high:
        middle = (low + high) >> 1
        if scores[middle] > score:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def move_up(items: Array, scores: Array, source: int, target: int, item: int, score: float) -> None:
    """Put `item` at `target`, and shift those from there down to `source`, which is overwritten."""
    for at in range(source, target, -1):
        items[np.uint64(at)], scores[np.uint64(at)] = items[np.uint64(at - 1)], scores[np.uint64(at - 1)]
    items[target], scores[target] = item, score
