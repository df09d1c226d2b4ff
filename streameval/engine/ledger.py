"""Sums by key, over the whole stream and over the panes of each window.

Nothing is ever subtracted: a window's sums are added up afresh from the panes that it still holds.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, add_up, grown
from streameval.core.compiled import kernel
from streameval.core.gone import Numbers
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM, Window

Condense = Callable[[Array], Array]


class Cut(NamedTuple):
    """How one window divides a batch of steps."""

    panes: Array
    """Each step's pane."""
    oldest: int
    """The first pane that the window holds after the batch."""
    first: int
    """The first step in it."""


@kernel
def _add(sums: Array, keys: Array, values: Array, replaces: bool) -> None:
    for row in range(len(keys)):
        for key in keys[row]:
            if key >= 0:
                for column in range(sums.shape[1]):
                    sums[key, column] = values[row, column] + (0.0 if replaces else sums[key, column])


@kernel
def _append(
    log: tuple[Array, Array, Array, Array],
    used: int,
    entries: tuple[Array, Array, Array],
    rule: tuple[int, bool],
) -> tuple[int, int]:
    """Returns the log's new length, and how many rows it had room for."""
    log_panes, log_keys, log_values, places = log
    (panes, keys, values), (groups, replaces) = entries, rule
    for row in range(len(keys)):
        if used + keys.shape[1] > len(log_panes):
            return used, row
        for key in keys[row]:
            if key < 0:
                continue
            if groups and key >= groups:
                key -= key % groups
            place = places[key]
            fresh = place >= used or log_keys[place] != key or log_panes[place] != panes[row]
            if fresh:
                place = places[key] = used
                log_panes[place], log_keys[place] = panes[row], key
                used += 1
            for column in range(values.shape[1]):
                earlier = 0.0 if fresh or replaces else log_values[place, column]
                log_values[place, column] = earlier + values[row, column]
    return used, len(keys)


class Panes(Stateful):
    """A log with a row for each key of each pane, oldest first. An empty pane has no rows.

    The rows of a retired key stay until their panes leave, under a negative key that only tells its group.
    """

    stored = ("panes", "keys", "values", "used", "retired")

    def __init__(self, width: int) -> None:
        self.panes, self.keys, self.values = (
            np.zeros(0, np.int64),
            np.zeros(0, np.int32),
            np.zeros((0, width)),
        )
        self.used, self.retired = 0, np.zeros((0, width))
        """The condensed sums of the retired keys, in a window that no pane ever leaves."""
        self.restored()

    def restored(self) -> None:
        self._places = np.zeros(self.keys[: self.used].max(initial=0) + 1, np.int32)
        self._find_places()

    def add(
        self, panes: Array, keys: Array, values: Array, key_count: int, oldest: int, rule: tuple[int, bool]
    ) -> None:
        self._places = grown(self._places, key_count)
        while len(keys):
            log = (self.panes, self.keys, self.values, self._places)
            self.used, done = _append(log, self.used, (panes, keys, values), rule)
            panes, keys, values = panes[done:], keys[done:], values[done:]
            if len(keys):
                self._renew(oldest, keys.shape[1])

    def sums(self, oldest: int, key_count: int, replaces: bool) -> Array:
        sums, held = np.zeros((key_count, self.values.shape[1])), self._held(oldest)
        _add(sums, self.keys[held].reshape(-1, 1), self.values[held], replaces)
        return sums

    def rows(self, oldest: int) -> int:
        return self.used - int(self._held(oldest).start)

    def retired_sums(self, oldest: int, replaces: bool) -> Array:
        held = self._held(oldest)
        keys = ~self.keys[held]
        sums = np.zeros((max(0, keys.max(initial=-1) + 1), self.values.shape[1]))
        _add(sums, keys.reshape(-1, 1), self.values[held], replaces)
        return sums

    def retire(self, gone: Numbers) -> None:
        keys = self.keys[: self.used]
        if not len(rows := np.flatnonzero(gone.among(keys))):
            return
        # Within each group, retired keys take turns. Those of the panes that have left are used again.
        earlier, first = np.flatnonzero(keys < 0), 0
        if len(earlier):
            keys[earlier] += ~keys[earlier].max() // GROUPS * GROUPS
            first = ~keys[earlier].min() // GROUPS + 1
        old, which = np.unique(keys[rows], return_inverse=True)
        groups = old % GROUPS
        order, turns = groups.argsort(kind="stable"), np.empty(len(old), np.int64)
        turns[order] = first + np.arange(len(old)) - groups[order].searchsorted(groups[order])
        keys[rows] = ~(turns * GROUPS + groups)[which]

    def retire_for_good(self, gone: Numbers, condense: Condense, replaces: bool) -> None:
        if len(rows := np.flatnonzero(gone.among(self.keys[: self.used]))):
            leaving = np.zeros((self.keys[rows].max() + 1, self.values.shape[1]))
            _add(leaving, self.keys[rows].reshape(-1, 1), self.values[rows], replaces)
            self.retired = add_up([self.retired, condense(leaving)])
            self.drop(gone)

    def drop(self, gone: Numbers) -> None:
        kept = np.flatnonzero(~gone.among(self.keys[: self.used]))
        if len(kept) < self.used:
            self.panes, self.keys, self.values = self.panes[kept], self.keys[kept], self.values[kept]
            self.used = len(kept)
            self._find_places()

    def _held(self, oldest: int) -> slice:
        return slice(int(self.panes[: self.used].searchsorted(oldest)), self.used)

    def _renew(self, oldest: int, needed: int) -> None:
        """Drop the panes that have left the window, and leave room for half as many rows again."""
        held = self._held(oldest)
        self.used = held.stop - held.start
        room = self.used * 3 // 2 + needed + 256
        self.panes, self.keys, self.values = (
            grown(a[held], room) for a in (self.panes, self.keys, self.values)
        )
        self._find_places()

    def _find_places(self) -> None:
        keys = self.keys[: self.used]
        live = np.flatnonzero(keys >= 0)
        self._places[keys[live]] = live


