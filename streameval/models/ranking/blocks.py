"""Ranks a block of requests at once, although the model learnt between them.

Every vector has a word whose bit e hides it from request e. That covers an item that the user has
seen, one that was not in the catalogue at the time, and a version that was not yet or no longer current.
"""

import math

import numpy as np

from streameval.core import simd
from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, integer, kernel, subroutine
from streameval.core.outcomes import Outcomes
from streameval.core.steps import asks_ranking
from streameval.models.ranking import scan
from streameval.models.ranking.buckets import (
    BUCKETS,
    EVERY_LANE,
    OUT,
    Shelves,
    bucket_of,
    copy_row,
    dot,
    move,
    prefetch_row,
)
from streameval.models.ranking.scan import LANES, Block
from streameval.models.ranking.trace import Trace
from streameval.models.walk import now_if

_AHEAD = 24


@inline
def _lanes_from(lane: int) -> np.uint64:
    return EVERY_LANE << np.uint64(lane) if lane < 64 else np.uint64(0)


@subroutine
def _open_lane(
    block: Block,
    lane: int,
    queries: Array,
    query: int,
    targets: Array,
    target: int,
    step: Record,
    outcome: Record,
) -> bool:
    """Give the request a lane, unless it is settled without a scan."""
    norm, score = (
        dot(queries, query, queries, query),
        scan.score_of(queries, query, targets, target, len(block.queries)),
    )
    for factor in range(len(block.queries)):
        block.queries[factor, lane] = queries[query, factor]
    outcome.ranked = step.cap > 0 and step.reachable
    if not (math.isfinite(norm) and math.isfinite(score)):
        outcome.ranked, outcome.failed = False, True
        return False
    if norm == 0:  # The model knows nothing of the user: everything ties, and there is no list.
        outcome.ties = step.candidates - 1
        return False
    block.numbers[scan.TARGET, lane] = score if outcome.ranked else np.nan
    block.numbers[scan.FLOOR, lane] = scan.NO_FLOOR if step.listed else np.nan
    block.numbers[scan.NORM, lane] = math.sqrt(norm) * 1.001 + 1e-18  # The slack covers rounding.
    block.counts[scan.ABOVE, lane] = block.counts[scan.AT_LEAST, lane] = 0
    block.counts[scan.CAP, lane] = step.cap
    block.bits[lane] = np.uint64(1) << np.uint64(lane)
    for at in range(block.keys.shape[1]):
        block.keys[lane, at] = scan.EMPTY_KEY
    return True


@subroutine
def _mark_seen(marks: Array, block: Block, lanes: int, steps: Array, seen: Array, hide: bool) -> None:
    """Hide what each request's user has seen, or undo that. All of one user's requests share one pass."""
    for lane in range(lanes):
        block.sharers[lane] = np.uint64(1) << np.uint64(lane)
    for lane in range(lanes - 1, -1, -1):
        step, shared = steps[block.counts[scan.STEP_AT, lane]], 0
        # A short list is not worth more of a search than a look at the lane before.
        for other in range(lane - 1, -1 if step.seen_count > 4 * LANES else max(-1, lane - 2), -1):
            earlier = steps[block.counts[scan.STEP_AT, other]]
            if earlier.user == step.user and 0 < earlier.seen_count <= step.seen_count:
                shared = earlier.seen_count
                block.sharers[other] |= block.sharers[lane]
                break
        bits = block.sharers[lane]
        for at in range(step.seen_start + shared, step.seen_start + step.seen_count):
            mark = marks[np.uint32(seen[np.uint64(at)])]
            mark.hidden = mark.hidden | bits if hide else np.uint64(0) if mark.available else EVERY_LANE


@inline
def _follow_catalogue(catalogue: Shelves, step: Record, later: np.uint64) -> None:
    mark = catalogue.marks[step.item]
    mark.available = step.change > 0
    mark.hidden = mark.hidden & ~later if mark.available else mark.hidden | later
    if mark.available:
        move(catalogue, step.item, bucket_of(catalogue.vectors, step.item))


