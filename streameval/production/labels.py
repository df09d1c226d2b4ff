"""Numbers the names that become labels. Only so many are told apart, so that series stay bounded."""

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.state import Stateful

OTHER = "(other)"
LONGEST_LABEL = 100


class Labels(Stateful):
    """The first `most` names each get a number from 1. The rest share 0."""

    stored = ("names",)

    def __init__(self, most: int) -> None:
        self._most, self.names = most, [OTHER]

    def number(self, names: pl.Series) -> Array:
        """A null gives -1."""
        distinct = names.unique(maintain_order=True).drop_nulls()
        texts = [name[:LONGEST_LABEL] for name in distinct.to_list()]
        self.names = list(dict.fromkeys(self.names + texts))[: self._most + 1]
        known = {name: number for number, name in enumerate(self.names)}
        numbers = [known.get(text, 0) for text in texts]
        if len(numbers) == 1 and not names.null_count():
            return np.full(len(names), numbers[0], np.int32)
        places = names.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return np.array([*numbers, -1], np.int32)[places]  # type: ignore[no-any-return]


class Pairs(Stateful):
    """Numbers pairs of labels in the order of their first appearance."""

    stored = ("firsts", "seconds", "codes")

    def __init__(self, most: int) -> None:
        self._base, self.firsts, self.seconds = most + 1, Labels(most), Labels(most)
        self.codes: list[int] = []

    def number(self, firsts: pl.Series, seconds: pl.Series) -> Array:
        codes = self.firsts.number(firsts) * self._base + self.seconds.number(seconds)
        self.codes = list(dict.fromkeys([*self.codes, *pl.Series(codes).unique(maintain_order=True)]))
        numbers = np.zeros(self._base**2, np.int32)
        numbers[self.codes] = np.arange(len(self.codes))
        return numbers[codes]  # type: ignore[no-any-return]

    def names(self) -> list[tuple[str, str]]:
        return [
            (self.firsts.names[code // self._base], self.seconds.names[code % self._base])
            for code in self.codes
        ]
