"""One window's sums by key, kept apart for each of its panes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, add_up, grown, padded
from streameval.core.compiled import inline, kernel
from streameval.core.gone import Numbers
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS

Condense = Callable[[Array], Array]
_ROWS, _PANES = 0, 1
_SMALL = 4096
"""So many spare rows cost less than making room again."""


class Cut(NamedTuple):
    """How one window divides a batch of steps."""

    panes: Array
    """Each step's pane."""
    oldest: int
    """The first pane that the window holds after the batch."""
    first: int
    """The first step in it."""
    stretches: Array
    """For each step, a number that rises wherever a pane begins in this window or in any other."""


class _Log(NamedTuple):
    keys: Array
    values: Array
    panes: Array
    starts: Array
    """The first row of each of `panes`."""
    filled: Array
    """How many rows, and how many panes."""
    places: Array
    """Each key's row in the newest pane, or anything if it has none."""


@inline
def _add_row(sums: Array, place: int, values: Array, row: int, replaces: bool) -> None:
    to, of, column = np.uint64(place), np.uint64(row), np.uint64(0)
    while column < np.uint64(values.shape[1]):
        sums[to, column] = values[of, column] + (0.0 if replaces else sums[to, column])
        column += np.uint64(1)


@kernel
def add_rows(sums: Array, keys: Array, values: Array, replaces: bool) -> None:
    for row in range(len(keys)):
        for key in keys[row]:
            if key >= 0:
                _add_row(sums, key, values, row, replaces)


@kernel
def _append(
    log: _Log, step_panes: Array, entries: tuple[Array, Array, Array], rule: tuple[bool, bool], row: int
) -> int:
    """Adds the entries from `row` on, and returns the first that there was no room for."""
    (at, keys, values), (sliced, replaces) = entries, rule
    used, count = log.filled[_ROWS], log.filled[_PANES]
    while row < len(keys) and used + keys.shape[1] <= len(log.keys) and count < len(log.panes):
        if not count or log.panes[count - 1] != step_panes[at[row]]:
            log.panes[count], log.starts[count] = step_panes[at[row]], used
            count += 1
        start = log.starts[count - 1]
        for key in keys[row]:
            if key < 0:
                continue
            if sliced and key >= GROUPS:
                key &= -GROUPS
            place = log.places[np.uint32(key)]
            fresh = not start <= place < used or log.keys[np.uint32(place)] != key
            if fresh:
                place = log.places[np.uint32(key)] = used
                log.keys[np.uint32(place)] = key
                used += 1
            _add_row(log.values, place, values, row, fresh or replaces)
        row += 1
    log.filled[_ROWS], log.filled[_PANES] = used, count
    return row


