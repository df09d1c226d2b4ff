"""Scores item vectors against a block of requests at once, one request in each lane of a vector.

A score is one fused multiply-add per factor, in order, so it is the same in a block of any size.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streameval.core import simd
from streameval.core.arrays import Array, aligned
from streameval.core.compiled import inline, integer, subroutine
from streameval.models.ranking.buckets import (
    BOUNDS,
    BUCKETS,
    CACHED_ITEMS,
    EVERY_LANE,
    Shelves,
    prefetch_row,
)
from streameval.models.ranking.trace import padded

LANES = 64 if simd.HAS_WIDE_REGISTERS else 16
FEWEST_LANES = 16 if simd.HAS_WIDE_REGISTERS else 8
_all_lanes, _few_lanes = simd.zeros(LANES), simd.zeros(FEWEST_LANES)

NO_FLOOR = np.float32(-3e38)
_LOWEST = np.float32(-np.inf)
_AHEAD = 16
_ROUNDING = 2.0**-22
"""Times the factors and both norms, it is twice as far as two orders of summing can differ."""
_ABOVE_ALL = 2**63 - 1
EMPTY_KEY = (int(NO_FLOOR.view(np.int32)) ^ 0x7FFFFFFF) << 32 | 0x80000000  # Its item reads as -1.
_NO_BOUND: Any = np.float32(np.nan)

# The rows of `Block.numbers` and `Block.counts`.
TARGET, FLOOR, NORM, SPILL = 0, 1, 2, 3
ABOVE, AT_LEAST, CAP, FINAL_ABOVE, FINAL_AT_LEAST, STEP_AT = range(6)


class Block(NamedTuple):
    queries: Array
    """A row for each factor, a column for each lane."""
    query: Array
    """Room for one lane's query, as a row."""
    numbers: Array
    """Each lane's target score, the score that gets into its list, and its query's norm."""
    counts: Array
    bits: Array
    """Which request each lane holds. Lanes are packed to the front as requests are settled."""
    sharers: Array
    """For each request, the bits of those that have seen at least what it has."""
    keys: Array
    """Each request's best candidates so far, falling: the score in the high half, the item in the low."""
    list_length: int

    @classmethod
    def blank(cls, width: int, list_length: int) -> Block:
        return cls(
            aligned((width, LANES), np.float32),
            aligned((1, padded(width)), np.float32),
            aligned((SPILL + 4, LANES), np.float32),
            aligned((6, LANES), np.int32),
            aligned(LANES, np.uint64),
            aligned(LANES, np.uint64),
            aligned((LANES, padded(list_length)), np.int64),
            list_length,
        )


@inline
def _ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@inline
def _all_if(hidden: bool) -> np.uint64:
    return EVERY_LANE * np.uint64(hidden)


@inline
def score_of(queries: Array, query: int, vectors: Array, row: int, width: int) -> np.float32:
    score = np.float32(0)
    for factor in range(width):
        score = simd.fma(queries[query, factor], vectors[row, factor], score)
    return score


@inline
def item_of(key: int) -> int:
    return 0x7FFFFFFF - (key & 0xFFFFFFFF)


@subroutine
def _offer(numbers: Array, keys: Array, bits: Array, length: int, spill: int, lanes: Any, item: int) -> None:
    """Put `item` in the lists of `lanes`. Of two equal scores, the older item comes first."""
    while lanes:
        lane = trailing_zeros(lanes)
        lanes &= lanes - np.uint64(1)
        request = trailing_zeros(bits[lane])
        score = numbers[np.uint64(spill), lane] + np.float32(0)  # -0 is 0.
        key, before = _ordered(simd.float_bits(score)) << 32 | (0x7FFFFFFF - item), _ABOVE_ALL
        for at in range(0, length, simd.ROW):
            before = simd.insert_key(keys, np.int64(request) * keys.shape[1] + at, key, before)
        numbers[FLOOR, lane] = simd.bits_float(np.int32(_ordered(keys[request, np.uint64(length - 1)] >> 32)))


@inline
def _four_rows(shelves: Shelves, at: int, stop: int) -> tuple[Any, Any, Any, Any]:
    """From place `at` on. The last is repeated if there are fewer."""
    order, last = shelves.order, stop - 1
    if CACHED_ITEMS < len(order) > at + _AHEAD + 4:
        for ahead in range(at + _AHEAD, at + _AHEAD + 4):
            simd.prefetch(shelves.marks, order[np.uint64(ahead)])
            prefetch_row(shelves.vectors, order[np.uint64(ahead)])
    return (
        np.uint32(order[np.uint64(at)]),
        np.uint32(order[np.uint64(min(at + 1, last))]),
        np.uint32(order[np.uint64(min(at + 2, last))]),
        np.uint32(order[np.uint64(min(at + 3, last))]),
    )


