"""A growing list of numbers for each user or item, all in one array."""

from typing import Literal, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streameval.core import simd
from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, integer, kernel
from streameval.core.gone import Gone, Numbers
from streameval.core.state import Stateful

SPAN = record_type(start=np.int64, length=np.int32, room=np.int32)
Side = Literal["users", "items"] | None


class Lists(NamedTuple):
    """A `Ragged` as kernels take it."""

    spans: Array
    entries: Array
    values: Array
    used: Array


class Ragged(Stateful):
    """A list that outgrows its room moves to half as much again. Its old place stays as it was, so until
    the next `grow`, `entries[start:start + length]` of an earlier moment still reads as it did then.
    """

    stored = ("spans", "entries", "values", "used")

    def __init__(self, with_values: bool = False, by: Side = None, of: Side = None) -> None:
        """`by` says whose lists they are, and `of` what their entries are, so that they can be forgotten."""
        self._sides = by, of
        self.spans = np.zeros(0, SPAN)
        self.entries = np.zeros(1024, np.int32)
        self.values = np.zeros(len(self.entries) if with_values else 0, np.float64)
        self.used = np.zeros(1, np.int64)

    def lists(self, owners: int) -> Lists:
        self.spans = grown(self.spans, owners)
        return Lists(self.spans, self.entries, self.values, self.used)

    def holds(self) -> Array:
        """For each number up to the highest, whether any list has it."""
        held = np.zeros(self.entries[: self.used[0]].max(initial=0) + 1, np.bool_)
        _note_entries(self.spans, self.entries, held)
        return held

    def grow(self) -> None:
        """Call when `make_room` has failed. The lists move to a new array, with no gaps between them."""
        old = self.lists(0)
        size = int(self.spans["room"].sum()) * 3 // 2 + 2 * int(self.spans["room"].max(initial=0)) + 4096
        self.entries, self.values = np.zeros(size, np.int32), np.zeros(size * bool(len(self.values)))
        _repack(old, self.lists(0))

    def forget(self, gone: Gone) -> None:
        self.drop(*(getattr(gone, side) if side else Numbers() for side in self._sides))

    def drop(self, owners: Numbers, entries: Numbers) -> None:
        """Empty these owners' lists, and take these entries out of the rest. No copy of them stays."""
        if (owners or entries) and self.used[0]:
            owners.clear(self.spans)
            if entries:
                _strike(self.lists(0), entries.mask)
            self.grow()
            self.restored()


@inline
def _move(old: Lists, span: Record, new: Lists, room: int) -> None:
    start = new.used[0]
    for at in range(span.length):
        new.entries[start + at] = old.entries[span.start + at]
    for at in range(span.length if len(old.values) else 0):
        new.values[start + at] = old.values[span.start + at]
    span.start, span.room = start, room
    new.used[0] += room


@kernel
def _repack(old: Lists, new: Lists) -> None:
    new.used[0] = 0
    for span in old.spans:
        _move(old, span, new, integer(span.room))


@kernel
def _strike(lists: Lists, struck: Array) -> None:
    for span in lists.spans:
        end = span.start
        for at in range(span.start, span.start + span.length):
            if not struck[min(lists.entries[at], len(struck) - 1)]:
                lists.entries[end] = lists.entries[at]
                if len(lists.values):
                    lists.values[end] = lists.values[at]
                end += 1
        span.length = end - span.start


@kernel
def _note_entries(spans: Array, entries: Array, held: Array) -> None:
    for span in spans:
        for at in range(span.start, span.start + span.length):
            held[entries[at]] = True


@inline
def make_room(lists: Lists, span: Record) -> bool:
    """Make room for one more entry, unless the array itself is full."""
    if span.length < span.room:
        return True
    room = span.room + max(2, span.room // 2)
    if lists.used[0] + room + simd.ROW > len(lists.entries):  # `find` reads whole vectors.
        return False
    _move(lists, span, lists, room)
    return True


@inline
def find_within(lists: Lists, start: int, length: int, entry: int) -> int:
    like = simd.zero_row()
    wanted = simd.splat(like, np.int32(entry))
    for at in range(0, length, simd.ROW):
        matches = simd.equal(simd.load(like, lists.entries, start + at), wanted)
        if matches:
            return min(length, at + integer(trailing_zeros(matches)))
    return length


@inline
def find(lists: Lists, span: Record, entry: int) -> int:
    """The place of `entry` in its list, or the list's length."""
    return find_within(lists, span.start, integer(span.length), entry)


@inline
def row(lists: Lists, span: Record) -> tuple[Array, Array]:
    """One list's entries and values."""
    stop = span.start + span.length
    return lists.entries[span.start : stop], lists.values[span.start : stop]