class Panes(Stateful):
    """A log with a row for each key of each pane, oldest first. An empty pane has no rows.

    The rows of a retired key stay until their panes leave, under a negative key that only tells its group.
    """

    stored = ("keys", "values", "panes", "starts", "filled", "retired")

    def __init__(self, width: int) -> None:
        self.keys, self.values = np.zeros(0, np.int32), np.zeros((0, width))
        self.panes, self.starts, self.filled = (np.zeros(size, np.int64) for size in (0, 0, 2))
        self.retired = np.zeros((0, width))
        """The condensed sums of the retired keys, in a window that no pane ever leaves."""
        self.restored()

    @property
    def used(self) -> int:
        return int(self.filled[_ROWS])

    def restored(self) -> None:
        self._places = np.zeros(self.keys[: self.used].max(initial=0) + 1, np.int32)
        self._find_places()

    def add(
        self, cut: Cut, entries: tuple[Array, Array, Array], key_count: int, rule: tuple[bool, bool]
    ) -> None:
        """`entries` are the steps, keys and values of the rows to add."""
        at, keys, _ = entries
        self._places, row = (
            grown(self._places, key_count),
            int(at.searchsorted(cut.first)) if cut.first else 0,
        )
        while row < len(at):
            log = _Log(self.keys, self.values, self.panes, self.starts, self.filled, self._places)
            row = _append(log, cut.panes, entries, rule, row)
            if row < len(at):
                self._renew(cut.oldest, min((len(at) - row) * keys.shape[1], keys.shape[1] + _SMALL))

    def sums(self, oldest: int, key_count: int, replaces: bool) -> Array:
        sums, held = np.zeros((key_count, self.values.shape[1])), self._held(oldest)
        add_rows(sums, self.keys[held].reshape(-1, 1), self.values[held], replaces)
        return sums

    def rows(self, oldest: int) -> int:
        return self.used - int(self._held(oldest).start)

    def retired_sums(self, oldest: int, replaces: bool) -> Array:
        held = self._held(oldest)
        keys = ~self.keys[held]
        sums = np.zeros((int(keys.max(initial=-1)) + 1, self.values.shape[1]))
        add_rows(sums, keys.reshape(-1, 1), self.values[held], replaces)
        return sums

    def retire(self, gone: Numbers) -> None:
        keys = self.keys[: self.used]
        if not len(rows := np.flatnonzero(gone.among(keys))):
            return
        # Within each group, retired keys take turns. Those of the panes that have left are used again.
        earlier, first = np.flatnonzero(keys < 0), 0
        if len(earlier):
            keys[earlier] += ~keys[earlier].max() // GROUPS * GROUPS
            first = ~int(keys[earlier].min()) // GROUPS + 1
        old, which = np.unique(keys[rows], return_inverse=True)
        groups = old % GROUPS
        order, turns = groups.argsort(kind="stable"), np.empty(len(old), np.int64)
        turns[order] = first + np.arange(len(old)) - groups[order].searchsorted(groups[order])
        keys[rows] = ~(turns * GROUPS + groups)[which]

    def retire_for_good(self, gone: Numbers, condense: Condense, replaces: bool) -> None:
        if len(rows := np.flatnonzero(gone.among(self.keys[: self.used]))):
            leaving = np.zeros((self.keys[rows].max() + 1, self.values.shape[1]))
            add_rows(leaving, self.keys[rows].reshape(-1, 1), self.values[rows], replaces)
            self.retired = add_up([self.retired, condense(leaving)])
            self.drop(gone)

    def drop(self, gone: Numbers) -> None:
        kept = np.flatnonzero(~gone.among(self.keys[: self.used]))
        if len(kept) < self.used:
            self.keys, self.values = self.keys[kept], self.values[kept]
            self.starts, self.filled[_ROWS] = kept.searchsorted(self.starts), len(kept)
            self._find_places()

    def _first_held(self, oldest: int) -> int:
        return int(self.panes[: self.filled[_PANES]].searchsorted(oldest))

    def _held(self, oldest: int) -> slice:
        first = self._first_held(oldest)
        return slice(int(self.starts[first]) if first < self.filled[_PANES] else self.used, self.used)

    def _renew(self, oldest: int, needed: int) -> None:
        """Drop the panes that have left the window, and leave room for more rows."""
        rows, panes = self._held(oldest), slice(self._first_held(oldest), int(self.filled[_PANES]))
        self.filled[:] = used, count = rows.stop - rows.start, panes.stop - panes.start
        self.starts[panes] -= rows.start
        self.panes, self.starts = (
            _moved_up(each, panes, 2 * count + 16) for each in (self.panes, self.starts)
        )
        room = used + max(used // 4, min(used, _SMALL)) + needed
        self.keys = _moved_up(self.keys, rows, room)
        self.values = _moved_up(self.values, rows, room)
        self._find_places()

    def _find_places(self) -> None:
        start = self.starts[self.filled[_PANES] - 1] if self.filled[_PANES] else 0
        live = start + np.flatnonzero(self.keys[start : self.used] >= 0)
        self._places[self.keys[live]] = live


def merged(
    entries: tuple[Array, Array, Array], stretches: Array, key_count: int, replaces: bool
) -> tuple[Array, Array, Array]:
    """The same entries, with one row for each key in each of `stretches`."""
    at, keys, values = entries
    panes, starts = np.empty((2, len(at) + 1), np.int64)
    rows = np.empty(keys.size, np.int32), np.empty((keys.size, values.shape[1]))
    log = _Log(*rows, panes, starts, np.zeros(2, np.int64), np.zeros(key_count, np.int32))
    _append(log, stretches, entries, (False, replaces), 0)
    used, count = log.filled
    starts[count] = used
    steps = stretches.searchsorted(panes[:count]).repeat(starts[1 : count + 1] - starts[:count])
    return steps, log.keys[:used].reshape(-1, 1), log.values[:used]


def _moved_up(array: Array, kept: slice, room: int) -> Array:
    """In place if it has about the right room, as a window over a million users is large."""
    if not room <= len(array) <= 3 * room + _SMALL:
        return padded(array[kept], room * 9 // 8)
    flat, width = array.reshape(-1), array[0].size
    size = (kept.stop - kept.start) * width
    flat[:size] = flat[kept.start * width : kept.stop * width]
    flat[size : kept.stop * width] = 0
    return array
