"""A hash table of the entries of long lists, which would take too long to search."""

import secrets
from typing import NamedTuple, Self

import numpy as np

from streameval.core.arrays import Array
from streameval.core.compiled import inline, integer
from streameval.core.draws import draw

SCANNED = 256
"""This much of a list is searched directly. Only the rest, which few lists have, is in the table."""
_KEY = np.uint64(secrets.randbits(64))


class Pairs(NamedTuple):
    slots: Array
    """Each holds an owner and an entry, plus one."""
    room: Array
    """For how many more. Past that, it must be made anew."""
    key: np.uint64

    @classmethod
    def for_lists(cls, spans: Array) -> Self:
        """An empty one, with room for these lists to grow."""
        count = int(np.maximum(spans["length"] - SCANNED, 0).sum())
        size = max(2**14, 1 << (2 * count).bit_length())
        return cls(np.zeros(size, np.int64), np.array([2 * size // 3]), _KEY)


@inline
def _pair(owner: int, entry: int) -> int:
    return (integer(owner) << 32 | entry) + 1


@inline
def slot_of(pairs: Pairs, owner: int, entry: int) -> int:
    """An empty one, if the table lacks the pair."""
    mask, pair = len(pairs.slots) - 1, _pair(owner, entry)
    slot = integer(draw(pairs.key, pair) >> np.uint64(1)) & mask
    while pairs.slots[slot] != 0 and pairs.slots[slot] != pair:
        slot = (slot + 1) & mask
    return slot


@inline
def enter(pairs: Pairs, owner: int, entry: int) -> int:
    """Returns its slot."""
    slot = slot_of(pairs, owner, entry)
    pairs.room[0] -= pairs.slots[slot] == 0
    pairs.slots[slot] = _pair(owner, entry)
    return slot
