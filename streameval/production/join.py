"""Holds served lists while clicks and purchases may still come, and says when each closes."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import Kind
from streameval.core.fifo import Fifo
from streameval.core.gone import FORGOTTEN, Gone, Numbers
from streameval.core.ids import NO_ID
from streameval.core.state import Stateful
from streameval.core.steps import CLICK
from streameval.production import crediting
from streameval.production.crediting import EVENT, FATES, LIST, PERSON, PROGRESS, RATING_CREDIT, WAITING

CLICKS, PURCHASES = 0, 1
"""A list closes twice: to clicks, and later to purchases and ratings."""

_ITEMS_A_LIST = 25
_MOST_BUCKET_BITS = 22
_SLOTS_AT_ONCE = 2**17
# Nobody can choose ids that share a bucket under a factor that they do not know.
_FACTOR = np.uint64(secrets.randbits(64) | 1)


class Span(NamedTuple):
    """Consecutive lists and their items, with the moment that each list's figures belong to."""

    lists: Array
    start: int
    stop: int
    """The numbers of their first slot, and of the next. A slot is one shown item."""
    owners: Array
    places: Array
    """For each slot: its list among `lists`, and its place in that, from 0."""
    numbers: Array
    times: Array

    @classmethod
    def of(cls, lists: Array, start: int, numbers: Array, times: Array) -> Span:
        lengths = lists["length"].astype(np.int64)
        owners = np.arange(len(lists)).repeat(lengths)
        places = np.arange(len(owners)) - (lengths.cumsum() - lengths).repeat(lengths)
        return cls(lists, start, start + len(owners), owners, places, numbers, times)

    def split(self, cut: int) -> tuple[Span, Span]:
        slots = int(self.owners.searchsorted(cut))
        middle, owners, places = self.start + slots, self.owners, self.places
        early = (self.start, middle, owners[:slots], places[:slots], self.numbers[:cut], self.times[:cut])
        late = (middle, self.stop, owners[slots:] - cut, places[slots:], self.numbers[cut:], self.times[cut:])
        return Span(self.lists[:cut], *early), Span(self.lists[cut:], *late)

    def read(self, column: Fifo) -> Array:
        return column.read(self.start, self.stop)

    def per_list(self, values: Array) -> Array:
        if values.dtype == np.bool_:
            return np.bincount(self.owners[values], minlength=len(self.lists))
        return np.bincount(self.owners, values, len(self.lists))


