"""Takes the timeline's steps through each stage of the protocol."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.gone import Gone
from streameval.core.ids import NO_ID
from streameval.core.settings import microseconds
from streameval.core.state import Stateful
from streameval.core.steps import CLOSE, EXPIRY, Sessions, Steps
from streameval.engine.protocol.backlog import Contexts
from streameval.engine.protocol.catalogue import Catalogue
from streameval.engine.protocol.delay import Delay
from streameval.engine.protocol.expiry import Expiry, marker_steps
from streameval.engine.protocol.history import History
from streameval.engine.protocol.requests import Requests
from streameval.engine.protocol.sessions import OpenSessions
from streameval.engine.protocol.slices import ITEM_COLUMNS, Slices
from streameval.engine.settings import EngineSettings
from streameval.engine.timeline import Timeline


class Prepared(NamedTuple):
    steps: Steps
    cells: Array
    sessions: Sessions | None
    """None under the next-item protocol."""


class Protocol(Stateful):
    stored = ("idle_items", "idle_users", "catalogue", "history", "delay", "slices", "sessions")

    def __init__(self, settings: EngineSettings, requests: Requests, lane: int) -> None:
        self._requests, self._lane, self._lanes = requests, lane, settings.lanes
        self._warm_up, ranking = settings.warm_up_window(), requests.depth > 0
        self.catalogue = Catalogue(settings.exclude_seen) if ranking else None
        self.history = History(settings.warm_from)
        self.delay = Delay(settings.delay(), settings.delayed_steps) if settings.delay() else None
        self.slices = Slices(settings.slices, settings.slice_values, settings.warm_from)
        self.sessions = OpenSessions(settings.scale()[0]) if ranking and settings.by_session() else None
        self.idle_items = self.idle_users = None
        if ranking and settings.item_idle is not None:
            self.idle_items = Expiry(microseconds(settings.item_idle, "item_idle"), "item", EXPIRY)
        if self.sessions is not None and settings.holdout is None:
            self.idle_users = Expiry(microseconds(settings.session_gap, "session_gap"), "user", CLOSE)

    def take_history(self, other: Protocol) -> None:
        """Copy what `other` knows of the past, though it may test in another way."""
        for name in ("idle_items", "catalogue", "history", "delay"):
            if getattr(self, name) is not None:
                getattr(self, name).copy_from(getattr(other, name))

    def pass_time(self, rows: Array, timeline: Timeline) -> Array:
        """End the warm-up, sessions and idle items where the clock says so."""
        if self._warm_up is not None and timeline.began is not None:
            start = timeline.began if self._warm_up.measure == "time" else 0
            rows["test"] &= rows[self._warm_up.measure] >= start + self._warm_up.length
        if self.idle_items is not None:
            rows = self.idle_items.insert(rows, len(timeline.items))
        return rows if self.idle_users is None else self.idle_users.insert(rows, len(timeline.users))

    def last_steps(self, gone: Gone, timeline: Timeline) -> Iterator[Array]:
        """To evaluate before a sweep: whatever the clock has made due, then the sessions that it ends."""
        now = timeline.events, timeline.clock
        if self.delay is not None or self.sessions is not None:
            yield self.pass_time(marker_steps(CLOSE, "user", np.array([NO_ID]), *now), timeline)
        if self.sessions is not None:
            yield marker_steps(CLOSE, "user", self.sessions.touched_by(gone), *now)

    def prepare(self, rows: Array, contexts: Contexts, timeline: Timeline) -> Prepared:
        users, items, requests = len(timeline.users), len(timeline.items), self._requests
        if self.catalogue is not None:
            self.catalogue.follow(rows, users, items)
        self.history.follow(rows, users, items)
        if self.delay is not None:
            rows = self.delay.apply(rows, contexts)
        rows["own"] = rows["user"] % self._lanes == self._lane if self._lanes > 1 else True
        cells, sessions = self.slices.cells(rows), None
        if self.sessions is None:
            requests.ask_next_item(rows)
        else:
            sessions = self.sessions.follow(rows, cells, users, items)
            sessions.cells[:, ITEM_COLUMNS] = -1
        requests.ask_full_ranks(rows)
        if requests.timing:
            asking = (
                "listed"
                if requests.lists or sessions is not None
                else "relevant"
                if requests.depth
                else "test"
            )
            requests.ask_times(rows, rows[asking] & rows["own"])
        seen = {} if self.catalogue is None else {"seen": self.catalogue.seen.entries}
        steps = Steps(rows, timeline.users, timeline.items, tags=timeline.tags, contexts=contexts, **seen)
        return Prepared(steps, cells, sessions)
