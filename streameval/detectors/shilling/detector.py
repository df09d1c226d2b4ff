"""The shilling detector: takes every batch of steps, and tells who and what is suspect."""

from typing import Any

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import Scale
from streameval.core.gone import Gone
from streameval.core.ids import NO_ID, Ids
from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.detectors.shilling import records
from streameval.detectors.shilling.evidence import describe_items, describe_users
from streameval.detectors.shilling.profiles import follow
from streameval.detectors.shilling.records import SHOWN, Memory
from streameval.detectors.shilling.settings import ShillingSettings


class ShillingDetector(Stateful):
    """A suspect stays one until it is forgotten. Ratings are judged by their own spread, not by `scale`."""

    stored = Memory._fields
    by_user, by_item = ("users",), ("items", "watches")

    def __init__(self, settings: ShillingSettings, scale: Scale | None = None) -> None:
        self.totals = np.zeros(1, records.TOTALS)
        self.totals["weight"] = 1
        self.totals["threshold"], self.totals["fewest_profiles"] = (
            settings.threshold,
            settings.fewest_profiles,
        )
        self.users, self.items = np.zeros(0, records.USER), np.zeros(0, records.ITEM)
        self.watches = np.zeros((0, records.WATCHES), records.WATCH)
        self.trail = np.zeros(1 << (settings.memory - 1).bit_length(), records.VISIT)
        self.pairs = np.zeros(records.PAIRS, np.int64)
        self.wave = np.zeros(settings.fewest_profiles, records.ARRIVAL)
        self.flags, self.cases = np.zeros(SHOWN, records.FLAG), np.zeros(SHOWN + 1, records.CASE)

    def observe(self, steps: Steps) -> None:
        self.users, self.items = grown(self.users, len(steps.users)), grown(self.items, len(steps.items))
        self.watches = grown(self.watches, len(steps.items))
        follow(self._memory(), steps.rows)

    def forget(self, gone: Gone) -> None:
        """A forgotten user's visits keep their places in the items' trails, with nothing to link them."""
        items, totals = self.items[gone.items.below(len(self.items))], self.totals[0]
        totals["items"] -= np.count_nonzero(items["last"])
        totals["forgotten_visits"] += items["visits"].sum()
        super().forget(gone)
        trail = self.trail[: totals["place"] + 1]
        if gone.users:
            theirs = np.flatnonzero(gone.users.among(trail["user"]))
            trail["user"][theirs], trail["user_gap"][theirs] = NO_ID, 0
        if gone.items:
            totals["recent"] = self.items["recent"].cumsum()[-1:].sum()  # In order, whatever the spare room.
            theirs = np.flatnonzero(gone.items.among(trail["item"]))
            trail["item"][theirs], trail["summed"][theirs] = NO_ID, False
        self.flags[gone.users.among(self.flags["user"])] = NO_ID, NO_ID, 0, 0
        gone.users.replace(self.wave["user"], NO_ID)
        for ring in (self.flags, self.cases):
            gone.items.replace(ring["item"], NO_ID)
        self.pairs[:] = 0  # Its hashes do not say whose they are.

    def suspect_users(self) -> Array:
        return np.flatnonzero(self.users["flagged"])

    def flagged_at(self, users: Array) -> Array:
        """The number of the event at which each user was flagged, or -1."""
        return _event_numbers(self.users["flagged"], users)

    def suspect_items(self) -> Array:
        return np.flatnonzero(self.items["named"])

    def named_at(self, items: Array) -> Array:
        """The number of the event at which each item was named, or -1."""
        return _event_numbers(self.items["named"], items)

    def kept_visits(self) -> int:
        return min(int(self.totals["place"][0]), len(self.trail))

    def counts(self) -> dict[str, int]:
        """The suspects so far."""
        return {"users": int(self.totals["flagged"][0]), "items": int(self.totals["named"][0])}

    def suspects(self, users: Ids, items: Ids) -> dict[str, list[dict[str, Any]]]:
        """The last `SHOWN` of each, in the order in which they were found, with their evidence."""
        memory, counts = self._memory(), self.counts()
        flags, cases = _latest(self.flags, counts["users"]), _latest(self.cases, counts["items"])
        return {
            "users": describe_users(memory, flags[flags["user"] != NO_ID], users, items),
            "items": describe_items(memory, cases[cases["item"] != NO_ID], items),
        }

    def _memory(self) -> Memory:
        return Memory(*(getattr(self, name) for name in Memory._fields))


def _latest(ring: Array, count: int) -> Array:
    return ring[np.arange(max(0, count - SHOWN), count) % SHOWN]


def _event_numbers(marks: Array, numbers: Array) -> Array:
    numbers = np.asarray(numbers, np.intp)
    found, known = np.full(len(numbers), -1), (numbers >= 0) & (numbers < len(marks))
    found[known] = marks[numbers[known]] - 1
    return found