@subroutine
def _scan(like: Any, packed: Any, block: Block, shelves: Shelves, start: int, stop: int) -> None:
    """Score `order[start:stop]`, four vectors at a time so that their sums overlap."""
    vectors, marks, order, numbers = shelves.vectors, shelves.marks, shelves.order, block.numbers
    stride, last = vectors.shape[1], stop - 1
    above, at_least = simd.load(like, block.counts, 0), simd.load(like, block.counts, AT_LEAST * LANES)
    for at in range(start, stop, 4):
        r0, r1, r2, r3 = _four_rows(shelves, at, stop)
        h0, h1 = marks[r0].hidden, marks[r1].hidden | _all_if(at + 1 > last)
        h2, h3 = marks[r2].hidden | _all_if(at + 2 > last), marks[r3].hidden | _all_if(at + 3 > last)
        # A hidden lane's sum starts at minus infinity. Hiding it afterwards would take more registers.
        if packed is None:
            a, b, c, d = simd.hide(like, h0), simd.hide(like, h1), simd.hide(like, h2), simd.hide(like, h3)
        else:
            bits = simd.load(like, block.bits, 0)
            a, b = simd.hide_by(like, h0, bits), simd.hide_by(like, h1, bits)
            c, d = simd.hide_by(like, h2, bits), simd.hide_by(like, h3, bits)
        for factor in range(len(block.queries)):
            query = simd.load(like, block.queries, factor * LANES)
            a = simd.fma(query, simd.broadcast(like, vectors, r0 * stride + factor), a)
            b = simd.fma(query, simd.broadcast(like, vectors, r1 * stride + factor), b)
            c = simd.fma(query, simd.broadcast(like, vectors, r2 * stride + factor), c)
            d = simd.fma(query, simd.broadcast(like, vectors, r3 * stride + factor), d)
        target = simd.load(like, numbers, TARGET * LANES)
        above = simd.count_above(simd.count_above(above, a, target), b, target)
        above = simd.count_above(simd.count_above(above, c, target), d, target)
        at_least = simd.count_at_least(simd.count_at_least(at_least, a, target), b, target)
        at_least = simd.count_at_least(simd.count_at_least(at_least, c, target), d, target)
        floor = simd.load(like, numbers, FLOOR * LANES)
        # `maximum` drops a NaN on its left, so a diverged vector hides no other.
        best = simd.maximum(a, simd.maximum(b, simd.maximum(c, simd.maximum(d, simd.splat(like, _LOWEST)))))
        if block.list_length and simd.at_least(best, floor):
            simd.store(numbers, SPILL * LANES, a)
            simd.store(numbers, (SPILL + 1) * LANES, b)
            simd.store(numbers, (SPILL + 2) * LANES, c)
            simd.store(numbers, (SPILL + 3) * LANES, d)
            for row in range(4):
                scores = simd.load(like, numbers, (SPILL + row) * LANES)
                lanes = simd.at_least(scores, floor)
                if lanes:
                    item = marks[np.uint32(order[np.uint64(at + row)])].item
                    _offer(numbers, block.keys, block.bits, block.list_length, SPILL + row, lanes, item)
    simd.store(block.counts, 0, above)
    simd.store(block.counts, AT_LEAST * LANES, at_least)