class Join(Stateful):
    stored = ("lists", "times", "starts", "items", "marks", "waiting", "people", "fates", "closed", "forced")
    by_user = ("people",)

    def __init__(self, horizons: tuple[int, int], most_pending: int) -> None:
        self._horizons, self._most = horizons, most_pending
        self._bits = min(most_pending.bit_length(), _MOST_BUCKET_BITS)
        self.lists, self.times, self.starts = Fifo(LIST), Fifo(np.int64), Fifo(np.int64)
        self.items, self.marks, self.waiting = Fifo(np.int32), Fifo(np.uint8), Fifo(EVENT)
        self.people, self.fates = np.zeros(0, PERSON), np.zeros(len(FATES), np.int64)
        self.closed, self.forced = [0, 0], [0, 0]
        """How many lists have closed at each stage, and how many of those for want of room."""
        self.restored()

    def restored(self) -> None:
        self._heads: tuple[Array, Array] | None = None

    def tell(self) -> dict[str, int]:
        return {
            "lists": self.lists.end,
            "open_to_clicks": self.lists.end - self.closed[CLICKS],
            "open_to_purchases": self.lists.end - self.closed[PURCHASES],
            "cut_short_for_clicks": self.forced[CLICKS],
            "cut_short_for_purchases": self.forced[PURCHASES],
        } | dict(zip(FATES, self.fates.tolist(), strict=True))

    def admit(self, lists: Array, clock: Array, items: Array) -> int:
        """Store the lists of the events that `credit` takes next. Returns their first slot."""
        number, slot, lengths = self.lists.end, self.items.end, lists["length"].astype(np.int64)
        self._chains()
        self.lists.put(number, lists)
        self.times.put(number, clock)
        self.starts.put(number, slot + lengths.cumsum() - lengths)
        self.items.put(slot, items)
        self.marks.put(slot, np.zeros(len(items), np.uint8))
        return slot

    def hold(self, events: Array, clock: int) -> None:
        """Before the first list, keep the actions that name one. This spares other streams the kernel."""
        self.waiting.put(self.waiting.end, events[(events["kind"] <= CLICK) & (events["list"] != 0)])
        expired = np.searchsorted(self.waiting.rows["clock"], clock - self._horizons[CLICKS])
        self.waiting.drop_before(max(self.waiting.first + int(expired), self.waiting.end - self._most))

    def credit(self, events: Array, users: int) -> Array:
        """Set when lists close, and credit the actions. Returns the ratings that were credited."""
        is_list = events["kind"] == Kind.LIST.value
        opened = self.lists.end - int(is_list.sum())
        self._set_cursors(events, opened + is_list.cumsum())
        skipped = 0
        if not opened:
            first = int(is_list.argmax())
            self.hold(events[:first], events["clock"][first])
            events, skipped = (
                np.concatenate([self.waiting.rows, events[first:]]),
                first - len(self.waiting.rows),
            )
            self.waiting = Fifo(EVENT)
        events["bucket"] = self._buckets(events["list"])
        self.people = grown(self.people, users)
        progress, waiting = (
            np.array([(opened, self.waiting.first, self.waiting.end, 0, 0)], PROGRESS),
            self.waiting,
        )
        ratings = np.empty(len(events) + int(self.fates[WAITING]), RATING_CREDIT)
        room = waiting.room(len(events))
        held = (self.lists.rows, self.starts.rows, self.lists.first, self.items.rows, self.marks.rows)
        found = (self.people, self.fates, ratings, progress)
        state = crediting.State(*held, self.items.first, room, waiting.first, *self._chains(), *found)
        crediting.credit(state, events, self._horizons[CLICKS], self._most)
        waiting.extend_to(int(progress["end_waiting"][0]))
        waiting.drop_before(int(progress["first_waiting"][0]))
        ratings = ratings[: progress["ratings"][0]]
        ratings["row"] += skipped
        return ratings

    def closing(self, stage: int, cursors: Array, numbers: Array, clock: Array) -> Iterator[Span]:
        """The lists that close, if event n leaves the lists from `cursors[n]` on open."""
        while (first := self.closed[stage]) < cursors[-1]:
            stop, slot = self._stretch(first, int(cursors[-1]))
            rows = cursors.searchsorted(np.arange(first, stop), side="right")
            due = self.times.read(first, stop) + self._horizons[stage]
            self.closed[stage] = stop
            yield Span.of(self.lists.read(first, stop), slot, numbers[rows], np.minimum(due, clock[rows]))

    def open_lists_of(self, users: Numbers, stage: int) -> Iterator[Span]:
        """Stretches that hold these users' open lists, and no moments. Others' lists are nobody's in them."""
        theirs = self.lists.first + np.flatnonzero(users.among(self.lists.rows["user"]))
        stop = self.closed[stage]
        while len(theirs := theirs[theirs.searchsorted(stop) :]):
            stop, slot = self._stretch(int(theirs[0]), int(theirs[-1]) + 1)
            lists = self.lists.read(int(theirs[0]), stop).copy()
            others = ~users.among(lists["user"])
            lists["user"][others] = lists["unit"][others] = NO_ID
            yield Span.of(lists, slot, theirs[:0], theirs[:0])

    def first_slot(self, stage: int) -> int:
        """Of the lists that are open at `stage`."""
        number = self.closed[stage]
        return int(self.starts.read(number, number + 1)[0]) if number < self.lists.end else self.items.end

    def drop_closed(self) -> None:
        slot = self.first_slot(PURCHASES)
        for column in (self.lists, self.times, self.starts):
            column.drop_before(self.closed[PURCHASES])
        for column in (self.items, self.marks):
            column.drop_before(slot)

    def forget(self, gone: Gone) -> None:
        """A forgotten user's lists and actions stay to be counted, as those of a visitor without an id."""
        super().forget(gone)
        lists, waiting = self.lists.rows, self.waiting.rows
        theirs = gone.users.among(lists["user"])
        lists["user"][theirs], lists["unit"][theirs], lists["same_user"][theirs] = NO_ID, NO_ID, 0
        waiting["former"][gone.users.among(waiting["user"])] = NO_ID
        for users in (waiting["user"], waiting["former"]):
            gone.users.replace(users, NO_ID)
        gone.users.plus_one().replace(self.people["former"], 0)
        gone.items.replace(self.items.rows, FORGOTTEN)
        gone.items.replace(waiting["item"], NO_ID)

    def give_up_waiting(self) -> None:
        self.fates[FATES.index("orphan")] += self.fates[WAITING]
        self.fates[WAITING] = 0
        self.waiting.drop_before(self.waiting.end)

    def _stretch(self, first: int, limit: int) -> tuple[int, int]:
        """Where as many lists from `first` on as are taken at once stop, and their first slot."""
        starts = self.starts.read(first, min(limit, first + _SLOTS_AT_ONCE))
        return first + int(starts.searchsorted(starts[0] + _SLOTS_AT_ONCE)), int(starts[0])

    def _set_cursors(self, events: Array, opened: Array) -> None:
        """`opened` counts the lists up to and with each event."""
        first, starts = self.lists.first, self.starts.rows
        slots = np.full(len(events), self.items.end)
        earlier = opened < self.lists.end
        slots[earlier] = starts[opened[earlier] - first]
        # The newest list stays, however long it is.
        by_items = np.minimum(first + starts.searchsorted(slots - _ITEMS_A_LIST * self._most), opened - 1)
        by_room = np.maximum(by_items, opened - self._most)
        for stage, cursor in enumerate(("open_from", "kept_from")):
            by_time = first + self.times.rows.searchsorted(events["clock"] - self._horizons[stage])
            events[cursor] = cursors = np.maximum(np.maximum(by_time, by_room), self.closed[stage])
            before = np.concatenate([[self.closed[stage]], cursors[:-1]])
            self.forced[stage] += int((cursors - np.maximum(before, by_time)).sum())

    def _buckets(self, ids: Array) -> Array:
        return (ids.astype(np.uint64) * _FACTOR >> np.uint64(64 - self._bits)).astype(np.int64)

    def _chains(self) -> tuple[Array, Array]:
        """The latest list, and the latest waiting action, in each bucket of ids."""
        if self._heads is None:
            waiting = self.waiting if self.lists.end else Fifo(EVENT)
            self._heads = self._chain(self.lists, "id"), self._chain(waiting, "list")
        return self._heads

    def _chain(self, column: Fifo, key: str) -> Array:
        heads, named = np.zeros(1 << self._bits, np.int64), np.flatnonzero(column.rows[key])
        buckets = self._buckets(column.rows[key][named])
        order = np.argsort(buckets, kind="stable")
        named, buckets = named[order], buckets[order]
        links = column.first + named + 1
        column.rows["same_bucket"][named] = np.where(np.diff(buckets, prepend=-1), 0, np.roll(links, 1))
        np.maximum.at(heads, buckets, links)
        return heads
