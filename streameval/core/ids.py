"""Numbers ids in the order of their first appearance."""

import secrets
from itertools import pairwise
from typing import ClassVar

import numpy as np
import polars as pl

from streameval.core import simd
from streameval.core.arrays import Array, grown
from streameval.core.compiled import inline, kernel
from streameval.core.draws import draw, stream_key
from streameval.core.state import Stateful

NO_ID = -1
_WORD = 8
_AHEAD = 16
_FEW = 1000
"""Up to here, going through the ids takes less time than Polars needs to start a query."""
# Numbers do not depend on the key, and nobody can choose ids that collide under one they do not know.
_KEY = np.uint64(secrets.randbits(64))


@inline
def _word(text: Array, at: int, stop: int) -> np.uint64:
    word: np.uint64 = simd.load_word(text, at)
    return (
        word if stop - at >= _WORD else word & ((np.uint64(1) << np.uint64(8 * (stop - at))) - np.uint64(1))
    )


@kernel
def _hash(text: Array, ends: Array, key: np.uint64, hashes: Array) -> None:
    for row in range(len(hashes)):
        bits = draw(key, ends[row + 1] - ends[row])
        for at in range(ends[row], ends[row + 1], _WORD):
            bits = draw(bits ^ _word(text, at, ends[row + 1]), 0)
        hashes[row] = bits >> np.uint64(33)


@kernel
def _look_up(
    slots: Array,
    known: Array,
    known_ends: Array,
    count: int,
    batch: tuple[Array, Array, Array],
    add: bool,
    numbers: Array,
) -> int:
    """A slot holds an id's hash in its high half, and its number plus one in the low. Returns the count."""
    text, ends, hashes = batch
    mask = len(slots) - 1
    for row in range(len(numbers)):
        simd.prefetch(slots, hashes[min(row + _AHEAD, len(hashes) - 1)] & mask)
        start, stop, place, number = ends[row], ends[row + 1], hashes[row] & mask, NO_ID
        while slots[place] and number == NO_ID:
            other = (slots[place] & 0xFFFFFFFF) - 1
            if (
                slots[place] >> 32 == hashes[row]
                and known_ends[other + 1] - known_ends[other] == stop - start
            ):
                number, shift = other, known_ends[other] - start
                for at in range(start, stop, _WORD):
                    if _word(text, at, stop) != _word(known, at + shift, stop + shift):
                        number = NO_ID
            place = (place + 1) & mask
        if number == NO_ID and add:
            for at in range(start, stop):
                known[known_ends[count] + at - start] = text[at]
            known_ends[count + 1] = known_ends[count] + stop - start
            number, count = count, count + 1
            slots[place] = hashes[row] << 32 | count
        numbers[row] = number
    return count


def _packed(ids: pl.Series) -> tuple[Array, Array]:
    """The ids' bytes, one after another, and where each ends."""
    ends = np.zeros(len(ids) + 1, np.int64)
    if len(ids) > _FEW:
        text, ends[1:] = ids.str.join("").item().encode(), ids.str.len_bytes().to_numpy()
    else:
        each = ids.cast(pl.Binary).to_list()
        text, ends[1:] = b"".join(each), list(map(len, each))
    return np.frombuffer(text + bytes(_WORD), np.uint8), ends.cumsum(out=ends)


def fingerprints(ids: pl.Series) -> Array:
    """62 bits that stand for each id, alike in every process. Only a null gives 0."""
    halves = np.zeros((2, len(ids)), np.int64)
    if not ids.count():
        return halves[0]  # type: ignore[no-any-return]
    text, ends = _packed(ids.fill_null(""))
    for half, hashes in enumerate(halves):
        _hash(text, ends, stream_key(half, "fingerprint"), hashes)
    return (1 << 62 | halves[0] << 31 | halves[1]) * ids.is_not_null().to_numpy()  # type: ignore[no-any-return]


class Ids(Stateful):
    """
    >>> ids = Ids()
    >>> ids.number(pl.Series(["b", "a", "b"])).tolist(), ids.names()[1]
    ([0, 1, 0], 'a')
    """

    stored: ClassVar[tuple[str, ...]] = ("text", "ends", "size")

    def __init__(self) -> None:
        self.text, self.ends, self.size = np.zeros(_WORD, np.uint8), np.zeros(1, np.int64), 0
        self.restored()

    def restored(self) -> None:
        self._names: list[str] = []
        self._series = pl.Series(dtype=pl.String)
        self._rehash(self.size)

    def number(self, ids: pl.Series, add: bool = True) -> Array:
        """Without `add`, an unknown id gives `NO_ID`."""
        text, ends = _packed(ids)
        if add:
            self.text = grown(self.text, self.ends[self.size] + len(text))
            self.ends = grown(self.ends, self.size + len(ids) + 1)
            if 3 * (self.size + len(ids)) > 2 * len(self._slots):
                self._rehash(self.size + len(ids))
        return self._look_up(text, ends, add)

    def __len__(self) -> int:
        return self.size

    def keep(self, kept: Array) -> None:
        """Drop the other ids, to the last byte. The numbers of the rest close up."""
        lengths = np.diff(self.ends[: self.size + 1])
        text = self.text[: self.ends[self.size]][kept.repeat(lengths)]
        self.text = np.concatenate([text, np.zeros(_WORD, np.uint8)])
        self.ends = np.concatenate([[0], lengths[kept].cumsum()])
        self.size = len(self.ends) - 1
        self.restored()

    def names(self) -> list[str]:
        """Every id, by number. It is the table's own list, not a copy."""
        return self._decoded()

    def name(self, numbers: Array) -> pl.Series:
        """The ids of `numbers`; null for a negative one."""
        if len(numbers) < self.size - len(self._series):  # A few are not worth decoding all.
            text, ends = self.text.data, self.ends
            few = [str(text[ends[n] : ends[n + 1]], "utf-8") if n >= 0 else None for n in numbers.tolist()]
            return pl.Series(few, dtype=pl.String)
        if len(self._series) < self.size:
            self._series.extend(pl.Series(self._decoded()[len(self._series) :], dtype=pl.String))
        return self._series.gather(pl.Series(numbers).replace(NO_ID, None))

    def _decoded(self) -> list[str]:
        ends, text = self.ends[len(self._names) : self.size + 1].tolist(), self.text.data
        self._names += [str(text[start:stop], "utf-8") for start, stop in pairwise(ends)]
        return self._names

    def _look_up(self, text: Array, ends: Array, add: bool) -> Array:
        hashes, numbers = np.empty(len(ends) - 1, np.int64), np.empty(len(ends) - 1, np.int32)
        _hash(text, ends, _KEY, hashes)
        self.size = _look_up(self._slots, self.text, self.ends, self.size, (text, ends, hashes), add, numbers)
        return numbers

    def _rehash(self, room: int) -> None:
        self._slots = np.zeros(1 << (2 * room).bit_length(), np.int64)
        ends, self.size = self.ends[: self.size + 1], 0
        if len(ends) > 1:
            self._look_up(np.frombuffer(self.text.data.toreadonly(), np.uint8), ends, add=True)
