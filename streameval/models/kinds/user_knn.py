"""What the most similar users chose."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, kernel
from streameval.core.gone import Gone, Numbers
from streameval.core.outcomes import Outcomes
from streameval.core.ragged import Lists, Ragged
from streameval.core.steps import Steps
from streameval.models import latest
from streameval.models.base import Demand, ModelSettings
from streameval.models.latest import Limit
from streameval.models.ranking import accumulated, marks
from streameval.models.ranking.accumulated import HIGHER_FIRST, NOBODY, AccumulatingModel, Sums
from streameval.models.ranking.marks import Candidates
from streameval.models.walk import walk


class _State(NamedTuple):
    histories: Lists
    audiences: Lists
    neighbours: int
    recent: int
    history: int
    audience: int
    similarities: Sums
    scores: Sums
    scored_for: Array
    candidates: Candidates


@inline
def _score(state: _State, user: int) -> None:
    similarities, own = state.similarities, latest.newest(state.histories, user, state.recent)
    accumulated.clear(similarities)
    accumulated.clear(state.scores)
    for item in own:
        accumulated.add_to_each(similarities, latest.newest(state.audiences, item, state.audience), 1.0)
    others = accumulated.held(similarities)
    for other in others:
        shared = similarities.of[np.uint32(other)] * (other != user)
        sizes = len(own) * state.histories.spans[np.uint32(other)].length
        similarities.of[np.uint32(other)] = accumulated.rounded(math.sqrt(shared * shared / sizes))
    for other in accumulated.best(others, similarities.of, state.neighbours, HIGHER_FIRST):
        if other != user:
            theirs = latest.newest(state.histories, other, state.history)
            accumulated.add_to_each(state.scores, theirs, similarities.of[other])
    state.scored_for[0] = user


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    if state.scored_for[0] != step.user:
        _score(state, step.user)
    outcome.informed = state.scores.size[0] > 0 and state.audiences.spans[step.item].length > 0
    accumulated.answer_from(state.candidates, state.scores, step, outcome, top)
    return True


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        history, audience = state.histories.spans[step.user], state.audiences.spans[step.item]
        if not (
            latest.reserve(state.histories, history, 1, state.history)
            and latest.reserve(state.audiences, audience, 1, state.audience)
        ):
            return False
        latest.bring_forward(state.histories, history, step.item, state.history)
        latest.bring_forward(state.audiences, audience, step.user, state.audience)
        state.scored_for[0], outcome.learnt = NOBODY, True
    marks.follow_catalogue(state.candidates, step)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class UserKNN(AccumulatingModel):
    """Scores an item by the summed cosines of the user's nearest `neighbours` who chose it.

    A user is their latest `history` positives. Neighbours are sought among the latest `audience` users
    of each of the user's `recent` positives.
    """

    kind = "user_knn"
    stored = ("histories", "audiences", "available")

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        neighbours: Limit = 100
        recent: Limit = 3
        history: Limit = 20
        audience: Limit = 100

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.histories, self.audiences = Ragged(by="users", of="items"), Ragged()

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        users, items, chosen = len(steps.users), len(steps.items), self.settings
        lists = self.histories.lists(users), self.audiences.lists(items)
        limits = chosen.neighbours, chosen.recent, chosen.history, chosen.audience
        similarities, scores = self.sums(users, items)
        state = _State(*lists, *limits, similarities, scores, self._scored_for, self.candidates(steps))
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):
            latest.grow_full(self.histories, self.audiences)
        return stop

    def forget(self, gone: Gone) -> None:
        """Nobody is the neighbour of a user whose whole history has gone."""
        super().forget(gone)
        self.audiences.drop(gone.items, Numbers(np.flatnonzero(self.histories.spans["length"] == 0)))

    def known_items(self) -> Array:
        return self.histories.holds()
