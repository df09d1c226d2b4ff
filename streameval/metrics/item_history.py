"""Describes lists by what was known of their items at the time: popularity, age and likeness."""

import math
from typing import Any, NamedTuple

import numpy as np

from streameval.core import simd
from streameval.core.arrays import Array, Record, aligned, grown, record_type
from streameval.core.compiled import inline, integer, kernel, subroutine
from streameval.core.draws import draw, stream_key
from streameval.core.events import BEGINNING, SECOND
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import ITEM, Steps

DESCRIPTION = (
    "count",
    "surprise",
    "popularity",
    "age",
    "compared",
    "distance",
    "chosen",
    "chosen_popularity",
)
SKETCH = 128
"""An item's users are summed, with random signs, into this many numbers. That keeps cosines on average."""

_no_sketch = simd.zeros(SKETCH)
_KEY = stream_key(0, "sketch")
# `tags` is the number of the item's set plus one. `length` is the sketch's, squared.
_ITEM = record_type(users=np.int64, born=np.int64, length=np.float64, tags=np.int32, appeared=np.bool_)
_TOTALS = record_type(users=np.int64, tagged=np.int64, clock=np.int64)


class _State(NamedTuple):
    items: Array
    sketches: Array
    totals: Array
    reuses: Array
    """How often each user's number has been given up. Its next holder gets a sign of their own."""
    tag_members: Array
    tag_ends: Array
    tag_sum: Array
    earlier_tags: Array


@subroutine
def _apply(state: _State, step: Record, at: int, direction: int) -> None:
    """Take in a step, or with `direction` -1 undo that."""
    totals = state.totals[0]
    if step.happens or step.kind == ITEM:
        item = state.items[step.item]
        if not item.appeared:
            item.appeared, item.born = True, step.time
        if step.kind == ITEM and step.tags >= 0:
            totals.tagged += direction * (state.tag_ends[step.tags + 1] > state.tag_ends[step.tags])
            if direction > 0:
                state.earlier_tags[at], item.tags = item.tags, step.tags + 1
            else:
                item.tags = state.earlier_tags[at]
        if step.happens and not step.repeat:
            totals.users += direction * (step.user_events == 0)
            item.users += direction
            reuses = state.reuses[step.user] if step.user < len(state.reuses) else 0
            change = direction if draw(_KEY, reuses << 32 | step.user) >> np.uint64(63) else -direction
            item.length += 2 * change * state.sketches[step.item, step.user % SKETCH] + 1
            state.sketches[step.item, step.user % SKETCH] += change


@inline
def _add_by_tags(state: _State, item: int, sign: float) -> tuple[int, float]:
    """Add the item's unit vector to the list's sum. Returns whether it has one, and their inner product."""
    tags = state.items[item].tags
    start, stop = (state.tag_ends[tags - 1], state.tag_ends[tags]) if tags else (0, 0)
    overlap, weight = 0.0, 1 / math.sqrt(max(1, stop - start))
    for at in range(start, stop):
        tag = state.tag_members[at]
        overlap += state.tag_sum[tag] * weight
        state.tag_sum[tag] = (state.tag_sum[tag] + weight) * sign
    return int(stop > start), overlap


@inline
def _add_by_users(state: _State, item: int, length: float, total: Any, overlaps: Any) -> tuple[Any, Any]:
    """Add the item's unit vector to `total`, and their products to `overlaps`."""
    weight = simd.splat(total, np.float32(1) / np.sqrt(np.float32(length)))
    unit = simd.multiply(simd.to_floats(simd.load(total, state.sketches, item * SKETCH)), weight)
    return simd.fma(unit, simd.splat(total, np.float32(1)), total), simd.fma(unit, total, overlaps)


