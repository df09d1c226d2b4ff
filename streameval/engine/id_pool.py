"""A table of ids that can forget some, and gives their numbers to later ones."""

import numpy as np
import polars as pl

from streameval.core.arrays import Array, grown
from streameval.core.gone import Numbers
from streameval.core.ids import NO_ID, Ids


class IdPool(Ids):
    """A new id gets the lowest free number. Until one is forgotten, an id's number is its place in `Ids`.

    >>> ids = IdPool()
    >>> _ = ids.number(pl.Series(["a", "b", "c"]))
    >>> ids.release(Numbers([0]))
    >>> ids.number(pl.Series(["c", "d", "a"])).tolist(), ids.names()
    ([2, 0, 3], ['d', 'b', 'c', 'a'])
    """

    stored = (*Ids.stored, "numbers", "free", "end", "forgotten")

    def __init__(self) -> None:
        self.numbers, self.free = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.end = self.forgotten = 0
        super().__init__()

    def restored(self) -> None:
        super().restored()
        self._by_number: list[str] = []
        self._listed = 0
        self._places = np.full(self.end, NO_ID, np.int32)
        if self.forgotten:
            self._places[self.numbers[: self.size]] = np.arange(self.size)

    def __len__(self) -> int:
        """One more than the highest number ever given. `size` ids are held."""
        return self.end if self.forgotten else self.size

    def ever(self) -> int:
        """How many ids there have been. One that came again after it was forgotten counts again."""
        return self.size + self.forgotten

    def number(self, ids: pl.Series, add: bool = True) -> Array:
        known, places = self.size, super().number(ids, add)
        if not self.forgotten:
            return places
        if new := self.size - known:
            reused, self.free = self.free[:new], self.free[new:]
            given = np.concatenate([reused, self.end + np.arange(new - len(reused))])
            self.end += new - len(reused)
            self.numbers, self._places = grown(self.numbers, self.size), grown(self._places, self.end)
            self.numbers[known : self.size], self._places[given] = given, np.arange(known, self.size)
        return _through(self.numbers, places)

    def find(self, ids: pl.Series) -> Numbers:
        numbers = self.number(ids, add=False)
        return Numbers(numbers[numbers != NO_ID])

    def release(self, gone: Numbers) -> None:
        if gone:
            self.end, self.free = len(self), np.sort(np.concatenate([self.free, gone.sorted], dtype=np.int32))
            self._keep_numbers(~gone.among(self._held()))

    def first(self, count: int) -> IdPool:
        """A table of its own with the ids whose numbers are below `count`. New ones follow on from there."""
        ids = IdPool()
        ids.text, ids.ends, ids.size = self.text, self.ends, self.size
        ids.numbers, ids.forgotten, ids.end = self.numbers, self.forgotten, int(count)
        ids._keep_numbers(self._held() < count)
        return ids

    def names(self) -> list[str]:
        """A free number has an empty one."""
        names = super().names()
        if not self.forgotten:
            return names
        self._by_number += [""] * (self.end - len(self._by_number))
        for place, number in enumerate(self.numbers[self._listed : self.size].tolist(), self._listed):
            self._by_number[number] = names[place]
        self._listed = self.size
        return self._by_number

    def name(self, numbers: Array) -> pl.Series:
        return super().name(_through(self._places, numbers) if self.forgotten else numbers)

    def _held(self) -> Array:
        return self.numbers[: self.size] if self.forgotten else np.arange(self.size, dtype=np.int32)

    def _keep_numbers(self, kept: Array) -> None:
        self.numbers = self._held()[kept]
        self.forgotten += self.size - len(self.numbers)
        self.keep(kept)


def _through(table: Array, numbers: Array) -> Array:
    found, known = np.full(len(numbers), NO_ID, np.int32), numbers >= 0
    found[known] = table[numbers[known]]
    return found
