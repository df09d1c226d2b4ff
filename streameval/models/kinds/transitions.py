"""What others chose next after the user's latest item."""

from typing import NamedTuple

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, grown
from streameval.core.compiled import inline, integer, kernel, subroutine
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.pairs import SCANNED, Pairs, enter, slot_of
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
    pairs: Pairs
    places: Array
    """For each slot of `pairs`, the item's place in its row, unless it has since moved to the front."""
    candidates: Candidates


@subroutine
def _find(state: _State, latest: int, item: int) -> int:
    """The item's place in the row, or the row's length."""
    span = state.followers.spans[latest]
    place = ragged.find_within(state.followers, span.start, min(integer(span.length), SCANNED), item)
    if place == SCANNED:
        slot = slot_of(state.pairs, latest, item)
        place = state.places[slot] if state.pairs.slots[slot] else span.length
    return place


@inline
def _put(state: _State, latest: int, place: int, item: int) -> None:
    state.followers.entries[state.followers.spans[latest].start + place] = item
    if place >= SCANNED:
        state.places[enter(state.pairs, latest, item)] = place


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    latest = state.latest[step.user]
    span, place = state.followers.spans[latest], _find(state, latest, step.item)
    outcome.informed = span.length > 0
    sorted_rows.answer_from(state.candidates, state.followers, span, place, step, outcome, top)
    return True


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        followers, latest = state.followers, state.latest[step.user]
        if latest:
            span, place = followers.spans[latest], _find(state, latest, step.item)
            if state.pairs.room[0] <= 0 or (place == span.length and not ragged.make_room(followers, span)):
                return False
            if place == span.length:
                followers.values[span.start + place] = 0
                span.length += 1
            # Swapping with the first of its equals keeps the row sorted.
            items, counts = ragged.row(followers, span)
            first = sorted_rows.first_not_above(counts[:place], counts[place])
            if first < place:
                _put(state, latest, place, items[first])
            _put(state, latest, first, step.item)
            counts[first] += 1
        state.latest[step.user] = step.item + 1
        outcome.learnt = True
    marks.follow_catalogue(state.candidates, step)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


@kernel
def _note_places(followers: Lists, pairs: Pairs, places: Array) -> None:
    for latest in range(len(followers.spans)):
        span = followers.spans[latest]
        for place in range(SCANNED, span.length):
            places[enter(pairs, latest, followers.entries[span.start + place])] = place


class Transitions(SortedModel):
    """Scores an item by how often it directly followed the user's latest positive, for anyone."""

    kind = "transitions"
    stored = ("latest", "followers", "available")
    by_user = ("latest",)

    def __init__(self, settings: ModelSettings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.latest = np.zeros(0, np.int32)
        self.followers = Ragged(with_values=True)
        self.restored()

    def restored(self) -> None:
        self._pairs = Pairs.for_lists(self.followers.spans)
        self._places = np.zeros(len(self._pairs.slots), np.int32)
        _note_places(self.followers.lists(0), self._pairs, self._places)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.latest = grown(self.latest, len(steps.users))
        followers = self.followers.lists(len(steps.items) + 1)
        state = _State(self.latest, followers, self._pairs, self._places, self.candidates(steps))
        stop = _run(state, steps.rows, outcomes, start)
        if self._pairs.room[0] <= 0:
            self.restored()
        elif stop < len(steps):
            self.followers.grow()
        return stop

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.items.plus_one().replace(self.latest, 0)
        self.followers.drop(gone.items.plus_one(), gone.items)
        if gone.items:
            self.restored()

    def known_items(self) -> Array:
        return self.followers.holds()