@subroutine
def _describe(state: _State, step: Record, top: Array, ks: Array, rows: Array) -> None:
    by_tags, users = state.totals[0].tagged > 0, max(1, state.totals[0].users)
    now = step.time if step.happens else state.totals[0].clock  # A held-out event is tested at the end.
    shown = compared = holders = 0
    total = overlaps = _no_sketch()
    rarity, odds, age, likeness = 0.0, 1.0, 0.0, 0.0
    for column in range(len(ks)):
        while shown < ks[column] and top[shown] >= 0:
            number = np.uint32(top[shown])
            item = state.items[number]
            odds *= users / max(1, item.users)
            if odds > 1e200:  # A logarithm for each item would be most of the work.
                rarity, odds = rarity + math.log2(odds), 1.0
            holders, age, shown = holders + item.users, age + (now - item.born), shown + 1
            if by_tags:
                added, overlap = _add_by_tags(state, integer(number), 1.0)
                compared, likeness = compared + added, likeness + overlap
            elif item.length:
                total, overlaps = _add_by_users(state, integer(number), item.length, total, overlaps)
                compared += 1
        row, likeness = rows[column], likeness if by_tags else np.float64(simd.total(overlaps))
        if shown:
            row[0], row[1] = 1, (rarity + math.log2(odds)) / shown
            row[2], row[3] = holders / users / shown, age / SECOND / shown
            row[6], row[7] = 1, state.items[step.item].users / users
        if compared > 1:
            row[4], row[5] = 1, 1 - likeness / (compared * (compared - 1) / 2)
    for place in range(shown if by_tags else 0):
        _add_by_tags(state, top[place], 0.0)


@kernel
def _walk(state: _State, steps: Array, lists: Array, ks: Array, table: Array, keep: bool) -> None:
    described = 0
    for at in range(len(steps)):
        if steps[at].listed and not keep:
            _describe(state, steps[at], lists[described], ks, table[described])
            described += 1
        _apply(state, steps[at], at, integer(1))
    for at in range(-1 if keep else len(steps) - 1, -1, -1):
        _apply(state, steps[at], at, integer(-1))


class ItemHistory(Stateful):
    """All models share it: each one's lists are described by going through the batch and back again."""

    stored = ("items", "sketches", "totals", "reuses")
    by_item = ("items", "sketches")

    def __init__(self) -> None:
        self.items, self.totals = np.zeros(0, _ITEM), np.zeros(1, _TOTALS)
        self.totals["clock"] = BEGINNING
        self.sketches = aligned((0, SKETCH), np.int16)
        self.reuses, self._tag_sum = np.zeros(0, np.int32), np.zeros(0)

    def describe(self, steps: Steps, lists: Array, ks: list[int]) -> Array:
        """The columns of `DESCRIPTION`, for each k of each list that `steps` asked for."""
        table = np.zeros((len(lists), len(ks), len(DESCRIPTION)))
        _walk(self._state(steps), steps.rows, lists, np.array(ks), table, False)
        return table

    def advance(self, steps: Steps) -> None:
        nothing = (np.zeros((0, 0), np.int32), np.zeros(0, np.int64), np.zeros((0, 0, 0)))
        _walk(self._state(steps), steps.rows, *nothing, True)
        self.totals["clock"] = steps["time"].max(initial=self.totals["clock"][0])

    def forget(self, gone: Gone) -> None:
        """An item's counts and sketch are sums over all users so far, and stay."""
        super().forget(gone)
        if gone.users:
            self.reuses = grown(self.reuses, gone.users.sorted[-1] + 1)
            self.reuses[gone.users.sorted] += 1
        if gone.tag_sets:
            self.items["tags"] = gone.tag_sets.plus_one().closed_up(self.items["tags"])

    def _state(self, steps: Steps) -> _State:
        self.items, self.sketches = (
            grown(self.items, len(steps.items)),
            grown(self.sketches, len(steps.items)),
        )
        self._tag_sum = grown(self._tag_sum, len(steps.tags.names))
        scratch = (self._tag_sum, np.zeros(len(steps), np.int32))
        return _State(
            self.items, self.sketches, self.totals, self.reuses, steps.tags.members, steps.tags.ends, *scratch
        )
