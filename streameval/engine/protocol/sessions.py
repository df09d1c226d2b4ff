"""The session protocol: one list at a session's first event, judged by all of the session's positives."""

from typing import NamedTuple

import numpy as np

from streameval.core import ragged
from streameval.core.arrays import Array, grown, record_type
from streameval.core.compiled import kernel
from streameval.core.gone import Gone
from streameval.core.ragged import Lists, Ragged
from streameval.core.state import Stateful
from streameval.core.steps import CLOSE, RATING, Sessions

_OPEN = record_type(number=np.int64, candidates=np.int32, reachable=np.int32, open=np.bool_)


class _State(NamedTuple):
    users: Array
    cells: Array
    positives: Lists
    entered: Array
    """How many events there had been when each item last entered the catalogue."""
    lowest_gain: float


@kernel
def _follow(
    state: _State, steps: Array, cells: Array, closed: Sessions, start: int, count: int
) -> tuple[int, int]:
    """Returns the first step that there was no room for, and the number of sessions in `closed`."""
    positives = state.positives
    for at in range(start, len(steps)):
        step = steps[at]
        if step.own and step.kind == CLOSE and step.user >= 0:
            session, span = state.users[step.user], positives.spans[step.user]
            if span.length:
                closed.at[count], closed.ends[count + 1] = at, closed.ends[count] + span.length
                closed.candidates[count], closed.reachable[count] = session.candidates, session.reachable
                for column in range(cells.shape[1]):
                    closed.cells[count, column] = state.cells[step.user, column]
                for place in range(span.length):
                    closed.items[closed.ends[count] + place] = positives.entries[span.start + place]
                    closed.gains[closed.ends[count] + place] = positives.values[span.start + place]
                count += 1
            session.open, span.length = False, 0
        elif step.own and step.test:
            session, span = state.users[step.user], positives.spans[step.user]
            if not session.open:
                session.open = step.listed = True
                session.number, session.candidates, session.reachable = step.number, step.candidates, 0
                for column in range(cells.shape[1]):
                    state.cells[step.user, column] = cells[at, column]
            if step.positive and ragged.find(positives, span, step.item) == span.length:
                if not ragged.make_room(positives, span):
                    return at, count
                gain = step.rating - state.lowest_gain if step.kind == RATING else 1.0
                positives.entries[span.start + span.length] = step.item
                positives.values[span.start + span.length] = gain
                span.length += 1
                session.reachable += step.reachable and (
                    state.entered[step.item] <= session.number or not step.happens
                )
                step.relevant = True
        if step.change > 0:
            state.entered[step.item] = step.number + step.happens
    return len(steps), count


class OpenSessions(Stateful):
    stored = ("users", "cells", "positives", "entered")
    by_user, by_item = ("users", "cells"), ("entered",)

    def __init__(self, lowest_rating: float) -> None:
        self._lowest_gain = min(0.0, lowest_rating)
        self.users, self.cells = np.zeros(0, _OPEN), np.zeros((0, 0), np.int32)
        self.positives, self.entered = Ragged(with_values=True, by="users"), np.zeros(0, np.int64)

    def touched_by(self, gone: Gone) -> Array:
        """The users whose open sessions cannot go on: their own, or one of their positives, is to go."""
        users = np.flatnonzero(self.users["open"])
        spans = self.positives.spans[users]
        found = np.concatenate([[0], gone.items.among(self.positives.entries).cumsum()])
        touched: Array = found[spans["start"] + spans["length"]] > found[spans["start"]]
        return users[touched | gone.users.among(users)]

    def follow(self, steps: Array, cells: Array, users: int, items: int) -> Sessions:
        """Ask for a list at each session's first step, and return the sessions with a positive that end."""
        self.users, self.entered = grown(self.users, users), grown(self.entered, items)
        self.cells = grown(self.cells.reshape(len(self.cells), cells.shape[1]), users)
        closing = steps["user"][(steps["kind"] == CLOSE) & (steps["user"] >= 0)]
        most, positives = (
            len(closing),
            self.positives.lists(users).spans["length"][closing].sum() + len(steps),
        )
        closed = Sessions(
            np.zeros(most, np.int64),
            np.zeros((most, cells.shape[1]), np.int32),
            np.zeros(most, np.int32),
            np.zeros(most, np.int32),
            np.zeros(most + 1, np.int64),
            np.zeros(positives, np.int32),
            np.zeros(positives),
        )
        done = count = 0
        while True:
            state = _State(
                self.users, self.cells, self.positives.lists(users), self.entered, self._lowest_gain
            )
            done, count = _follow(state, steps, cells, closed, done, count)
            if done == len(steps):
                break
            self.positives.grow()
        ends = closed.ends[: count + 1]
        at, cells, candidates, reachable = (column[:count] for column in closed[:4])
        return Sessions(
            at, cells, candidates, reachable, ends, closed.items[: ends[-1]], closed.gains[: ends[-1]]
        )
