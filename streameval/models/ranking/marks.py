"""Which items a request may be offered, for the models that take requests one by one.

Marking what a user has seen takes as long as their history. So the few users who cost the most keep
their marks from one request to the next, each in a bit of every item.
"""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, record_type
from streameval.core.compiled import inline, subroutine

SLOTS = 8
"""Slot 0 is whoever asked last. Each of the others has the bit of its number."""

STATUS = record_type(
    seen_by=np.int32,  # The last user in slot 0 to have seen the item.
    kept=np.uint8,
    available=np.bool_,
)
HOLDER = record_type(
    user=np.int32,  # Plus one, here and in `seen_by`.
    marked=np.int32,  # How many of their seen items.
    turn=np.int64,  # Rises with each new holder.
    used=np.int64,  # The latest event's number; in slot 0, the marks made since a slot changed hands.
)
NOTHING_SEEN = -(1 << SLOTS)
_LONG = 256


class Candidates(NamedTuple):
    items: Array
    holders: Array
    seen: Array


@inline
def follow_catalogue(candidates: Candidates, step: Record) -> None:
    if step.change:
        candidates.items[step.item].available = step.change > 0


@subroutine
def slot_for(candidates: Candidates, step: Record) -> int:
    """The slot that the step's user now holds."""
    holders, slot = candidates.holders, 0
    if step.seen_count > _LONG:
        stalest = 1
        for other in range(1, SLOTS):
            slot = other if holders[other].user == step.user + 1 else slot
            stalest = other if holders[other].used < holders[stalest].used else stalest
        if slot == 0 and holders[0].user != step.user + 1:
            holders[0].used += step.seen_count
            if holders[0].used > SLOTS * len(candidates.items):  # Enough to pay for a pass over the items.
                slot, holders[0].used = stalest, 0
                for status in candidates.items:
                    status.kept &= ~(1 << slot)
    holder = holders[slot]
    if slot:
        holder.used = step.number
    if holder.user != step.user + 1:
        holder.user, holder.marked, holder.turn = step.user + 1, 0, holder.turn + 1
    return slot


@inline
def mark_of(candidates: Candidates, slot: int) -> int:
    return -(1 << slot) if slot else candidates.holders[0].user


@subroutine
def mark_seen(candidates: Candidates, step: Record) -> int:
    """The mark that `has_seen` and `is_candidate` take."""
    if step.seen_count == 0:
        return NOTHING_SEEN
    slot = slot_for(candidates, step)
    holder, items, user = candidates.holders[slot], candidates.items, step.user + 1
    for item in candidates.seen[step.seen_start + holder.marked : step.seen_start + step.seen_count]:
        if slot:
            items[np.uint32(item)].kept |= 1 << slot
        else:
            items[np.uint32(item)].seen_by = user
    holder.marked = step.seen_count
    return mark_of(candidates, slot)


@inline
def has_seen(status: Record, mark: int) -> bool:
    return (status.seen_by == mark) | (status.kept & max(-mark, 0) != 0)  # type: ignore[no-any-return]


@inline
def is_candidate(candidates: Candidates, item: int, mark: int) -> bool:
    status = candidates.items[np.uint32(item)]
    return status.available & (not has_seen(status, mark))  # type: ignore[no-any-return]
