"""Which items are candidates at each step: those in the catalogue, less those that the user has seen."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, kernel
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import CLICK, CLOSE, EXPIRY, ITEM, RATING
from streameval.engine.protocol.seen import Seen, SeenLists, add, has

# An item is absent until it appears, and again once it has been idle for too long.
_ABSENT, _PRESENT, _WITHDRAWN = 0, 1, 2
_SIZE, _EVER_LEFT = 0, 1

# Counting a long list's absent items at each step would take quadratic time. So the count is kept, and
# brought up to date from the catalogue's latest changes. One change costs as much as this many items.
_CHANGE_COST, _KEPT = 64, 4096
_COUNT = record_type(changes=np.int64, user=np.int32, absent=np.int32)
_CHANGE = record_type(item=np.int32, by=np.int32)


class _Absences(NamedTuple):
    counts: Array
    """How many of a user's excluded items were absent after so many `changes`. Users share the rows."""
    latest: Array
    """A ring of the changes."""
    changes: Array


@inline
def _count_absent(absences: _Absences, statuses: Array, seen: SeenLists, user: int) -> int:
    span, count, changes = seen.lists.spans[2 * user], absences.counts[user % _KEPT], absences.changes[0]
    absent: int = 0
    if count.user == user + 1 and changes - count.changes <= min(_KEPT, span.length // _CHANGE_COST):
        absent += count.absent
        for number in range(count.changes, changes):
            change = absences.latest[number % _KEPT]
            absent -= change.by * has(seen, 2 * user, change.item)
    else:
        for place in range(span.start, span.start + span.length):
            absent += statuses[np.uint32(seen.lists.entries[np.uint64(place)])] != _PRESENT
    count.user, count.changes, count.absent = user + 1, changes, absent
    return absent


@inline
def _status_after(status: int, step: Record) -> int:
    if step.kind == ITEM and step.available:
        return _PRESENT if step.available > 0 else _WITHDRAWN
    if status == _WITHDRAWN:
        return _WITHDRAWN
    return _ABSENT if step.kind == EXPIRY else _PRESENT


@kernel
def _follow(
    statuses: Array,
    totals: Array,
    absences: _Absences,
    seen: SeenLists,
    excluded_up_to: int,
    steps: Array,
    start: int,
) -> int:
    """Each user has two lists: the items of the kinds of event up to `excluded_up_to`, and the rest."""
    for at in range(start, len(steps)):
        step = steps[at]
        if step.kind == CLOSE:
            continue
        if step.kind <= CLICK:
            excludes = step.kind <= excluded_up_to
            owner, other = 2 * step.user + (not excludes), 2 * step.user + excludes
            span, new = seen.lists.spans[owner], not has(seen, owner, step.item)
            step.seen_start, step.seen_count = span.start, span.length * excludes
            step.repeat = not new or has(seen, other, step.item)
            step.reachable = statuses[step.item] == _PRESENT and (new or not excludes)
            step.candidates = totals[_SIZE] - step.seen_count
            counted = excludes and totals[_EVER_LEFT] > 0
            if counted:
                step.candidates += _count_absent(absences, statuses, seen, step.user)
            if not step.happens:
                continue
            if new and not add(seen, owner, step.item):
                return at
            if new and counted:
                absences.counts[step.user % _KEPT].absent += statuses[step.item] != _PRESENT
        before, after = statuses[step.item], _status_after(statuses[step.item], step)
        statuses[step.item] = after
        step.change = np.int8(after == _PRESENT) - np.int8(before == _PRESENT)
        totals[_SIZE] += step.change
        if step.change:
            change = absences.latest[absences.changes[0] % _KEPT]
            change.item, change.by = step.item, step.change
            absences.changes[0] += 1
        totals[_EVER_LEFT] |= after != _PRESENT
    return len(steps)


class Catalogue(Stateful):
    stored = ("statuses", "totals", "seen")
    by_item = ("statuses",)

    def __init__(self, exclude_seen: bool | None) -> None:
        """By default a rating excludes what the user has rated, and a click excludes nothing."""
        self._excluded_up_to = {None: RATING, True: CLICK, False: -1}[exclude_seen]
        self.statuses = np.zeros(0, np.uint8)
        self.totals = np.zeros(2, np.int64)
        self.seen = Seen()
        self.restored()

    def restored(self) -> None:
        self._absences = _Absences(np.zeros(_KEPT, _COUNT), np.zeros(_KEPT, _CHANGE), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return int(self.totals[_SIZE])

    def present(self) -> Array:
        return self.statuses == _PRESENT  # type: ignore[no-any-return]

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        self.totals[_SIZE] = np.count_nonzero(self.present())
        self.seen.drop(gone.users.runs(2), gone.items)
        self._absences.changes[0] += _KEPT + 1  # Every count is out of date.

    def candidates(self, user: int, exclude_seen: bool | None) -> Array:
        """For one user, now. By default it excludes the items that a step of a rating would."""
        allowed, spans = self.present(), self.seen.spans[2 * user : 2 * user + 2]
        for span in spans[: {None: 1, True: 2, False: 0}[exclude_seen]]:
            allowed[self.seen.entries[span["start"] : span["start"] + span["length"]]] = False
        return np.flatnonzero(allowed)

    def follow(self, steps: Array, users: int, items: int) -> None:
        """Fill in what the steps say of candidates. A held-out event leaves no trace."""
        self.statuses = grown(self.statuses, items)
        self.seen.tidy()
        done = 0
        while True:
            seen = self.seen.seen_lists(2 * users)
            done = _follow(
                self.statuses, self.totals, self._absences, seen, self._excluded_up_to, steps, done
            )
            if done == len(steps):
                return
            self.seen.extend()
