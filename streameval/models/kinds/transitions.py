"""What others chose next after the user's latest item."""

from typing import NamedTuple

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, grown
from streameval.core.compiled import inline, kernel
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.ragged import Lists, Ragged
from streameval.core.steps import Steps
from streameval.models.base import Demand, ModelSettings
from streameval.models.ranking import marks, sorted_rows
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.models.walk import walk


class _State(NamedTuple):
    latest: Array
    """Each user's latest positive, plus one. Row 0 of `followers` stays empty, for users without one."""
    followers: Lists
    candidates: Candidates


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    span = state.followers.spans[state.latest[step.user]]
    outcome.informed = span.length > 0
    sorted_rows.answer_from(state.candidates, state.followers, span, step, outcome, top)
    return True


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        followers, latest = state.followers, state.latest[step.user]
        if latest:
            span = followers.spans[latest]
            place = ragged.find(followers, span, step.item)
            if place == span.length:
                if not ragged.make_room(followers, span):
                    return False
                followers.values[span.start + place] = 0
                span.length += 1
            # Swapping with the first of its equals keeps the row sorted.
            items, counts = ragged.row(followers, span)
            first = sorted_rows.first_not_above(counts, counts[place])
            items[place] = items[first]
            items[first] = step.item
            counts[first] += 1
        state.latest[step.user] = step.item + 1
        outcome.learnt = True
    marks.follow_catalogue(state.candidates, step)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class Transitions(SortedModel):
    """Scores an item by how often it directly followed the user's latest positive, for anyone."""

    kind = "transitions"
    stored = ("latest", "followers", "available")
    by_user = ("latest",)

    def __init__(self, settings: ModelSettings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.latest = np.zeros(0, np.int32)
        self.followers = Ragged(with_values=True)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.latest = grown(self.latest, len(steps.users))
        state = _State(self.latest, self.followers.lists(len(steps.items) + 1), self.candidates(steps))
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):
            self.followers.grow()
        return stop

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.items.plus_one().replace(self.latest, 0)
        self.followers.drop(gone.items.plus_one(), gone.items)

    def known_items(self) -> Array:
        return self.followers.holds()
