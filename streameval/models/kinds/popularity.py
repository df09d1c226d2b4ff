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
from streameval.core.steps import Steps, asks_ranking
from streameval.models.base import Demand, ModelSettings
from streameval.models.ranking import marks, sorted_rows
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.models.walk import walk

_PROGRESS = record_type(origin=np.int64, scored=np.int64)
_BLOCK, _MANY_SEEN = 64, 512


class _State(NamedTuple):
    scores: Array
    """Counts; with a half-life, the logarithm of a sum in which later events weigh more. Both only rise."""
    head: Array
    """The best items, by score and then by number. Keeping all items in order would cost too much."""
    head_scores: Array
    spent: Array
    """For each block of the head, a bit for each slot of the marks whose user has no candidate in it."""
    turns: Array
    """The slots' turns for which that holds."""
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


@subroutine
def _answer_by_blocks(state: _State, length: int, step: Record, outcome: Record, top: Array) -> bool:
    """For a user who may have seen most of the head. Returns whether the list is full."""
    candidates, slot = state.candidates, marks.slot_for(state.candidates, step)
    mark, bit, turn = marks.mark_seen(candidates, step), 1 << slot, candidates.holders[slot].turn
    if state.turns[slot] != turn:
        state.turns[slot] = turn
        for block in range(len(state.spent)):
            state.spent[block] &= ~bit
    wanted, cap, listed, above, at_least = len(top) * step.listed, step.cap * step.reachable, 0, 0, 0
    for block in range((length + _BLOCK - 1) // _BLOCK):
        if state.spent[np.uint64(block)] & bit:
            continue
        if listed >= wanted and (above >= cap or state.head_scores[block * _BLOCK] < outcome.score):
            break
        before = listed
        for at in range(block * _BLOCK, min((block + 1) * _BLOCK, length)):
            if marks.is_candidate(candidates, state.head[at], mark):
                if listed < wanted:
                    top[listed] = state.head[at]
                listed += 1
                above += state.head_scores[at] > outcome.score
                at_least += state.head_scores[at] >= outcome.score
        state.spent[block] |= bit * (listed == before)
    if cap:
        sorted_rows.set_rank(step, outcome, above, at_least)
    return listed >= wanted  # type: ignore[no-any-return]


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    scored, ranks = state.progress[0].scored, step.cap > 0 and step.reachable
    head, whole = state.head[:scored], scored <= len(state.head)
    outcome.score = state.scores[step.item]
    outcome.informed = outcome.score > 0
    if not asks_ranking(step):
        return True
    if step.seen_count > _MANY_SEEN:
        full = _answer_by_blocks(state, len(head), step, outcome, top)
    else:
        full = not step.listed or sorted_rows.fill_list(state.candidates, head, step, top)
        if ranks:
            sorted_rows.find_rank(state.candidates, head, state.head_scores, step, outcome)
    if not (full or whole):
        return False
    if ranks and not whole and outcome.above < step.cap and outcome.score <= state.head_scores[-1]:
        if step.cap <= len(head) and outcome.score < state.head_scores[-1]:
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
    if step.change > 0 and state.scores[step.item] > 0:
        length = min(state.progress[0].scored, len(state.head))
        state.spent[_place(state, length, step.item, state.scores[step.item]) // _BLOCK] = 0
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
                for block in range(target // _BLOCK, source // _BLOCK + 1):
                    state.spent[block] = 0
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
        head = (self._head, self._head_scores, self._spent, self._turns)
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
        self._spent, self._turns = np.zeros(length // _BLOCK + 1, np.uint8), np.zeros(marks.SLOTS, np.int64)
