"""Where each chosen item stood in the list that its user had at the time."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.compiled import inline, kernel
from streameval.core.gone import FORGOTTEN, Gone
from streameval.core.outcomes import NO_ITEM
from streameval.core.state import Stateful
from streameval.core.steps import Sessions, Steps
from streameval.metrics.cases import MISS


class Places(NamedTuple):
    """Counted from 0; `MISS` for an item that was not in the list."""

    of_steps: Array
    of_positives: Array
    """Row for row with `Sessions.items`."""
    lengths: Array
    """Of each session's list."""


@inline
def _place(top: Array, item: int) -> int:
    for place in range(len(top)):
        if top[place] == item:
            return place
    return MISS


@kernel
def _follow(
    standing: Array, steps: Array, lists: Array, ended: tuple[Array, Array, Array], places: Places
) -> None:
    (ended_at, ends, items), session = ended, 0
    for at in range(len(steps)):
        step = steps[at]
        if step.test and step.own:
            top = standing[step.user] if len(standing) else lists[at]
            for place in range(len(top) if step.listed else 0):
                top[place] = lists[at, place]
            places.of_steps[at] = _place(top, step.item)
        elif session < len(ended_at) and ended_at[session] == at:
            for row in range(ends[session], ends[session + 1]):
                places.of_positives[row] = _place(standing[step.user], items[row])
            places.lengths[session] = min(_place(standing[step.user], NO_ITEM), standing.shape[1])
            session += 1


class StandingLists(Stateful):
    """Under the session protocol, each user's list as one model gave it at the session's start."""

    stored = by_user = ("lists",)

    def __init__(self, length: int) -> None:
        self.lists = np.zeros((0, length), np.int32)

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.items.replace(self.lists, FORGOTTEN)

    def follow(self, steps: Steps, lists: Array, sessions: Sessions | None) -> Places:
        ended = (np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int32))
        if sessions is not None:
            self.lists, ended = (
                grown(self.lists, len(steps.users)),
                (sessions.at, sessions.ends, sessions.items),
            )
        places = Places(
            np.full(len(steps), MISS, np.int32),
            np.empty(len(ended[2]), np.int32),
            np.empty(len(ended[0]), np.int32),
        )
        _follow(self.lists, steps.rows, lists, ended, places)
        return places
