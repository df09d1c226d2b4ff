"""The items that each user has had, in order, and a quick test of whether one is among them."""

from typing import NamedTuple

from streameval.core import ragged
from streameval.core.arrays import grown
from streameval.core.compiled import inline, kernel, subroutine
from streameval.core.pairs import SCANNED, Pairs, enter, slot_of
from streameval.core.ragged import Lists, Ragged


class SeenLists(NamedTuple):
    lists: Lists
    pairs: Pairs


@subroutine
def has(seen: SeenLists, owner: int, item: int) -> bool:
    span = seen.lists.spans[owner]
    scanned = min(span.length, SCANNED)
    if ragged.find_within(seen.lists, span.start, scanned, item) < scanned:
        return True
    return span.length > SCANNED and seen.pairs.slots[slot_of(seen.pairs, owner, item)] != 0  # type: ignore[no-any-return]


@inline
def add(seen: SeenLists, owner: int, item: int) -> bool:
    """Returns False if there is no room."""
    span = seen.lists.spans[owner]
    if seen.pairs.room[0] <= 0 or not ragged.make_room(seen.lists, span):
        return False
    if span.length >= SCANNED:
        enter(seen.pairs, owner, item)
    seen.lists.entries[span.start + span.length] = item
    span.length += 1
    return True


@kernel
def _hash_all(seen: SeenLists) -> None:
    for owner in range(len(seen.lists.spans)):
        span = seen.lists.spans[owner]
        for at in range(span.start + SCANNED, span.start + span.length):
            enter(seen.pairs, owner, seen.lists.entries[at])


class Seen(Ragged):
    def __init__(self) -> None:
        super().__init__()
        self.restored()

    def restored(self) -> None:
        self._pairs = Pairs.for_lists(self.spans)
        if self.used[0]:
            _hash_all(self.seen_lists(0))

    def seen_lists(self, owners: int) -> SeenLists:
        return SeenLists(self.lists(owners), self._pairs)

    def tidy(self) -> None:
        """Between batches, when no step points into the lists, is the only time that they may be packed."""
        if 5 * self.used[0] > 4 * len(self.entries):
            self.grow()

    def extend(self) -> None:
        """Call when `add` has failed. Every list stays where it is."""
        if self._pairs.room[0] <= 0:
            self.restored()
        else:
            self.entries = grown(self.entries, len(self.entries) + 65_536)
