"""The users, items and tags that a lane is about to forget."""

from dataclasses import dataclass, field

import numpy as np

from streameval.core.arrays import Array

FORGOTTEN = -2
"""Keeps a forgotten item's place in a list, and equals no item."""


class Numbers:
    """A set of numbers.

    >>> Numbers([1, 3]).among(np.array([-1, 1, 2, 9])).tolist()
    [False, True, False, False]
    """

    def __init__(self, numbers: Array | list[int] | None = None) -> None:
        given = np.asarray([] if numbers is None else numbers, np.intp)
        self.mask = np.zeros(given.max(initial=-1) + 2, np.bool_)
        """Its last element is False, and stands for all higher numbers."""
        self.mask[given] = True
        self.sorted = np.flatnonzero(self.mask)

    def __len__(self) -> int:
        return len(self.sorted)

    def among(self, values: Array) -> Array:
        return self.mask.take(values, mode="clip") & (values >= 0)

    def below(self, limit: int) -> Array:
        return self.sorted[: self.sorted.searchsorted(limit)]

    def clear(self, array: Array, fill: int = 0) -> None:
        """Blank these rows of `array`, as far as it has them."""
        if len(self):
            array[self.below(len(array))] = fill

    def replace(self, values: Array, by: int) -> None:
        if len(self):
            values[self.among(values)] = by

    def runs(self, length: int) -> Numbers:
        """For a table that has `length` rows for each number."""
        return Numbers((self.sorted[:, None] * length + np.arange(length)).ravel())

    def plus_one(self) -> Numbers:
        return Numbers(self.sorted + 1)

    def without(self, array: Array) -> Array:
        return np.delete(array, self.below(len(array)), axis=0)

    def closed_up(self, values: Array) -> Array:
        """What other numbers become when these are taken out of the sequence."""
        return values - self.sorted.searchsorted(values)


@dataclass(frozen=True)
class Gone:
    users: Numbers = field(default_factory=Numbers)
    items: Numbers = field(default_factory=Numbers)
    """Their numbers will be given to others, who must inherit nothing."""
    tag_sets: Numbers = field(default_factory=Numbers)
    tags: Numbers = field(default_factory=Numbers)
    """Those that no item has any more. The rest close up."""

    def __bool__(self) -> bool:
        return bool(self.users or self.items or self.tag_sets)
