"""How outcomes become sums that add, across time and across lanes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.events import Scale
from streameval.core.gone import Gone, Numbers
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS

if TYPE_CHECKING:
    from streameval.metrics.observed import Observed
    from streameval.metrics.settings import MetricSettings


class Need(Flag):
    """Work that is done only if a chosen metric asks for it."""

    NOTHING = 0
    RATINGS = auto()
    CATALOGUE = auto()
    RANKS = auto()
    LISTS = auto()
    FULL_RANKS = auto()
    ITEM_HISTORY = auto()
    REFERENCE_LISTS = auto()
    TIMES = auto()


@dataclass(frozen=True)
class Scope:
    """The settings that sums depend on."""

    options: MetricSettings
    scale: Scale
    relevant_from: float

    @property
    def width(self) -> float:
        return self.scale[1] - self.scale[0]

    @property
    def ks(self) -> list[int]:
        return self.options.ks()


class Entries(NamedTuple):
    at: Array
    """The step that each row belongs to, rising."""
    keys: Array
    """One key or several for each row. Negative ones are skipped."""
    values: Array
    """A row of the tally's columns, or one for each k."""


class Tally(Stateful, ABC):
    """One model's sums for some metrics. Its name is its class's."""

    columns: ClassVar[tuple[str, ...]]
    needs: ClassVar[Need]
    per_k: ClassVar[bool] = False
    grouped: ClassVar[bool] = True
    """Its metrics get a row for each group of users, and so have intervals."""
    sliced: ClassVar[bool] = False
    """Its keys are `Observed.cells`: a run of groups for all events, then one for each slice."""
    replaces: ClassVar[bool] = False
    """A key's newest values stand for it."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @classmethod
    def width(cls, scope: Scope) -> int:
        return len(cls.columns) * (len(scope.ks) if cls.per_k else 1)

    @abstractmethod
    def entries(self, observed: Observed) -> Entries: ...

    def keys_of(self, gone: Gone) -> Numbers:
        """For a tally whose keys are users or items. If it is `grouped`, their sums go on counting."""
        return Numbers()

    @classmethod
    def condense(cls, sums: Array) -> Array:
        """What a lane publishes of its sums. No user is in two lanes, so per-user sums can shrink here."""
        return sums

    @classmethod
    def finish(cls, sums: Array, scope: Scope) -> Array:
        """What the metrics get of the lanes' total."""
        return sums


def by_group(rows: Array) -> Array:
    """Rows by user, or by item, added up into one for each group."""
    whole = len(rows) - len(rows) % GROUPS
    sums: Array = rows[:whole].reshape(-1, GROUPS, rows.shape[1]).sum(axis=0, dtype=np.float64)
    sums[: len(rows) - whole] += rows[whole:]
    return sums
