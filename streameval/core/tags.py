"""The distinct sets of tags that items have had."""

import numpy as np
import polars as pl

from streameval.core.arrays import Array, grown
from streameval.core.gone import Numbers
from streameval.core.ids import Ids
from streameval.core.state import Stateful


class TagSets(Stateful):
    """Set n is `members[ends[n]:ends[n + 1]]`. A catalogue that is sent again every day adds nothing."""

    stored = ("names", "sets", "members", "ends")

    def __init__(self) -> None:
        self.names, self.sets = Ids(), Ids()
        self.members, self.ends = np.zeros(0, np.int32), np.zeros(1, np.int64)

    def number(self, tags: pl.Series) -> Array:
        tags = tags.list.eval(pl.element().drop_nulls().unique().sort())  # `list.sort` takes 14 µs a list.
        known = len(self.sets)
        numbers = self.sets.number(
            tags.to_frame("tags").select(pl.struct("tags").struct.json_encode()).to_series()
        )
        distinct, first = np.unique(numbers, return_index=True)
        new = tags.gather(first[distinct >= known])
        if len(new):
            members = self.names.number(new.explode().drop_nulls())
            start = self.ends[known]
            self.members, self.ends = (
                grown(self.members, start + len(members)),
                grown(self.ends, len(self.sets) + 1),
            )
            self.members[start : start + len(members)] = members
            self.ends[known + 1 : len(self.sets) + 1] = start + new.list.len().to_numpy().cumsum()
        return numbers

    def lists(self, numbers: Array) -> pl.Series:
        """The tags of each of these sets."""
        return self.sets.name(numbers).str.json_decode(pl.Struct({"tags": pl.List(pl.String)})).struct[0]

    def unused(self, used: Array) -> tuple[Numbers, Numbers]:
        """The sets other than the `used` ones, and the tags that only they hold."""
        sets, tags = np.ones(len(self.sets), np.bool_), np.ones(len(self.names), np.bool_)
        sets[used] = False
        tags[self._members_of(~sets)] = False
        return Numbers(np.flatnonzero(sets)), Numbers(np.flatnonzero(tags))

    def without(self, sets: Numbers, tags: Numbers) -> TagSets:
        """A table of its own, in which the numbers of the rest have closed up."""
        rest, kept = TagSets(), ~sets.among(np.arange(len(self.sets)))
        rest.copy_from(self)
        rest.sets.keep(kept)
        rest.names.keep(~tags.among(np.arange(len(self.names))))
        rest.members = tags.closed_up(self._members_of(kept)).astype(np.int32)
        rest.ends = np.concatenate([[0], np.diff(self.ends[: len(kept) + 1])[kept].cumsum()])
        return rest

    def _members_of(self, chosen: Array) -> Array:
        ends = self.ends[: len(chosen) + 1]
        return self.members[: ends[-1]][chosen.repeat(np.diff(ends))]
