"""A fresh shuffle of the candidates for every request."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, kernel
from streameval.core.draws import draw, draw_below, draw_fraction, stream_key
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Steps, asks_ranking
from streameval.models.base import Demand, ModelSettings
from streameval.models.ranking import marks
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.models.walk import walk


class _State(NamedTuple):
    key: np.uint64
    deck: Array
    """Every item's number, in order. A request shuffles as much of it as it needs, and puts it back."""
    size: Array
    """How much of the deck has been in the catalogue."""
    candidates: Candidates


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    key, deck, size = draw(state.key, step.number), state.deck, state.size[0]
    outcome.score = draw_fraction(draw(key, -2), step.item)
    if not asks_ranking(step):
        return True
    outcome.ranked, outcome.above = step.cap > 0 and step.reachable, step.cap
    listed, sought = len(top) if step.listed else 0, step.cap if outcome.ranked else 0
    mark, dealt, place = marks.mark_seen(state.candidates, step), 0, 0
    while dealt < size and place < max(listed, sought):
        other = dealt + draw_below(key, dealt, size - dealt)
        item = deck[other]
        deck[other], deck[dealt] = deck[dealt], item
        dealt += 1
        if marks.is_candidate(state.candidates, item, mark):
            if place < listed:
                top[place] = item
            if item == step.item and place < sought:
                outcome.above, sought = place, 0
            place += 1
    for at in range(dealt):
        if deck[at] >= dealt:
            deck[deck[at]] = deck[at]
        deck[at] = at
    return True


@inline
def _learn(state: _State, step: Record, _: Record) -> bool:
    marks.follow_catalogue(state.candidates, step)
    if step.change:
        state.size[0] = max(state.size[0], step.item + 1)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class Random(SortedModel):
    """Ranks at random: the floor that any model must beat, and the ceiling of coverage."""

    kind = "random"
    stored = ("size", "available")

    def __init__(self, settings: ModelSettings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self._key = stream_key(settings.seed, self.kind)
        self._deck = np.zeros(0, np.int32)
        self.size = np.zeros(1, np.int64)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        if len(self._deck) < len(steps.items):
            self._deck = np.arange(2 * len(steps.items), dtype=np.int32)
        return _run(
            _State(self._key, self._deck, self.size, self.candidates(steps)), steps.rows, outcomes, start
        )

    def known_items(self) -> Array:
        return np.ones(self.size[0], np.bool_)