@subroutine
def _shelve_versions(catalogue: Shelves, versions: Shelves, first: int, stop: int, lanes: int) -> None:
    """Hide each version from those who may not see its item, and sort the visible ones into buckets."""
    edges, unused = versions.edges, _lanes_from(lanes)
    for bucket in range(len(edges)):
        edges[bucket] = 0
    for row in range(first, stop):
        version = versions.marks[np.uint64(row)]
        version.hidden |= catalogue.marks[np.uint32(version.item)].hidden | unused
        version.bucket = bucket_of(versions.vectors, row)
        edges[np.uint8(version.bucket)] += version.hidden != EVERY_LANE
    for bucket in range(BUCKETS):
        edges[bucket + 1] += edges[bucket]
    for row in range(first, stop):
        version = versions.marks[np.uint64(row)]
        catalogue.marks[np.uint32(version.item)].hidden |= _lanes_from(version.place)
        if version.hidden != EVERY_LANE:
            edges[np.uint8(version.bucket)] -= 1
            versions.order[np.uint32(edges[np.uint8(version.bucket)])] = row


@subroutine
def _commit(catalogue: Shelves, versions: Shelves, first: int, stop: int) -> None:
    """Make each item's newest version its vector."""
    for row in range(first, stop):
        version = versions.marks[np.uint64(row)]
        mark = catalogue.marks[np.uint32(version.item)]
        if mark.latest == row:
            copy_row(versions.vectors, row, catalogue.vectors, version.item)
            mark.latest, mark.hidden = -1, np.uint64(0) if mark.available else EVERY_LANE
            if mark.available and mark.bucket != version.bucket:
                move(catalogue, version.item, integer(version.bucket))


@subroutine
def _report(block: Block, lanes: int, steps: Array, outcomes: Outcomes) -> None:
    for lane in range(lanes):
        at, above = block.counts[scan.STEP_AT, lane], block.counts[scan.FINAL_ABOVE, lane]
        step, outcome = steps[at], outcomes.rows[at]
        outcome.above = min(above, step.cap)
        outcome.ties = block.counts[scan.FINAL_AT_LEAST, lane] - above - 1 if above < step.cap else 0
        for place in range(block.list_length if step.listed else 0):
            outcomes.lists[at, place] = scan.item_of(block.keys[lane, place])


@kernel
def rank_trace(
    catalogue: Shelves,
    versions: Shelves,
    block: Block,
    trace: Trace,
    steps: Array,
    seen: Array,
    outcomes: Outcomes,
    start: int,
) -> None:
    """Rank for the steps from `start` on that `trace` covers. A timed request is a block of its own."""
    at, stop, query, row, asked = start, start + trace.filled[2], integer(0), integer(0), -1
    while at < stop:
        first_step, first_row, lanes = at, row, integer(0)
        alone = steps[at].timed > 0 and at > asked and asks_ranking(steps[at])
        began = now_if(alone)
        for lane in range(LANES):
            block.numbers[scan.TARGET, lane] = block.numbers[scan.FLOOR, lane] = np.nan
        while at < stop:
            step = steps[at]
            if at > asked and asks_ranking(step):
                if lanes == LANES or (step.timed and not alone):
                    break
                latest = catalogue.marks[step.item].latest
                targets, target = (catalogue.vectors, step.item) if latest < 0 else (trace.versions, latest)
                block.counts[scan.STEP_AT, lanes] = asked = at
                lanes += _open_lane(
                    block, lanes, trace.queries, query, targets, target, step, outcomes.rows[at]
                )
                query += 1
                if alone:
                    break
            later = _lanes_from(lanes)
            if step.change:
                _follow_catalogue(catalogue, step, later)
            while row < trace.ends[at - start]:
                if row + _AHEAD < trace.filled[1]:
                    simd.prefetch(catalogue.marks, trace.items[np.uint64(row + _AHEAD)])
                item, version = trace.items[np.uint64(row)], versions.marks[np.uint64(row)]
                mark = catalogue.marks[np.uint32(item)]
                prefetch_row(catalogue.vectors, item)
                if mark.latest >= 0:
                    versions.marks[np.uint32(mark.latest)].hidden |= later
                # A version has no place in the catalogue's order, so `place` holds its first lane.
                version.item, version.hidden, version.place, mark.latest = item, ~later, lanes, row
                row += 1
            at += 1
        for hide in (True, False):
            _mark_seen(catalogue.marks, block, lanes, steps, seen, hide)
            if hide:
                _shelve_versions(catalogue, versions, first_row, row, lanes)
                scan.scan_all(block, lanes, catalogue, versions)
                _report(block, lanes, steps, outcomes)
        _commit(catalogue, versions, first_row, row)
        for changed in range(first_step, at):
            if steps[changed].change:
                mark = catalogue.marks[steps[changed].item]
                mark.hidden = np.uint64(0) if mark.available else EVERY_LANE
                if not mark.available:
                    move(catalogue, steps[changed].item, integer(OUT))
        outcomes.rows[first_step].answer_ns += now_if(alone) - began
