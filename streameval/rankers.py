"""The built-in models as River rankers, for use one event at a time.

Each takes the settings of its kind as keywords. Passed untrained to `evaluate`, it runs compiled.

>>> from streameval import rankers
>>> model = rankers.Popularity()
>>> for user, item in [("ann", "tea"), ("bob", "jam"), ("cat", "jam")]:
...     model.learn_one(user, item, y=1)
>>> model.rank("dan", {"tea", "jam", "egg"})
['jam', 'tea', 'egg']
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar, SupportsFloat

import numpy as np
import polars as pl
from river.reco.base import Ranker

from streameval.core.arrays import Array
from streameval.core.errors import UsageError
from streameval.core.events import SECOND
from streameval.core.ids import Ids
from streameval.core.settings import parse_section
from streameval.core.steps import RATING, STEP, Steps
from streameval.models.base import Demand, Model
from streameval.models.settings import built_in

_UNKNOWN = 0
"""The number that stands for every id that has not been learnt."""


class _Numbers:
    def __init__(self) -> None:
        self.ids = Ids()
        self.ids.number(pl.Series([""]))
        self._numbers: dict[str, int] = {}

    def of(self, name: Hashable) -> int:
        return self._numbers.get(str(name), _UNKNOWN)

    def add(self, name: Hashable) -> int:
        if str(name) not in self._numbers:
            self._numbers[str(name)] = int(self.ids.number(pl.Series([f":{name}"]))[0])
        return self._numbers[str(name)]


class CompiledRanker(Ranker):
    """A model of positives takes any `y` above zero as one.

    An event's time is `x["timestamp"]`, in seconds; without it, a second after the one before.
    """

    kind: ClassVar[type[Model]]

    def __init__(self, seed: int | None = None, **settings: Any) -> None:
        super().__init__(seed)
        self.settings = settings
        self._table = settings | ({} if seed is None else {"seed": seed})
        self._model = self.kind(parse_section(self.kind.Settings, self._table), Demand())
        self._users, self._items = _Numbers(), _Numbers()
        self._events = self._time = 0

    @property
    def streameval_table(self) -> dict[str, Any] | None:
        """What to build in this ranker's place, unless it is trained or a subclass has changed it."""
        unchanged = type(self).__module__ == __name__ and self._events == 0
        return {"kind": self.kind.kind} | self._table if unchanged else None

    def learn_one(self, user: Hashable, item: Hashable, y: float, x: Mapping[Any, Any] | None = None) -> None:
        if not (isinstance(y, SupportsFloat) and math.isfinite(y)):
            raise UsageError(f"y: {y!r} is not a finite number")
        time = round(x["timestamp"] * SECOND) if x and "timestamp" in x else self._time + SECOND
        self._time = max(time, self._time) if self._events else time
        self._run(self._users.add(user), [self._items.add(item)], learn=True, rating=y, positive=y > 0)
        self._events += 1

    def predict_one(self, user: Hashable, item: Hashable, x: Any = None) -> float:
        return float(self._run(self._users.of(user), [self._items.of(item)], test=True)[0])

    def rank(self, user: Hashable, items: Iterable[Hashable], x: Any = None) -> list[Hashable]:
        """Ties go by the ids' text, so the order does not depend on a set's."""
        names = sorted(items, key=str)
        scores = self._run(self._users.of(user), [self._items.of(item) for item in names], test=True)
        return [names[place] for place in np.argsort(-scores, kind="stable")]

    def _run(self, user: int, items: list[int], **fields: Any) -> Array:
        rows = np.zeros(len(items), STEP)
        shared = {"number": self._events, "time": self._time, "kind": RATING, "user": user, "item": items}
        for name, value in (shared | fields).items():
            rows[name] = value
        return self._model.run(Steps(rows, self._users.ids, self._items.ids)).rows["score"]


_RANKERS = {
    kind.__name__: type(
        kind.__name__, (CompiledRanker,), {"kind": kind, "__doc__": kind.__doc__, "__module__": __name__}
    )
    for kind in built_in().values()
}
__all__ = ["CompiledRanker", *_RANKERS]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> type[CompiledRanker]:
    if name not in _RANKERS:
        raise AttributeError(f"there is no ranker {name!r}; choose from {', '.join(_RANKERS)}")
    return _RANKERS[name]
