"""Sums for each user within each experiment, since users are what is randomised."""

from collections.abc import Callable

import numpy as np
import polars as pl

from streameval.core.arrays import Array, add_up, grown, record_type
from streameval.core.gone import Numbers
from streameval.core.state import Stateful
from streameval.engine.id_pool import IdPool
from streameval.engine.ledger import Ledger

# `turn` says how many units there had been with this one, and is 0 in a free row.
_UNIT = record_type(key=np.int32, user=np.int32, arm=np.int32, turn=np.int64)

Condense = Callable[[Array, Array], dict[str, Array]]
"""From units and their sums to tables that add over users."""


class Units(Stateful):
    """A unit is a user under a key. Only those that occur take room."""

    stored = ("ids", "units", "ledger", "retired")

    def __init__(self, width: int) -> None:
        self.ids, self.units, self.ledger = IdPool(), np.zeros(0, _UNIT), Ledger(width, [])
        self.retired: list[tuple[str, list[list[float]]]] = []
        """The condensed tables of the users who have been forgotten."""

    def number(self, keys: Array, users: Array, arms: Array) -> Array:
        """A new unit keeps the arm that it first came with."""
        known = self.ids.ever()
        numbers = self.ids.number(pl.Series(keys.astype(np.int64) << 32 | users).cast(pl.String))
        self.units = grown(self.units, len(self.ids))
        rows = np.flatnonzero(self.units["turn"][numbers] == 0)
        new, first = np.unique(numbers[rows], return_index=True)
        for name, values in (("key", keys), ("user", users), ("arm", arms)):
            self.units[name][new] = values[rows[first]]
        self.units["turn"][new] = known + 1 + np.arange(len(new))
        return numbers

    def add(self, numbers: Array, values: Array) -> None:
        """Rows with a negative number are left out."""
        if len(numbers) and numbers.max() >= 0:
            self.ledger.add(np.arange(len(numbers)), numbers, values, {})

    def table(self) -> tuple[Array, Array]:
        """The units that have been added to, and their sums."""
        units, sums = self.units[: self.ledger.key_count], self.ledger.whole[: self.ledger.key_count]
        return (units[units["turn"] > 0], sums[units["turn"] > 0]) if self.ids.forgotten else (units, sums)

    def condensed(self, condense: Condense) -> dict[str, Array]:
        return self._with_retired(condense(*self.table()))

    def retire(self, users: Numbers, condense: Condense) -> None:
        """Free these users' units, but keep what they add to `condensed`."""
        gone = Numbers(np.flatnonzero(users.among(self.units["user"]) & (self.units["turn"] > 0)))
        if gone:
            rows = gone.below(self.ledger.key_count)
            tables = self._with_retired(condense(self.units[rows], self.ledger.whole[rows]))
            self.retired = [(name, table.tolist()) for name, table in tables.items()]
            self.ids.release(gone)
            self.ledger.drop(gone)
            gone.clear(self.units)

    def _with_retired(self, tables: dict[str, Array]) -> dict[str, Array]:
        for name, rows in self.retired:
            tables[name] = add_up([tables[name], np.array(rows)]) if name in tables else np.array(rows)
        return tables
