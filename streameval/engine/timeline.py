"""Puts events in order, drops repeats, and makes a test-then-train step of each."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.compiled import kernel
from streameval.core.events import BEGINNING, END, EventBatch, Kind
from streameval.core.gone import Gone, Numbers
from streameval.core.ids import NO_ID
from streameval.core.state import Stateful
from streameval.core.steps import CLICK, ITEM, RATING, STEP
from streameval.core.tags import TagSets
from streameval.engine.id_pool import IdPool
from streameval.engine.links import Links
from streameval.engine.numbered import Numbered, number_items, set_aside
from streameval.engine.rate_cap import RateCap
from streameval.engine.repeats import Repeats
from streameval.engine.settings import EngineSettings
from streameval.engine.sweeper import Sweeper
from streameval.engine.waiting import Waiting

_ASIDE = {
    "lists": Kind.LIST,
    "measurements": Kind.MEASUREMENT,
    "logins": Kind.LOGIN,
    "clicks_without_user": Kind.CLICK,
}
ACCEPTED = ("ratings", "clicks", "item_events", *_ASIDE)
"""The counts that the accepted events add up to."""


@dataclass
class Counts(Stateful):
    stored = (
        "rejected",
        "duplicate",
        "ignored",
        "late",
        "clamped",
        "ratings",
        "clicks",
        "item_events",
        "positives",
        *_ASIDE,
    )

    rejected: int = 0
    duplicate: int = 0
    ignored: int = 0
    late: int = 0
    clamped: int = 0
    ratings: int = 0
    clicks: int = 0
    item_events: int = 0
    positives: int = 0
    lists: int = 0
    measurements: int = 0
    logins: int = 0
    clicks_without_user: int = 0


@kernel
def _fill(
    steps: Array,
    numbered: tuple[Array, ...],
    times: Array,
    ratings: Array,
    values: Array,
    relevant_from: float,
) -> tuple[int, int, int, int, int]:
    """Returns how many are ratings, clicks and item events, then how many are late, and positives."""
    kinds, clock, numbers, users, items = numbered
    rated = clicked = late = positives = 0
    for at in range(len(steps)):
        step, kind = steps[at], kinds[at]
        step.number, step.time, step.kind = numbers[at], clock[at], kind
        step.user, step.item, step.rating, step.value = users[at], items[at], ratings[at], values[at]
        step.learn = step.happens = kind != ITEM
        # Testing an event that is behind the clock would use its future.
        step.test = step.happens & (times[at] >= clock[at])
        step.positive = (kind == CLICK) | (ratings[at] >= relevant_from)
        rated, clicked = rated + (kind == RATING), clicked + (kind == CLICK)
        late, positives = late + (step.happens & ~step.test), positives + step.positive
    return rated, clicked, len(steps) - rated - clicked, late, positives


def _read_only(column: Array) -> Array:
    """Polars gives either kind, and Numba would compile anew for each mix of them."""
    view = column.view()
    view.flags.writeable = False
    return view


class Timeline(Stateful):
    stored = (
        "waiting",
        "repeats",
        "rate_cap",
        "users",
        "items",
        "tags",
        "counts",
        "clock",
        "began",
        "links",
        "nobody",
        "sweeper",
    )
    latest: Numbered
    """The events that `steps` took last, with those that are no steps."""

    def __init__(self, settings: EngineSettings) -> None:
        self._relevant_from = settings.positive_from()
        self.waiting, self.repeats = Waiting(), Repeats(settings.dedupe_horizon)
        self.rate_cap = RateCap(settings.rate_cap) if settings.rate_cap else None
        self.users, self.items, self.tags = IdPool(), IdPool(), TagSets()
        self.counts = Counts()
        self.clock = BEGINNING
        self.began: int | None = None
        self.links, self._holds_out = Links(settings.forget_after("users")), settings.holdout is not None
        self.sweeper = Sweeper(settings)
        # A link that may be forgotten in mid-batch cannot be followed ahead of its event's turn.
        self._links_expire = settings.forget_users_after is not None
        self.nobody = False
        """Whether `users` holds the stand-in for a missing user."""

    @property
    def events(self) -> int:
        """The ratings and clicks so far, which is the next one's number."""
        return self.counts.ratings + self.counts.clicks

    def tell(self) -> dict[str, int]:
        return asdict(self.counts) | {
            "pending": len(self.waiting),
            "users": self.users.ever() - self.nobody,
            "items": self.items.ever(),
            "forgotten_users": self.users.forgotten,
            "forgotten_items": self.items.forgotten,
            "item_numbers": len(self.items),
        }

    def admit(self, batch: EventBatch) -> pl.DataFrame:
        """The events whose turn has come, for `steps` to take in as many parts as the caller likes."""
        self.counts.rejected += batch.rejected
        self.counts.ignored += batch.ignored
        self.counts.clamped += batch.clamped
        events = self._without_repeats(self.waiting.release(batch))
        events = events if self._links_expire else self.links.resolve(events)
        if (
            self._holds_out and (aside := set_aside(events)).any()
        ):  # A hold-out has no one timeline to join on.
            self.counts.ignored += int(aside.sum())
            events = events.filter(~aside)
        return events

    def steps(self, events: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        """The steps, and the events that they stand for: those within the rate cap."""
        self.latest = numbered = self._number(self.links.resolve(events) if self._links_expire else events)
        self.sweeper.touch_items(numbered)
        events, kinds, clock, numbers, users, items = numbered[:6]
        if numbered.aside.any():
            self._count_aside(numbered)
            kept = ~numbered.aside
            events = events.filter(kept)
            kinds, clock, numbers, users, items = (column[kept] for column in numbered[1:6])
        steps = np.zeros(len(events), STEP)
        times, ratings, values = (_read_only(events[name].to_numpy()) for name in ("time", "rating", "value"))
        places = _read_only(kinds), clock, numbers, users, items
        found = _fill(steps, places, times, ratings, values, self._relevant_from)
        for name, count in zip(("ratings", "clicks", "item_events", "late", "positives"), found, strict=True):
            setattr(self.counts, name, getattr(self.counts, name) + count)
        if found[ITEM]:
            self._describe_items(steps, events)
            self.sweeper.describe(steps, len(self.items))
        if self.began is None and found[ITEM] < len(steps):
            self.began = int(clock[steps["happens"].argmax()])
        return steps, events

    def between_sweeps(self, events: pl.DataFrame) -> Iterator[tuple[Gone | None, pl.DataFrame]]:
        """Cuts where a sweep is due. Forget what comes with a part, and take its steps, before the next."""
        if self._next_sweep() == END:
            yield None, events
            return
        clock, start = np.maximum.accumulate(np.maximum(events["time"].to_numpy(), self.clock)), 0
        while start < len(events):
            gone = None
            if clock[start] >= self._next_sweep():
                self.clock = int(clock[start])
                self.links.drop(self.links.idle.overdue(self.clock))
                nobody = self.users.find(pl.Series([""])) if self.nobody else Numbers()
                gone = self.sweeper.overdue(self.clock, self.tags, nobody)
            stop = int(clock.searchsorted(self._next_sweep()))
            yield gone, events[start:stop]
            start = stop

    def erase(self, users: list[str]) -> pl.Series:
        """Drop their waiting events and links. Returns their ids, with the anonymous ids that were theirs."""
        named = pl.Series(users, dtype=pl.String)
        ids = pl.concat([named, self.links.aliases_of(named), self.waiting.aliases_of(named)])
        ids = ids.filter(ids != "")
        self.counts.ignored += self.waiting.drop(ids)
        aliases = self.links.aliases.number(ids, add=False)
        self.links.drop(Numbers(aliases[aliases != NO_ID]))
        vars(self).pop("latest", None)
        return ids

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        self.users.release(gone.users)
        self.items.release(gone.items)
        if gone.tag_sets:
            self.tags = self.tags.without(gone.tag_sets, gone.tags)

    def _next_sweep(self) -> int:
        return min(self.sweeper.users.due, self.sweeper.items.due, self.links.idle.due)

    def _number(self, events: pl.DataFrame) -> Numbered:
        clock = np.maximum.accumulate(np.maximum(events["time"].to_numpy(), self.clock))
        self.clock = int(clock[-1])
        kinds, aside = events["kind"].to_numpy(), set_aside(events)
        by_user, users = kinds != ITEM, np.full(len(events), NO_ID, np.int32)
        names = events["user"] if by_user.all() else events["user"].filter(by_user)
        if names.null_count():
            names, self.nobody = names.fill_null(""), True
        users[by_user] = self.users.number(names)
        if self._links_expire:
            self.sweeper.users.touch(users, clock)
            self.links.touch(events, clock)
        acts = by_user & ~aside
        if self.rate_cap is not None:
            allowed = self.rate_cap.allowed(np.where(acts, users, NO_ID), clock)
            self.counts.ignored += len(events) - int(allowed.sum())
            events = events.filter(allowed)
            kinds, aside, clock, acts, users = (each[allowed] for each in (kinds, aside, clock, acts, users))
        numbers = self.events + acts.cumsum() - acts
        return Numbered(events, kinds, clock, numbers, users, *number_items(self.items, events), aside)

    def _count_aside(self, numbered: Numbered) -> None:
        kinds, late = numbered.kinds[numbered.aside], numbered.events["time"].to_numpy() < numbered.clock
        for name, kind in _ASIDE.items():
            setattr(
                self.counts, name, getattr(self.counts, name) + int(np.count_nonzero(kinds == kind.value))
            )
        self.counts.late += int(np.count_nonzero(late & numbered.aside))

    def _without_repeats(self, events: pl.DataFrame) -> pl.DataFrame:
        if events["id"].null_count() == len(events):
            return events
        keyed = events["id"].is_not_null() & (events["kind"] != ITEM)
        repeated = np.zeros(len(events), np.bool_)
        # Ratings and clicks often come from two tables, each numbered from one.
        ids = events["kind"].filter(keyed).cast(pl.String) + events["id"].filter(keyed)
        repeated[keyed.to_numpy()] = self.repeats.find(ids)
        self.counts.duplicate += int(repeated.sum())
        return events.filter(~repeated) if repeated.any() else events

    def _describe_items(self, steps: Array, events: pl.DataFrame) -> None:
        steps["available"] = (events["available"].cast(pl.Int8) * 2 - 1).fill_null(0).to_numpy()
        tagged = events["tags"].is_not_null() & (events["kind"] == ITEM)
        steps["tags"] = -1
        if tagged.any():
            steps["tags"][tagged.to_numpy()] = self.tags.number(events["tags"].filter(tagged))
