"""Which of the shown items were marked unavailable at the time."""

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.state import Stateful
from streameval.engine.numbered import Numbered


class Availability(Stateful):
    stored = by_item = ("withdrawn",)

    def __init__(self) -> None:
        self.withdrawn = np.zeros(0, np.bool_)

    def follow(self, numbered: Numbered, rows: Array, items: int) -> Array:
        """`rows` has the row among the events of each listed item's list."""
        stated, listed = numbered.events["available"], numbered.listed
        if not (len(listed) or stated.count()):
            return np.zeros(0, np.bool_)
        self.withdrawn = grown(self.withdrawn, items)
        unavailable: Array = self.withdrawn[listed]
        if stated.count():
            at = np.flatnonzero(stated.is_not_null().to_numpy())
            keys = numbered.items[at].astype(np.int64) << 32 | at
            order = keys.argsort()
            keys, gone = keys[order], ~stated.drop_nulls().to_numpy()[order]
            latest = keys.searchsorted(listed.astype(np.int64) << 32 | rows) - 1
            unavailable = np.where((latest >= 0) & (keys[latest] >> 32 == listed), gone[latest], unavailable)
            last = np.diff(keys >> 32, append=-1) != 0
            self.withdrawn[keys[last] >> 32] = gone[last]
        return unavailable
