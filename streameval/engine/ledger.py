"""Sums by key, over the whole stream and over the panes of each window.

Nothing is ever subtracted: a window's sums are added up afresh from the panes that it still holds.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from streameval.core.arrays import Array, add_up, grown
from streameval.core.gone import Numbers
from streameval.core.state import Stateful
from streameval.engine.panes import Condense, Cut, Panes, add_rows, merged
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM, Window

_WORTH_MERGING = 2000
"""From this many keys in a batch, its rows are added up once before several windows take them."""


class Ledger(Stateful):
    stored = ("whole", "key_count", "windows", "retired")

    def __init__(self, width: int, windows: list[str], sliced: bool = False, replaces: bool = False) -> None:
        """If `sliced`, keys come in runs of `GROUPS`, and windows keep only the first run's apart.

        With `replaces`, a key's newest values stand for it, and nothing is added up.
        """
        self._rule = (sliced, replaces)
        self.whole, self.key_count = np.zeros((0, width)), 0
        self.windows = {name: Panes(width) for name in windows}
        self.retired = np.zeros((0, width))
        """The whole stream's sums of the retired keys, condensed."""

    def add(self, at: Array, keys: Array, values: Array, cuts: Mapping[str, Cut]) -> None:
        """Add each row of `values`, which belongs to step `at`, to each of its non-negative `keys`."""
        if not len(at):
            return
        at = np.ascontiguousarray(at, np.int64)
        keys = np.ascontiguousarray(keys.reshape(len(at), -1), np.int32)
        values = np.ascontiguousarray(values.reshape(len(at), -1), np.float64)
        self.key_count = max(self.key_count, int(keys.max()) + 1)
        self.whole = grown(self.whole, self.key_count)
        reached = [cut for cut in cuts.values() if cut.first <= at[len(at) // 2]]
        if len(reached) > 1 and keys.size > max(_WORTH_MERGING, 4 * self.key_count):
            at, keys, values = merged((at, keys, values), reached[0].stretches, self.key_count, self._rule[1])
        add_rows(self.whole, keys, values, self._rule[1])
        for name, cut in cuts.items():
            self.windows[name].add(cut, (at, keys, values), self.key_count, self._rule)

    def sums(self, oldest: Mapping[str, int]) -> dict[str, Array]:
        """A row for each key, by window."""
        return dict(self._tables(oldest))

    def condensed(self, oldest: Mapping[str, int], condense: Condense) -> dict[str, Array]:
        """`sums` as `condense` leaves them, with those of the retired keys."""
        sums = {name: condense(table) for name, table in self._tables(oldest)}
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

    def _tables(self, oldest: Mapping[str, int]) -> Iterator[tuple[str, Array]]:
        """One at a time, as each may have a row for every user."""
        yield WHOLE_STREAM, self.whole[: self.key_count].copy()
        for name, pane in oldest.items():
            yield name, self.windows[name].sums(pane, self.key_count, self._rule[1])


def cuts_of(
    windows: Iterable[Window], places: Mapping[str, Array], oldest: Mapping[str, int]
) -> dict[str, Cut]:
    """`places` has the rising numbers or times of a batch, by the measure that a window runs over."""
    panes = {window.name: places[window.measure] // window.pane for window in windows}
    stretches = sum(np.maximum(each - oldest[name], -1) for name, each in panes.items())
    return {
        name: Cut(each, oldest[name], int(each.searchsorted(oldest[name])), np.asarray(stretches))
        for name, each in panes.items()
    }
