"""Says which users, items and tags have been idle for long enough to be forgotten."""

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import END
from streameval.core.gone import Gone, Numbers
from streameval.core.state import Stateful
from streameval.core.steps import ITEM
from streameval.core.tags import TagSets
from streameval.engine.idle import Idle
from streameval.engine.numbered import Numbered, list_lengths
from streameval.engine.settings import EngineSettings


class Sweeper(Stateful):
    stored = ("users", "items", "offered", "tag_sets")
    by_item = ("offered", "tag_sets")

    def __init__(self, settings: EngineSettings) -> None:
        self.users, self.items = Idle(settings.forget_after("users")), Idle(settings.forget_after("items"))
        self._spares_offered = settings.item_idle is None
        self.offered, self.tag_sets = np.zeros(0, np.bool_), np.zeros(0, np.int32)
        """Whether each item was last said to be available, and the number of its set of tags plus one."""

    def touch_items(self, numbered: Numbered) -> None:
        if self.items.duration is None:
            return
        items, clock = numbered.items, numbered.clock
        if len(numbered.listed):
            clock = np.concatenate([clock, clock.repeat(list_lengths(numbered.events))])
            order = clock.argsort(kind="stable")
            items, clock = np.concatenate([items, numbered.listed])[order], clock[order]
        self.items.touch(items, clock)

    def describe(self, steps: Array, items: int) -> None:
        self.offered, self.tag_sets = grown(self.offered, items), grown(self.tag_sets, items)
        steps = steps[steps["kind"] == ITEM]
        stated, tagged = steps[steps["available"] != 0], steps[steps["tags"] >= 0]
        self.offered[stated["item"]] = stated["available"] > 0
        self.tag_sets[tagged["item"]] = tagged["tags"] + 1

    def describes_none_of(self, events: Array) -> bool:
        """Whether only undescribed items have had `events`, as when the ids are written in two ways."""
        described = np.flatnonzero(self.offered | (self.tag_sets > 0))
        return bool(len(described) and events.any() and not events[described[described < len(events)]].any())

    def overdue(self, now: int, tags: TagSets, nobody: Numbers) -> Gone:
        """`nobody` is the stand-in for a missing user, who stays."""
        users = self.users.overdue(now, nobody.sorted)
        if now < self.items.due:
            return Gone(users)
        items = self.items.overdue(now, np.flatnonzero(self.offered & self._spares_offered))
        worn = items.without(self.tag_sets)
        return Gone(users, items, *tags.unused(worn[worn > 0] - 1))

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.users.clear(self.users.latest, END)
        self.tag_sets[:] = gone.tag_sets.plus_one().closed_up(self.tag_sets)
