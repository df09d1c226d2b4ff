"""Ranking for models that add up a few items' scores for each request. All other items tie at zero."""

from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, integer, subroutine, template
from streameval.core.draws import draw_below
from streameval.core.gone import Gone
from streameval.core.steps import asks_ranking
from streameval.models.base import Demand
from streameval.models.ranking import marks, sorted_rows
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel

NOBODY = -1
LOWER_FIRST, HIGHER_FIRST = 1, -1
"""Which of two numbers with the same score is the better."""


class Sums(NamedTuple):
    """Positive sums for a few of many numbers. Clearing them costs only as much as filling them did."""

    of: Array
    numbers: Array
    """The first `size[0]` are those with a sum, in no order."""
    size: Array

    @classmethod
    def blank(cls, room: int) -> Sums:
        return cls(np.zeros(room), np.zeros(room + 1, np.int32), np.zeros(1, np.int64))


class AccumulatingModel(SortedModel):
    """Keeps the last user's scores until it learns something, so a run of probes adds them up once."""

    def __init__(self, settings: Any, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.restored()

    def restored(self) -> None:
        self._scored_for = np.full(1, NOBODY)
        self._sums: tuple[Sums, ...] = ()

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        self.restored()

    def sums(self, *sizes: int) -> tuple[Sums, ...]:
        """Working space for numbers below each of the sizes."""
        if not self._sums or any(len(sums.of) < size for sums, size in zip(self._sums, sizes, strict=True)):
            self._sums = tuple(Sums.blank(size * 3 // 2) for size in sizes)
            self._scored_for[0] = NOBODY
        return self._sums


@inline
def rounded(weight: float) -> float:
    """Weights of single precision add up exactly in double, so the order of adding breaks no tie."""
    return np.float64(np.float32(weight))


@template
def held(sums: Sums) -> Array:
    return sums.numbers[: sums.size[0]]


@subroutine
def clear(sums: Sums) -> None:
    for number in held(sums):
        sums.of[np.uint32(number)] = 0
    sums.size[0] = 0


@inline
def add(sums: Sums, number: int, weight: float) -> None:
    before = sums.of[np.uint32(number)]
    sums.numbers[np.uint64(sums.size[0])] = number
    sums.size[0] += before == 0
    sums.of[np.uint32(number)] = before + weight


@subroutine
def add_to_each(sums: Sums, numbers: Array, weight: float) -> None:
    for number in numbers:
        add(sums, number, weight)


@inline
def beats(score: float, number: int, other_score: float, other: int) -> bool:
    return (score > other_score) | ((score == other_score) & (number < other))


@inline
def _better(scores: Array, one: int, other: int) -> bool:
    return beats(scores[np.uint32(one)], one, scores[np.uint32(other)], other)


@subroutine
def _sink(heap: Array, size: int, at: int, scores: Array) -> None:
    """The heap has its worst number on top."""
    number = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += _better(scores, heap[child], heap[min(child + 1, size - 1)])
        if not _better(scores, number, heap[child]):
            break
        heap[at], at = heap[child], child
    heap[at] = number


@subroutine
def _select(numbers: Array, scores: Array, count: int, ties: int) -> None:
    """Quickselect, whose inner loop has no branch to mispredict."""
    low, high = 0, len(numbers)
    while low < count < high:
        last, chosen = high - 1, low + draw_below(np.uint64(high), low, high - low)
        pivot, edge = numbers[chosen], low
        numbers[chosen], score = numbers[last], scores[pivot]
        for at in range(low, last):
            number = numbers[np.uint64(at)]
            numbers[np.uint64(at)], numbers[np.uint64(edge)] = numbers[np.uint64(edge)], number
            edge += beats(scores[np.uint32(number)], ties * number, score, ties * pivot)
        numbers[last], numbers[edge] = numbers[edge], pivot
        low, high = (edge + 1, high) if edge < count else (low, edge)


@template
def best(numbers: Array, scores: Array, count: int, ties: int) -> Array:
    """Move the `count` best numbers to the front, in no order, and return them."""
    _select(numbers, scores, count, integer(ties))
    return numbers[:count]


@subroutine
def sort_best(numbers: Array, scores: Array, count: int) -> None:
    """As `best`, but for a few, in order, and with the lower number first in a tie."""
    size = min(count, len(numbers))
    for at in range(size // 2 - 1, -1, -1):
        _sink(numbers, size, at, scores)
    for at in range(size, len(numbers)):
        if _better(scores, numbers[np.uint64(at)], numbers[0]):
            numbers[0], numbers[at] = numbers[at], numbers[0]
            _sink(numbers, size, integer(0), scores)
    for end in range(size - 1, 0, -1):
        numbers[0], numbers[end] = numbers[end], numbers[0]
        _sink(numbers, end, integer(0), scores)


@subroutine
def answer_from(candidates: Candidates, scores: Sums, step: Record, outcome: Record, top: Array) -> None:
    outcome.score = score = scores.of[step.item]
    if not asks_ranking(step):
        return
    items, mark = held(scores), marks.mark_seen(candidates, step)
    offered = above = at_least = 0
    for at in range(len(items)):
        item = items[at]
        counted = marks.is_candidate(candidates, item, mark)
        items[at], items[np.uint64(offered)] = items[np.uint64(offered)], item
        offered += counted
        above += counted & (scores.of[np.uint32(item)] > score)
        at_least += counted & (scores.of[np.uint32(item)] >= score)
    if step.cap and step.reachable:
        sorted_rows.set_rank(step, outcome, above, at_least)
    if step.listed and len(top):
        sort_best(items[:offered], scores.of, len(top))
        for place in range(min(offered, len(top))):
            top[place] = items[place]
