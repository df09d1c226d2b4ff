"""How much is known of each event's user and item by the time that it happens."""

import numpy as np

from streameval.core.arrays import Array, grown, record_type
from streameval.core.compiled import kernel
from streameval.core.events import SECOND
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import CLICK

BURST = 30 * 60 * SECOND
"""An event is part of a burst when it comes within this long of its user's last."""

_HEAD_SHARE = 5
_MOST_COUNTED = 2**16 - 1
_USER = record_type(time=np.int64, events=np.int32)


@kernel
def _follow(users: Array, items: Array, at_least: Array, steps: Array) -> int:
    """`at_least[n]` counts the items with n events or more. Returns the number of events in bursts."""
    bursts = 0
    for step in steps:
        if step.kind > CLICK:
            continue
        user, count = users[step.user], items[step.item]
        step.user_events, step.item_events = user.events, count
        step.head = count > 0 and _HEAD_SHARE * at_least[count] <= at_least[1]
        if step.happens:
            bursts += user.events > 0 and step.time - user.time < BURST
            user.time, user.events = step.time, min(user.events + 1, _MOST_COUNTED)
            if count < _MOST_COUNTED:
                items[step.item] = count + 1
                at_least[count + 1] += 1
    return bursts


class History(Stateful):
    stored = ("users", "items", "bursts", "forgotten_warm")
    by_user, by_item = ("users",), ("items",)

    def __init__(self, warm_from: int) -> None:
        self._warm_from, self.forgotten_warm = warm_from, np.zeros(2, np.int64)
        self.users, self.items, self.bursts = np.zeros(0, _USER), np.zeros(0, np.int32), 0
        self.restored()

    def restored(self) -> None:
        exactly, self._at_least = np.bincount(self.items), np.zeros(_MOST_COUNTED + 1, np.int32)
        self._at_least[: len(exactly)] = exactly[::-1].cumsum()[::-1]

    def follow(self, steps: Array, users: int, items: int) -> None:
        self.users, self.items = grown(self.users, users), grown(self.items, items)
        self.bursts += _follow(self.users, self.items, self._at_least, steps)

    def warm(self) -> list[int]:
        """How many users, and how many items, have had `warm_from` events. Forgotten ones count too."""
        users = np.count_nonzero(self.users["events"] >= self._warm_from)
        return np.add(self.forgotten_warm, (users, self._at_least[self._warm_from])).tolist()  # type: ignore[no-any-return]

    def forget(self, gone: Gone) -> None:
        before = self.warm()
        super().forget(gone)
        if gone.items:
            self.restored()
        self.forgotten_warm += np.subtract(before, self.warm())
