"""Finds the events past a user's cap for one minute of event time."""

import numpy as np

from streameval.core.arrays import Array, grown, record_type
from streameval.core.compiled import kernel
from streameval.core.events import SECOND
from streameval.core.state import Stateful

_MINUTE = 60 * SECOND


@kernel
def _count(spent: Array, users: Array, minutes: Array, cap: int, allowed: Array) -> None:
    for at in range(len(users)):
        if users[at] >= 0:
            user = spent[users[at]]
            user.events = user.events + 1 if user.minute == minutes[at] else 1
            user.minute = minutes[at]
            allowed[at] = user.events <= cap


class RateCap(Stateful):
    stored = by_user = ("spent",)

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self.spent = np.zeros(0, record_type(minute=np.int64, events=np.int64))

    def allowed(self, users: Array, clock: Array) -> Array:
        self.spent = grown(self.spent, users.max() + 1)
        allowed = np.ones(len(users), np.bool_)
        _count(self.spent, users, clock // _MINUTE, self._cap, allowed)
        return allowed
