"""The items with the most positives, of all time or lately."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, integer, kernel, subroutine
from streameval.core.errors import UsageError
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.settings import Duration, microseconds
from streameval.core.steps import Steps
from streameval.models.base import Demand, ModelSettings
from streameval.models.ranking import marks, sorted_rows
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.models.walk import walk

_PROGRESS = record_type(origin=np.int64, scored=np.int64)


class _State(NamedTuple):
    scores: Array
    """Counts; with a half-life, the logarithm of a sum in which later events weigh more. Both only rise."""
    head: Array
    """The best items, by score and then by number. Keeping all items in order would cost too much."""
    head_scores: Array
    half_life: int
    progress: Array
    candidates: Candidates


@subroutine
def _count_all(scores: Array, candidates: Candidates, step: Record, outcome: Record) -> None:
    mark, above, at_least = marks.mark_seen(candidates, step), 0, 0
    for item in range(min(len(scores), len(candidates.items))):
        counted = marks.is_candidate(candidates, item, mark)
        above += counted & (scores[item] > outcome.score)
        at_least += counted & (scores[item] >= outcome.score)
    sorted_rows.set_rank(step, outcome, above, at_least)


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    scored = state.progress[0].scored
    head, whole = state.head[:scored], scored <= len(state.head)
    outcome.score = state.scores[step.item]
    outcome.informed = outcome.score > 0
    if step.listed and not (sorted_rows.fill_list(state.candidates, head, step, top) or whole):
        return False
    if step.cap and step.reachable:
        settled = sorted_rows.find_rank(state.candidates, head, state.head_scores, step, outcome)
        if not (settled or whole):
            if outcome.above < step.cap <= len(head) and outcome.score < state.head_scores[-1]:
                return False
            _count_all(state.scores, state.candidates, step, outcome)
    return True


@inline
def _place(state: _State, length: int, item: int, score: float) -> int:
    """Where `item` belongs in the head."""
    low, high = 0, length
    while low < high:
        middle = np.uint64((low + high) >> 1)
        other = state.head_scores[middle]
        if other > score or (other == score and state.head[middle] < item):
            low = integer(middle) + 1
        else:
            high = integer(middle)
    return low


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    marks.follow_catalogue(state.candidates, step)
    if step.learn and step.positive:
        progress, old = state.progress[0], state.scores[step.item]
        if progress.scored == 0:
            progress.origin = step.time
        new = old + 1
        if state.half_life:
            weight = 1 + (step.time - progress.origin) / state.half_life
            new = max(old, weight) + math.log2(1 + 2.0 ** -abs(old - weight)) if old else weight
        state.scores[step.item] = new
        length = min(progress.scored, len(state.head))
        if length < len(state.head) or (length and new >= state.head_scores[length - 1]):
            source = min(_place(state, length, step.item, old), len(state.head) - 1)
            target = _place(state, length, step.item, new)
            if target <= source:
                sorted_rows.move_up(state.head, state.head_scores, source, target, step.item, new)
        progress.scored += old == 0
        outcome.learnt = True
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class Popularity(SortedModel):
    """Scores an item by its positives. With a `half_life`, each counts half as much after that time."""

    kind = "popularity"
    stored = ("scores", "progress", "available")
    by_item = ("scores",)

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        half_life: Duration | None = None

        def __post_init__(self) -> None:
            if self.half_life is not None and microseconds(self.half_life, "half_life") == 0:
                raise UsageError("half_life: must be longer than zero")

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self._half_life = microseconds(settings.half_life or 0, "half_life")
        self.scores = np.zeros(0)
        self.progress = np.zeros(1, _PROGRESS)
        self.restored()

    def restored(self) -> None:
        self._sort_head(2 * self.demand.depth + 32 if self.demand.depth else 0)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.scores = grown(self.scores, len(steps.items))
        head = (self._head, self._head_scores)
        state = _State(self.scores, *head, self._half_life, self.progress, self.candidates(steps))
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):  # Too many of the best items were not candidates.
            self._sort_head(2 * len(self._head))
        return stop

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        if gone.items:
            self.progress["scored"] = np.count_nonzero(self.scores)
            self.restored()

    def known_items(self) -> Array:
        return self.scores > 0

    def _sort_head(self, length: int) -> None:
        best = np.argsort(-self.scores, kind="stable")[:length]
        self._head, self._head_scores = np.zeros(length, np.int32), np.zeros(length)
        self._head[: len(best)], self._head_scores[: len(best)] = best, self.scores[best]
