"""Ranking for models that give one score to a whole group of items. Group 0 is for items without any."""

from typing import NamedTuple

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, Record, record_type
from streameval.core.compiled import inline, integer, subroutine
from streameval.core.ragged import Lists
from streameval.core.steps import asks_ranking
from streameval.models.ranking import accumulated, marks, sorted_rows
from streameval.models.ranking.accumulated import Sums
from streameval.models.ranking.marks import Candidates

SEEN = record_type(
    turn=np.int64,  # The rest holds only in this turn of the slot.
    members=np.int32,  # How many of a group's members the slot's user has seen.
    leading=np.int32,  # They have seen at least this many from its start.
)
_NO_SLOT = -1


class Groups(NamedTuple):
    of: Array
    """Each item's group."""
    members: Lists
    """Each group's items that are in the catalogue, by number."""
    seen: Array
    """A row for each group, and a column for each slot of the marks."""
    candidates: Candidates


@inline
def _seen_in(groups: Groups, group: int, slot: int) -> Record:
    seen, turn = groups.seen[np.uint32(group), slot], groups.candidates.holders[slot].turn
    if seen.turn != turn:
        seen.turn, seen.members, seen.leading = turn, 0, 0
    return seen


@subroutine
def _enrol(groups: Groups, item: int, change: int) -> None:
    """Add an item to its group's members (1) or remove it (-1), if it is in the catalogue."""
    group, status = groups.of[item], groups.candidates.items[item]
    if group == 0 or not status.available:
        return
    span, entries = groups.members.spans[group], groups.members.entries
    start, end = span.start, span.start + span.length
    place = end
    while start < place:
        middle = (start + place) >> 1
        start, place = (middle + 1, place) if entries[middle] < item else (start, middle)
    if change > 0:
        for at in range(end, place, -1):
            entries[np.uint64(at)] = entries[np.uint64(at - 1)]
        entries[place] = item
    else:
        for at in range(place, end - 1):
            entries[np.uint64(at)] = entries[np.uint64(at + 1)]
    span.length += change
    for slot in range(marks.SLOTS):
        seen = _seen_in(groups, group, slot)
        seen.members += change * marks.has_seen(status, marks.mark_of(groups.candidates, slot))
        seen.leading = min(seen.leading, place - span.start)


@subroutine
def follow(groups: Groups, step: Record, group: int) -> bool:
    """Follow the catalogue, and put the step's item in `group`. Returns False for want of room."""
    if group and not ragged.make_room(groups.members, groups.members.spans[group]):
        return False
    _enrol(groups, step.item, integer(-1))
    groups.of[step.item] = group
    marks.follow_catalogue(groups.candidates, step)
    _enrol(groups, step.item, integer(1))
    return True


@inline
def _count_seen(groups: Groups, step: Record) -> int:
    """Count each group's seen members, before they are marked. Returns the user's slot."""
    if step.seen_count == 0:
        return _NO_SLOT
    candidates = groups.candidates
    slot = marks.slot_for(candidates, step)
    for at in range(candidates.holders[slot].marked, step.seen_count):
        item = np.uint32(candidates.seen[step.seen_start + at])
        _seen_in(groups, groups.of[item], slot).members += candidates.items[item].available
    return slot


@inline
def _fill_list(groups: Groups, scores: Sums, slot: int, mark: int, top: Array) -> None:
    scored, last = accumulated.held(scores), len(top) - 1
    accumulated.sort_best(scored, scores.of, len(top))  # So that few items are placed only to be ousted.
    listed = 0
    for group in scored:
        score = scores.of[group]
        if listed > last and score < scores.of[groups.of[top[last]]]:
            continue
        members = ragged.row(groups.members, groups.members.spans[group])[0]
        seen = _seen_in(groups, group, max(slot, 0))
        for at in range(seen.leading * (slot != _NO_SLOT), len(members)):
            item, place = members[at], listed
            if not marks.is_candidate(groups.candidates, item, mark):
                seen.leading += at == seen.leading
                continue
            while place and accumulated.beats(
                score, item, scores.of[groups.of[top[place - 1]]], top[place - 1]
            ):
                place -= 1
                if place < last:
                    top[place + 1] = top[place]
            if place > last:
                break
            top[place], listed = item, min(listed + 1, len(top))


@subroutine
def answer_from(groups: Groups, scores: Sums, step: Record, outcome: Record, top: Array) -> None:
    outcome.score = scores.of[groups.of[step.item]]
    if not asks_ranking(step):
        return
    slot = _count_seen(groups, step)
    mark = marks.mark_seen(groups.candidates, step)
    if step.cap and step.reachable:
        above = at_least = 0
        for group in accumulated.held(scores):
            seen = 0 if slot == _NO_SLOT else _seen_in(groups, group, slot).members
            size = groups.members.spans[group].length - seen
            above += size * (scores.of[group] > outcome.score)
            at_least += size * (scores.of[group] >= outcome.score)
        sorted_rows.set_rank(step, outcome, above, at_least)
    if step.listed and len(top):
        _fill_list(groups, scores, slot, mark, top)
