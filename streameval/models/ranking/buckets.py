"""The catalogue's vectors, grouped by falling norm, so that a scan can stop when the rest are too short."""

from typing import NamedTuple

import numpy as np

from streameval.core import simd
from streameval.core.arrays import Array, record_type
from streameval.core.compiled import inline, kernel

BUCKETS = 64
OUT = BUCKETS
"""One more bucket, never scanned, for the items that are not in the catalogue."""

CACHED_ITEMS = 8000
"""With more items than this, their vectors are worth fetching ahead."""

EVERY_LANE = np.uint64(2**64 - 1)

# A bucket is the exponent and first mantissa bit of the squared norm, from 2**8 down to 2**-24.
_TOP = 269
BOUNDS = np.sqrt(((_TOP + 1 - np.arange(BUCKETS, dtype=np.int32)) << 22).view(np.float32))
BOUNDS[0] = np.inf

MARK = record_type(
    hidden=np.uint64,  # Bit e hides this vector from the block's request e.
    item=np.int32,
    latest=np.int32,  # The item's newest version within the block, or -1.
    place=np.int32,  # Its place in `order`.
    bucket=np.int8,
    available=np.bool_,
)


class Shelves(NamedTuple):
    vectors: Array
    marks: Array
    order: Array
    """Rows of `vectors`, bucket by bucket."""
    edges: Array
    """Where each bucket starts in `order`."""


@inline
def dot(left: Array, left_row: int, right: Array, right_row: int) -> np.float32:
    like, stride = simd.zero_row(), left.shape[1]
    sums = like
    for at in range(0, stride, simd.ROW):
        x, y = simd.load(like, left, left_row * stride + at), simd.load(like, right, right_row * stride + at)
        sums = simd.fma(x, y, sums)
    return simd.total(sums)  # type: ignore[no-any-return]


@inline
def copy_row(source: Array, source_row: int, target: Array, target_row: int) -> None:
    like, stride = simd.zero_row(), source.shape[1]
    for at in range(0, stride, simd.ROW):
        simd.store(target, target_row * stride + at, simd.load(like, source, source_row * stride + at))


@inline
def prefetch_row(vectors: Array, row: int) -> None:
    for at in range(0, vectors.shape[1], simd.ROW):
        simd.prefetch(vectors, row * vectors.shape[1] + at)


@inline
def bucket_of(vectors: Array, row: int) -> int:
    level = (simd.float_bits(dot(vectors, row, vectors, row)) & 0x7FFFFFFF) >> 22
    return min(BUCKETS - 1, max(0, _TOP - level))


@inline
def move(shelves: Shelves, item: int, wanted: int) -> None:
    """One swap for each bucket crossed."""
    mark = shelves.marks[item]
    while mark.bucket != wanted:
        if wanted < mark.bucket:
            place = shelves.edges[mark.bucket]
            shelves.edges[mark.bucket] += 1
            mark.bucket -= 1
        else:
            mark.bucket += 1
            shelves.edges[mark.bucket] -= 1
            place = shelves.edges[mark.bucket]
        other = shelves.order[place]
        shelves.order[mark.place], shelves.marks[other].place = other, mark.place
        shelves.order[place], mark.place = item, place


@kernel
def shelve(shelves: Shelves) -> None:
    """Sort all the vectors into their buckets anew."""
    marks, edges = shelves.marks, shelves.edges
    for bucket in range(len(edges)):
        edges[bucket] = 0
    for item in range(len(marks)):
        mark = marks[item]
        mark.hidden = np.uint64(0) if mark.available else EVERY_LANE
        mark.bucket = bucket_of(shelves.vectors, item) if mark.available else OUT
        edges[mark.bucket] += 1
    for bucket in range(BUCKETS):
        edges[bucket + 1] += edges[bucket]
    for item in range(len(marks) - 1, -1, -1):
        mark = marks[item]
        edges[mark.bucket] -= 1
        mark.place, shelves.order[edges[mark.bucket]] = edges[mark.bucket], item
