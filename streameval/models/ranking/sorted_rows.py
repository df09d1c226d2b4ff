"""Ranking for models that keep their scored items in falling order. All other items tie at zero."""

from typing import Any, NamedTuple

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, subroutine
from streameval.core.gone import Gone
from streameval.core.ragged import Lists
from streameval.core.steps import Steps
from streameval.models.base import Demand, Model

_STATUS = record_type(seen_by=np.int32, available=np.bool_)


class Candidates(NamedTuple):
    items: Array
    """Whether each item is in the catalogue, and the last user found to have seen it, plus one."""
    marked: Array
    """The user whose seen items were marked last, and how many of them."""
    seen: Array


class SortedModel(Model):
    def __init__(self, settings: Any, demand: Demand) -> None:
        super().__init__(settings, demand)
        self._items = np.zeros(0, _STATUS)
        self._marked = np.zeros(2, np.int64)

    @property
    def available(self) -> Array:
        return np.ascontiguousarray(self._items["available"])

    @available.setter
    def available(self, available: Array) -> None:
        self._items, self._marked = np.zeros(len(available), _STATUS), np.zeros(2, np.int64)
        self._items["available"] = available

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.items.clear(self._items)
        self._items["seen_by"], self._marked[:] = 0, 0

    def candidates(self, steps: Steps) -> Candidates:
        self._items = grown(self._items, len(steps.items))
        return Candidates(self._items, self._marked, steps.seen)


@inline
def follow_catalogue(candidates: Candidates, step: Record) -> None:
    if step.change:
        candidates.items[step.item].available = step.change > 0


@inline
def mark_seen(candidates: Candidates, step: Record) -> int:
    """The mark that `is_candidate` takes. In a run of one user's steps, only the new items are marked."""
    if step.seen_count == 0:
        return -1
    marked = candidates.marked
    for at in range(marked[1] if marked[0] == step.user else 0, step.seen_count):
        candidates.items[np.uint32(candidates.seen[np.uint64(step.seen_start + at)])].seen_by = step.user + 1
    marked[0], marked[1] = step.user, step.seen_count
    return step.user + 1  # type: ignore[no-any-return]


@inline
def is_candidate(candidates: Candidates, item: int, mark: int) -> bool:
    status = candidates.items[np.uint32(item)]
    return status.available & (status.seen_by != mark)  # type: ignore[no-any-return]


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
def find_rank(candidates: Candidates, items: Array, scores: Array, step: Record, outcome: Record) -> bool:
    """Rank the item that scored `outcome.score`. Returns whether that was settled before the row's end."""
    mark, higher, above, at = (
        mark_seen(candidates, step),
        first_not_above(scores[: len(items)], outcome.score),
        0,
        0,
    )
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
    return above >= step.cap or at < len(items)


@inline
def answer_from(
    candidates: Candidates, lists: Lists, span: Record, step: Record, outcome: Record, top: Array
) -> None:
    """Answer from a row that holds every item with a score."""
    items, scores = ragged.row(lists, span)
    place = ragged.find(lists, span, step.item)
    outcome.score = scores[place] if place < span.length else 0
    if step.listed:
        fill_list(candidates, items, step, top)
    if step.cap and step.reachable:
        find_rank(candidates, items, scores, step, outcome)


@inline
def first_not_above(scores: Array, score: float) -> int:
    low, high = 0, len(scores)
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