@subroutine
def _scan_for_one(block: Block, lane: int, shelves: Shelves, start: int, stop: int, bound: float) -> None:
    """Sums across the factors, which rounds differently. Only a score that is too near to call is redone."""
    numbers, width, bit = block.numbers, len(block.queries), block.bits[lane]
    for factor in range(width):
        block.query[0, factor] = block.queries[factor, lane]
    slack = np.float32(width * _ROUNDING * bound * numbers[NORM, lane] + 1e-30)
    vectors, stride, target, above, ties = shelves.vectors, block.query.shape[1], numbers[TARGET, lane], 0, 0
    for at in range(start, stop, 4):
        r0, r1, r2, r3 = _four_rows(shelves, at, stop)
        a = b = c = d = like = simd.zero_row()
        for part in range(0, stride, simd.ROW):
            query = simd.load(like, block.query, part)
            a = simd.fma(query, simd.load(like, vectors, r0 * stride + part), a)
            b = simd.fma(query, simd.load(like, vectors, r1 * stride + part), b)
            c = simd.fma(query, simd.load(like, vectors, r2 * stride + part), c)
            d = simd.fma(query, simd.load(like, vectors, r3 * stride + part), d)
        scores = simd.totals(a, b, c, d)
        listed = simd.at_least(scores, simd.splat(scores, numbers[FLOOR, lane] - slack))
        found = listed | simd.at_least(scores, simd.splat(scores, target - slack))
        surely_above = simd.at_least(scores, simd.splat(scores, target + slack)) & ~listed
        while found:
            which, found = trailing_zeros(found), found & (found - np.uint64(1))
            row = shelves.order[min(at + integer(which), stop - 1)]
            if at + integer(which) >= stop or shelves.marks[row].hidden & bit:
                continue
            if surely_above >> which & np.uint64(1):
                above += 1
                continue
            numbers[SPILL, lane] = score = score_of(block.query, 0, vectors, row, width)
            above, ties = above + (score > target), ties + (score == target)
            if score >= numbers[FLOOR, lane]:
                item, lanes = shelves.marks[row].item, np.uint64(1) << np.uint64(lane)
                _offer(numbers, block.keys, block.bits, block.list_length, SPILL, lanes, item)
    block.counts[ABOVE, lane] += above
    block.counts[AT_LEAST, lane] += above + ties


@inline
def _is_open(block: Block, lane: int, bound: float) -> bool:
    """Whether a vector no longer than `bound` could still change the lane's result (Cauchy-Schwarz)."""
    best = bound * block.numbers[NORM, lane]
    counting = (best >= block.numbers[TARGET, lane]) & (block.counts[ABOVE, lane] < block.counts[CAP, lane])
    return counting | (best >= block.numbers[FLOOR, lane])  # type: ignore[no-any-return]


@subroutine
def _pack(block: Block, lanes: int, bound: float) -> int:
    """Note every lane's counts, and keep the open lanes, at the front. Returns their number."""
    numbers, counts, kept = block.numbers, block.counts, 0
    for lane in range(lanes):
        request = trailing_zeros(block.bits[lane])
        counts[FINAL_ABOVE, request], counts[FINAL_AT_LEAST, request] = (
            counts[ABOVE, lane],
            counts[AT_LEAST, lane],
        )
        if _is_open(block, lane, bound):
            for row in range(3):
                numbers[row, kept], counts[row, kept] = numbers[row, lane], counts[row, lane]
            for factor in range(len(block.queries)):
                block.queries[factor, kept] = block.queries[factor, lane]
            block.bits[kept] = block.bits[lane]
            kept += 1
    for lane in range(kept, LANES):
        numbers[TARGET, lane] = numbers[FLOOR, lane] = np.nan  # No score passes a test against it.
    return kept


@subroutine
def scan_all(block: Block, lanes: int, catalogue: Shelves, versions: Shelves) -> None:
    """Scan both sets of vectors, longest first, until every lane is settled."""
    narrow, scanned = lanes <= FEWEST_LANES, 0
    # Most of a scan is for the last few lanes. With many factors, they are quicker one by one.
    singles = min(len(block.queries) // simd.ROW, 4)
    for turn in range(2 * BUCKETS):
        bucket, shelves = turn // 2, versions if turn % 2 else catalogue
        start, end = shelves.edges[bucket] + 0, shelves.edges[bucket + 1]
        while start < end and lanes:
            still_open = 0
            for lane in range(LANES):
                still_open += _is_open(block, lane, BOUNDS[bucket])
            singly = still_open <= singles and bucket > 0  # The first bucket has no bound.
            if still_open == 0 or (still_open <= FEWEST_LANES and not (narrow or singly)):
                lanes, narrow = _pack(block, lanes, BOUNDS[bucket]), True
                continue
            stop = min(end, start + 64 + scanned // 32 * 4)
            if singly:
                for lane in range(lanes):
                    if _is_open(block, lane, BOUNDS[bucket]):
                        _scan_for_one(block, lane, shelves, start, stop, BOUNDS[bucket])
            elif narrow:
                _scan(_few_lanes(), block.bits, block, shelves, start, stop)
            else:
                _scan(_all_lanes(), None, block, shelves, start, stop)
            scanned += stop - start
            start = stop
        if not lanes:
            return
    _pack(block, lanes, _NO_BOUND)
