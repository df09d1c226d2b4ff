"""The kernel that credits each click, rating and purchase to at most one served list."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, record_type
from streameval.core.compiled import inline, kernel, subroutine
from streameval.core.events import Kind
from streameval.core.steps import CLICK, RATING

CLICKED, LIKED, FOLLOWED, RATED = 1, 2, 4, 8
"""The marks on a shown item."""
FATES = ("credited", "repeated", "late", "orphan", "early", "waiting")
"""An action has one of the first four, or is waiting for its list. The early ones were waiting once."""
_CREDITED, _REPEATED, _LATE, _ORPHAN, _EARLY, WAITING = range(6)
_LIST = int(Kind.LIST)
_MOST_SEARCHED = 200

# Lists and waiting actions are numbered for ever. A link is such a number plus one, so that 0 is none, and
# a chain of links ends where it reaches a row that has been dropped. Nothing is ever unlinked.
LIST = record_type(
    id=np.int64,  # A fingerprint, or 0.
    stated=np.int64,  # Its own time, which is before the clock if it came late.
    same_bucket=np.int64,
    same_user=np.int64,
    revenue=np.float64,
    length=np.int32,
    key=np.int32,  # Its cell and its user's group. In another lane, the complement of that.
    user=np.int32,
    unit=np.int32,  # Its user's row in an experiment, or -1.
    offset=np.int32,  # The positions above its first item.
    bought=np.bool_,
    ordered=np.bool_,
    shadowed=np.bool_,
)
EVENT = record_type(
    list=np.int64,  # The fingerprint of the list that it is or names, or 0.
    bucket=np.int64,
    same_bucket=np.int64,
    clock=np.int64,
    stated=np.int64,
    open_from=np.int64,  # The first list that is open to clicks, and the first that is open at all.
    kept_from=np.int64,
    value=np.float64,
    rating=np.float64,
    user=np.int32,
    former=np.int32,  # The user that its anonymous id was before the login, or -1.
    item=np.int32,
    kind=np.uint8,
    purchase=np.bool_,
    liked=np.bool_,
    done=np.bool_,
)
PERSON = record_type(latest=np.int64, former=np.int32)
RATING_CREDIT = record_type(row=np.int64, list=np.int64, slot=np.int64, rating=np.float64)
PROGRESS = record_type(
    opened=np.int64, first_waiting=np.int64, end_waiting=np.int64, ratings=np.int64, row=np.int64
)


class State(NamedTuple):
    lists: Array
    starts: Array
    first_list: int
    items: Array
    marks: Array
    first_slot: int
    waiting: Array
    waiting_base: int
    list_heads: Array
    waiting_heads: Array
    people: Array
    fates: Array
    ratings: Array
    progress: Array


@inline
def _slot(state: State, number: int, item: int) -> int:
    start = state.starts[number - state.first_list] - state.first_slot
    for slot in range(start, start + state.lists[number - state.first_list].length):
        if state.items[slot] == item:
            return slot
    return -1


@subroutine
def _credit(state: State, action: Record, number: int, open_from: int) -> None:
    slot = _slot(state, number, action.item) if number >= 0 else -1
    if slot < 0:
        state.fates[_ORPHAN] += 1
        return
    served, marks, is_open = state.lists[number - state.first_list], state.marks[slot], number >= open_from
    if action.kind == RATING:
        fate, new = _REPEATED if marks & RATED else _CREDITED, RATED | LIKED * (action.liked and is_open)
        progress = state.progress[0]
        if fate == _CREDITED:
            credit = state.ratings[progress.ratings]
            credit.row, credit.list, credit.rating = progress.row, number, action.rating
            credit.slot = slot + state.first_slot
            progress.ratings += 1
    elif action.purchase:
        fate, new = _CREDITED, CLICKED * is_open
        served.bought = True
        served.revenue += action.value
    else:
        fate, new = _LATE if not is_open else _REPEATED if marks & CLICKED else _CREDITED, CLICKED * is_open
    state.marks[slot] = marks | new | FOLLOWED
    state.fates[fate] += 1


@subroutine
def _latest_with_item(state: State, action: Record, user: int) -> int:
    number = state.people[user].latest - 1 if user >= 0 else -1
    for _ in range(_MOST_SEARCHED):
        if number < action.kept_from:
            break
        served = state.lists[number - state.first_list]
        if served.stated <= action.stated and _slot(state, number, action.item) >= 0:
            return number
        number = served.same_user - 1
    return -1


@inline
def _named(state: State, action: Record) -> int:
    number = state.list_heads[action.bucket] - 1
    while number >= action.kept_from and state.lists[number - state.first_list].id != action.list:
        number = state.lists[number - state.first_list].same_bucket - 1
    return number if number >= action.kept_from else -1


@inline
def _open(state: State, event: Record) -> None:
    progress = state.progress[0]
    number = progress.opened
    progress.opened += 1
    served = state.lists[number - state.first_list]
    if event.user >= 0:
        served.same_user, state.people[event.user].latest = state.people[event.user].latest, number + 1
    if event.list:
        served.same_bucket, state.list_heads[event.bucket] = state.list_heads[event.bucket], number + 1
        place = state.waiting_heads[event.bucket] - 1
        while place >= progress.first_waiting:
            action = state.waiting[place - state.waiting_base]
            if action.list == event.list and not action.done:
                # The models have learnt from the action, so they would know the answer.
                action.done, served.shadowed = True, False
                state.fates[_EARLY] += 1
                state.fates[WAITING] -= 1
                _credit(state, action, number, event.open_from)
            place = action.same_bucket - 1


@kernel
def credit(state: State, events: Array, horizon: int, most_waiting: int) -> None:
    """`state` already holds the lists among `events`, and has room for every action to wait."""
    progress = state.progress[0]
    for row in range(len(events)):
        event, progress.row = events[row], row
        while progress.first_waiting < progress.end_waiting:
            oldest = state.waiting[progress.first_waiting - state.waiting_base]
            crowded = progress.end_waiting - progress.first_waiting > most_waiting
            if not crowded and oldest.clock >= event.clock - horizon:
                break
            state.fates[_ORPHAN] += not oldest.done
            state.fates[WAITING] -= not oldest.done
            progress.first_waiting += 1
        if event.former >= 0:
            state.people[event.user].former = event.former + 1
        if event.kind == _LIST:
            _open(state, event)
        elif event.kind <= CLICK:
            if event.list:
                number = _named(state, event)
            else:
                own = _latest_with_item(state, event, np.int64(event.user))  # type: ignore[arg-type]
                number = max(own, _latest_with_item(state, event, state.people[event.user].former - 1))
            if number >= 0 or not event.list:
                _credit(state, event, number, event.open_from)
            else:
                event.same_bucket = state.waiting_heads[event.bucket]
                state.waiting[progress.end_waiting - state.waiting_base] = event
                progress.end_waiting += 1
                state.waiting_heads[event.bucket] = progress.end_waiting
                state.fates[WAITING] += 1
