"""The items that go with the user's latest ones."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, grown
from streameval.core.compiled import inline, kernel
from streameval.core.outcomes import Outcomes
from streameval.core.ragged import Lists, Ragged
from streameval.core.steps import Steps
from streameval.models import latest
from streameval.models.base import Demand, ModelSettings
from streameval.models.latest import Limit
from streameval.models.ranking import accumulated, marks
from streameval.models.ranking.accumulated import LOWER_FIRST, NOBODY, AccumulatingModel, Sums
from streameval.models.ranking.marks import Candidates
from streameval.models.walk import walk


class _State(NamedTuple):
    histories: Lists
    pairs: Lists
    """Each item's latest partners, and how many users chose both."""
    counts: Array
    shrinkage: float
    neighbours: int
    recent: int
    history: int
    partners: int
    similarities: Sums
    scores: Sums
    scored_for: Array
    candidates: Candidates


@inline
def _score(state: _State, user: int) -> None:
    # One item's partners at a time, so these need no clearing.
    similarities, numbers = state.similarities.of, state.similarities.numbers
    accumulated.clear(state.scores)
    for item in latest.newest(state.histories, user, state.recent):
        partners, together = ragged.row(state.pairs, state.pairs.spans[item])
        for at, partner in enumerate(partners):
            norms = math.sqrt(state.counts[item] * state.counts[np.uint32(partner)]) + state.shrinkage
            similarities[np.uint32(partner)] = accumulated.rounded(min(1.0, together[at] / norms))
            numbers[at] = partner
        for other in accumulated.best(numbers[: len(partners)], similarities, state.neighbours, LOWER_FIRST):
            accumulated.add(state.scores, other, similarities[np.uint32(other)])
    state.scored_for[0] = user


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    if state.scored_for[0] != step.user:
        _score(state, step.user)
    outcome.informed = state.scores.size[0] > 0 and state.pairs.spans[step.item].length > 0
    accumulated.answer_from(state.candidates, state.scores, step, outcome, top)
    return True


@inline
def _pair(state: _State, item: int, earlier: Array) -> bool:
    """Count `item` with each of the user's `earlier` ones, or with none if there is no room."""
    pairs = state.pairs
    roomy = latest.reserve(pairs, pairs.spans[item], len(earlier), state.partners)
    for other in earlier:
        roomy &= latest.reserve(pairs, pairs.spans[other], 1, state.partners)
    if roomy:
        for other in earlier[::-1]:
            latest.bring_forward(pairs, pairs.spans[item], other, state.partners)
            latest.bring_forward(pairs, pairs.spans[other], item, state.partners)
        state.counts[item] += 1
    return roomy


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        histories, span = state.histories, state.histories.spans[step.user]
        if not latest.reserve(histories, span, 1, state.history):
            return False
        is_new = ragged.find(histories, span, step.item) == span.length
        if is_new and not _pair(state, step.item, latest.newest(histories, step.user, state.history)):
            return False
        latest.bring_forward(histories, span, step.item, state.history)
        state.scored_for[0], outcome.learnt = NOBODY, True
    marks.follow_catalogue(state.candidates, step)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class ItemKNN(AccumulatingModel):
    """Scores an item by its summed cosines with those of the user's `recent` positives that it neighbours.

    A positive pairs with the user's latest `history`. An item keeps count of its latest `partners`, of
    which the most similar are its `neighbours`. `shrinkage` is added to the cosine's denominator.
    """

    kind = "item_knn"
    stored = ("histories", "pairs", "counts", "available")
    by_item = ("counts",)

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        neighbours: Limit = 100
        recent: Limit = 3
        history: Limit = 5
        partners: Limit = 100
        shrinkage: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 50.0

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.histories, self.pairs = (
            Ragged(by="users", of="items"),
            Ragged(with_values=True, by="items", of="items"),
        )
        self.counts = np.zeros(0)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        items, chosen = len(steps.items), self.settings
        self.counts = grown(self.counts, items)
        similarities, scores = self.sums(items, items)
        state = _State(
            histories=self.histories.lists(len(steps.users)),
            pairs=self.pairs.lists(items),
            counts=self.counts,
            shrinkage=float(chosen.shrinkage),
            neighbours=chosen.neighbours,
            recent=chosen.recent,
            history=chosen.history,
            partners=chosen.partners,
            similarities=similarities,
            scores=scores,
            scored_for=self._scored_for,
            candidates=self.candidates(steps),
        )
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):
            latest.grow_full(self.histories, self.pairs)
        return stop

    def known_items(self) -> Array:
        return self.pairs.holds()
