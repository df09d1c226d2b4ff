"""The user's own latest items."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec

from streameval.core import ragged
from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, kernel
from streameval.core.outcomes import Outcomes
from streameval.core.ragged import Lists, Ragged
from streameval.core.steps import Steps
from streameval.models.base import Demand, ModelSettings
from streameval.models.ranking import marks, sorted_rows
from streameval.models.ranking.marks import Candidates
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.models.walk import walk


class _State(NamedTuple):
    recent: Lists
    length: int
    candidates: Candidates


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    span = state.recent.spans[step.user]
    outcome.informed = span.length > 0
    place = ragged.find(state.recent, span, step.item)
    sorted_rows.answer_from(state.candidates, state.recent, span, place, step, outcome, top)
    return True


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        span = state.recent.spans[step.user]
        place = min(ragged.find(state.recent, span, step.item), state.length - 1)
        if place == span.length:
            if not ragged.make_room(state.recent, span):
                return False
            span.length += 1
        items, scores = ragged.row(state.recent, span)
        sorted_rows.move_up(items, scores, place, 0, step.item, step.number + 1)
        outcome.learnt = True
    marks.follow_catalogue(state.candidates, step)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class RecentlyViewed(SortedModel):
    """Recommends the user's last `length` positives, newest first. Of use only where seen items count."""

    kind = "recently_viewed"
    stored = ("recent", "available")

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        length: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.recent = Ragged(with_values=True, by="users", of="items")

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        state = _State(self.recent.lists(len(steps.users)), self.settings.length, self.candidates(steps))
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):
            self.recent.grow()
        return stop

    def known_items(self) -> Array:
        return self.recent.holds()