class Ledger(Stateful):
    stored = ("whole", "key_count", "windows", "retired")

    def __init__(self, width: int, windows: list[str], groups: int = 0, replaces: bool = False) -> None:
        """With `groups`, keys come in runs of that many, and windows keep only the first run's apart.

        With `replaces`, a key's newest values stand for it, and nothing is added up.
        """
        self._rule = (groups, replaces)
        self.whole, self.key_count = np.zeros((0, width)), 0
        self.windows = {name: Panes(width) for name in windows}
        self.retired = np.zeros((0, width))
        """The whole stream's sums of the retired keys, condensed."""

    def add(self, at: Array, keys: Array, values: Array, cuts: Mapping[str, Cut]) -> None:
        """Add each row of `values`, which belongs to step `at`, to each of its non-negative `keys`."""
        if not len(at):
            return
        keys = np.ascontiguousarray(keys.reshape(len(at), -1), np.int32)
        values = np.ascontiguousarray(values.reshape(len(at), -1), np.float64)
        self.key_count = max(self.key_count, int(keys.max()) + 1)
        self.whole = grown(self.whole, self.key_count)
        _add(self.whole, keys, values, self._rule[1])
        for name, cut in cuts.items():
            first = at.searchsorted(cut.first) if cut.first else 0
            entries = (cut.panes[at[first:]], keys[first:], values[first:])
            self.windows[name].add(*entries, self.key_count, cut.oldest, self._rule)

    def sums(self, oldest: Mapping[str, int]) -> dict[str, Array]:
        """A row for each key, by window."""
        windows = {
            name: self.windows[name].sums(pane, self.key_count, self._rule[1])
            for name, pane in oldest.items()
        }
        return {WHOLE_STREAM: self.whole[: self.key_count].copy()} | windows

    def condensed(self, oldest: Mapping[str, int], condense: Condense) -> dict[str, Array]:
        """`sums` as `condense` leaves them, with those of the retired keys."""
        sums = {name: condense(table) for name, table in self.sums(oldest).items()}
        if len(self.retired):
            sums[WHOLE_STREAM] += self.retired
            for name, pane in oldest.items():
                panes = self.windows[name]
                sums[name] += add_up([panes.retired, condense(panes.retired_sums(pane, self._rule[1]))])
        return sums

    def retire(self, gone: Numbers, condense: Condense) -> None:
        """Free these keys, but keep what they add to `condensed`, which must give a row for each group."""
        if len(keys := gone.below(self.key_count)):
            leaving = np.zeros((keys[-1] + 1, self.whole.shape[1]))
            leaving[keys], self.whole[keys] = self.whole[keys], 0
            self.retired = add_up([self.retired, condense(leaving)])
            for name, panes in self.windows.items():
                if name == COMMON_SPAN:
                    panes.retire_for_good(gone, condense, self._rule[1])
                else:
                    panes.retire(gone)

    def drop(self, gone: Numbers) -> None:
        """Free these keys, and lose their sums."""
        gone.clear(self.whole)
        for panes in self.windows.values() if gone else ():
            panes.drop(gone)


def cuts_of(
    windows: Iterable[Window], places: Mapping[str, Array], oldest: Mapping[str, int]
) -> dict[str, Cut]:
    """`places` has the rising numbers or times of a batch, by the measure that a window runs over."""
    cuts = {}
    for window in windows:
        panes = places[window.measure] // window.pane
        cuts[window.name] = Cut(panes, oldest[window.name], int(panes.searchsorted(oldest[window.name])))
    return cuts
