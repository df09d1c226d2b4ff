"""A lane's recent blocks, as they travel to the monitor."""

from functools import cache

import msgspec
import numpy as np

from streameval.core.arrays import Array
from streameval.core.errors import StreamevalError

FORMAT = 1
BLOCK = 2500
RATING_BINS = 11
ITEM_BUCKETS = 32


@cache
def block_type(raters: int, rankers: int, inputs: bool) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("time", "<i8"),  # Of its last event. All the other fields add across lanes.
            ("answered", "<u2", raters),
            ("errors", "<f8", raters),
            ("requests", "<u4"),
            ("candidates", "<i8"),
            ("cases", "<u4", rankers),  # The requests that each was asked: an endpoint gets a sample.
            ("hits", "<f8", rankers),
            ("new_users", "<u2", int(inputs)),
            ("ratings", "<u2", RATING_BINS * inputs),
            ("items", "<u2", ITEM_BUCKETS * inputs),
        ]
    )


class Evidence(msgspec.Struct, array_like=True):
    lane: int
    raters: list[str]
    rankers: list[str]
    k: int
    rating_scale: tuple[float, float]
    end: int
    """How many blocks the stream has completed. `blocks` holds the last of them."""
    blocks: memoryview

    def rows(self) -> Array:
        return np.frombuffer(self.blocks, block_type(len(self.raters), len(self.rankers), self.lane == 0))

    def encode(self) -> bytes:
        return bytes([FORMAT]) + msgspec.msgpack.encode(self)


def decode_evidence(encoded: bytes) -> Evidence:
    if encoded[:1] != bytes([FORMAT]):
        raise StreamevalError("this drift evidence was written by another release; upgrade all roles")
    return msgspec.msgpack.decode(memoryview(encoded)[1:], type=Evidence)


def new_blocks(lanes: list[Evidence], start: int) -> tuple[int, Array]:
    """The lanes' total of the blocks from `start` on that all of them hold, and the first one's number."""
    lanes = sorted(lanes, key=lambda each: each.lane)
    if [each.lane for each in lanes] != list(range(len(lanes))):
        raise StreamevalError("drift detection needs the evidence of every lane, once each")
    held = [(each.end - len(each.rows()), each.rows()) for each in lanes]
    start = max(start, *(first for first, _ in held))
    count = max(0, min(each.end for each in lanes) - start)
    total, *others = (rows[start - first :][:count] for first, rows in held)
    total = total.copy()
    for rows in others:
        for field in ("answered", "errors", "requests", "candidates", "cases", "hits"):
            total[field] += rows[field]
    return start, total
