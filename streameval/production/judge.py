"""One lane's work on served lists and measurements."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.events import Kind, served_column
from streameval.core.fifo import Fifo
from streameval.core.gone import Gone
from streameval.core.ids import NO_ID, fingerprints
from streameval.core.state import Stateful
from streameval.core.steps import CLICK, GROUPS, ITEM, Steps
from streameval.engine.numbered import Numbered, list_lengths
from streameval.engine.protocol.backlog import Contexts
from streameval.engine.timeline import Timeline
from streameval.metrics.families.beyond_accuracy import Descriptions
from streameval.metrics.families.coverage import Exposure
from streameval.metrics.families.ranking import Ranks
from streameval.metrics.item_history import ItemHistory
from streameval.metrics.tally import Scope
from streameval.production.availability import Availability
from streameval.production.books import Books, Tables
from streameval.production.crediting import CLICKED, EVENT, LIST
from streameval.production.interleaving import Duels
from streameval.production.join import CLICKS, PURCHASES, Join, Span
from streameval.production.labels import Pairs
from streameval.production.policies import Policies
from streameval.production.scoring import ListWatcher, Scoring
from streameval.production.settings import ProductionSettings
from streameval.production.shadow import Asked, Probes, Shadows, among_steps
from streameval.production.trials import Trials

UNNAMED_MODEL, UNNAMED_PLACEMENT = "production", "(none)"
_NO_ROWS = np.zeros(0, np.int64)


class Judge(Stateful):
    """For each part of the events: `open`, then `ask` with each run of its steps, then `settle`."""

    stored = (
        "join",
        "books",
        "cells",
        "availability",
        "scoring",
        "shadows",
        "trials",
        "duels",
        "policies",
    )

    def __init__(
        self,
        settings: ProductionSettings,
        scope: Scope,
        lane: int,
        models: list[str],
        watcher: ListWatcher | None = None,
    ) -> None:
        """`models` are those that can re-rank a list."""
        self._settings, self._scope, self._lane = settings, scope, lane
        self.join, self.books = (
            Join(settings.horizons(), settings.pending_lists),
            Books(settings.parsed_windows()),
        )
        self.cells, self.availability = Pairs(settings.label_values), Availability()
        self.scoring = Scoring(settings, scope, self.books, watcher)
        self.policies = Policies(settings, self.books)
        ranks = settings.shadow and any(metric.tally is Ranks for metric in settings.list_metrics())
        self.shadows = Shadows(models, scope, self.books) if ranks and models else None
        self.trials, self.duels = Trials(settings), Duels(settings.label_values)
        self._opened: tuple[Asked, pl.DataFrame] | None = None

    def refit(self, state: dict[str, Any], prefix: str) -> None:
        """For the `state` of other models, which lacks the shadows of the new ones."""
        for path, cold in self.state().items():
            state.setdefault(prefix + path, cold)

    def open(self, timeline: Timeline, oldest: Mapping[str, int]) -> bool:
        """Take in the timeline's latest events. Returns whether there are lists among them."""
        numbered, self._opened, self.books.oldest = timeline.latest, None, oldest
        if not self._settings.judge_lists:
            return False
        if not numbered.aside.any():
            self.availability.follow(numbered, _NO_ROWS, len(timeline.items))
            return False
        named = numbered.events["user"].is_not_null().to_numpy()
        own = named & (numbered.users % self._settings.lanes == self._lane)
        units, rows = self.trials.enrol(numbered, own), np.flatnonzero(numbered.kinds == Kind.LIST.value)
        if not len(rows):
            self.availability.follow(numbered, _NO_ROWS, len(timeline.items))
            return False
        events = numbered.events[rows]
        lists = self._lists(events, numbered, rows, timeline)
        lists["unit"] = units[rows]
        start = self.join.admit(lists, numbered.clock[rows], numbered.listed)
        span = Span.of(lists, start, numbered.numbers[rows] - 1, numbered.clock[rows])
        unavailable = self.availability.follow(numbered, rows[span.owners], len(timeline.items))
        self.scoring.served(
            span, events, numbered.listed, unavailable, self.books.cuts(span.numbers, span.times)
        )
        self.policies.served(span, events)
        self.duels.served(span, events)
        first, after = self.join.lists.end - len(rows), (~numbered.aside).cumsum()[rows]
        self._opened = Asked(span, first, after, numbered.users[rows], numbered.listed), events
        return True

    def ask(
        self, steps: Steps, history: ItemHistory | None, contexts: Callable[[pl.DataFrame], Contexts]
    ) -> Probes | None:
        """Describe the lists among `steps`, before `history` moves on, and give the models' questions."""
        if self._opened is None:
            return None
        waiting, events = self._opened
        asked, rest = waiting.split(int(np.count_nonzero(steps["happens"] | (steps["kind"] == ITEM))))
        span, count = asked.span, len(asked.after)
        self._opened = (rest, events[count:]) if len(rest.after) else None
        if count and history is not None and self.scoring.describes:
            merged, added = among_steps(steps, asked, np.ones(count, np.bool_))
            merged["listed"], tops = added, self.scoring.tops(span, asked.items)
            table = history.describe(dataclasses.replace(steps, rows=merged), tops, self._scope.ks)
            self.scoring.add(Descriptions, span, table, self.books.cuts(span.numbers, span.times))
        if self.shadows is None or not span.lists["shadowed"].any():
            return None
        return Probes(self.shadows, steps, asked, contexts(events[:count]))

    def settle(self, timeline: Timeline) -> None:
        """Credit the latest events to their lists, and score the lists that have closed."""
        numbered, self._opened = timeline.latest, None
        if not len(numbered.kinds):
            return
        if not self.join.lists.end:
            if self._settings.judge_lists and "list" in numbered.events.columns:
                self.join.hold(self._events(numbered, timeline), timeline.clock)
            return
        events = self._events(numbered, timeline)
        credits = self.join.credit(events, len(timeline.users))
        if len(credits):
            keys = self.join.lists.rows["key"][credits["list"] - self.join.lists.first]
            moments = (numbered.numbers[credits["row"]] - 1, numbered.clock[credits["row"]])
            self.scoring.rated(credits, keys, *moments)
        self._close(events["open_from"], events["kept_from"], numbered.numbers - 1, numbered.clock)

    def finish(self, timeline: Timeline, oldest: Mapping[str, int]) -> None:
        """The log has ended, so every list closes."""
        if self.join.lists.end:
            self.books.oldest, everything = oldest, np.array([self.join.lists.end])
            # These have not had their time for clicks, which would look like a fall.
            with self.scoring.unwatched():
                now = np.array([timeline.events - 1]), np.array([timeline.clock])
                self._close(everything, everything, *now)
            self.join.give_up_waiting()

    def forget(self, gone: Gone) -> None:
        """A user's open lists count in experiments as they stand now."""
        for span in self.join.open_lists_of(gone.users, CLICKS):
            clicked = span.read(self.join.marks) & CLICKED > 0
            self.trials.closed_to_clicks(span, clicked)
            self.duels.closed_to_clicks(span, clicked)
        for span in self.join.open_lists_of(gone.users, PURCHASES):
            self.trials.closed_to_purchases(span)
        super().forget(gone)
        showings = Exposure(self._scope).keys_of(gone)
        for name, ledger in self.books.ledgers.items():
            if name.startswith(f"{Exposure.__name__}/"):
                ledger.drop(showings)

    def tell(self) -> dict[str, Any]:
        """What is alike in every lane."""
        names = {"cells": self.cells.names(), "teams": self.duels.teams.names} | self.trials.names()
        return names | {"join": self.join.tell()}

    def sums(self, oldest: Mapping[str, int]) -> Tables:
        return self.books.sums(oldest) | self.trials.sums() | self.duels.sums()

    def _lists(self, events: pl.DataFrame, numbered: Numbered, rows: Array, timeline: Timeline) -> Array:
        lists, settings = np.zeros(len(rows), LIST), self._settings
        named, users = events["user"].is_not_null().to_numpy(), numbered.users[rows]
        # A list without a user is taken for a visitor who is seen only once.
        dealt = np.where(named, users, self.join.lists.end + np.arange(len(rows)))
        own = dealt % settings.lanes == self._lane
        models, placements = served_column(events, "model"), served_column(events, "placement")
        cells = self.cells.number(models.fill_null(UNNAMED_MODEL), placements.fill_null(UNNAMED_PLACEMENT))
        keys = cells * GROUPS + dealt % GROUPS
        lists["key"] = np.where(own, keys, ~keys)
        lists["id"], lists["user"] = fingerprints(events["id"]), np.where(named, users, NO_ID)
        lists["stated"], lists["length"] = events["time"].to_numpy(), list_lengths(events)
        lists["offset"] = served_column(events, "position").fill_null(1).to_numpy() - 1
        lists["ordered"] = served_column(events, "ordered").fill_null(settings.ordered).to_numpy()
        # By the time that a late list comes, the models may have learnt what became of it.
        lists["shadowed"] = own & (lists["length"] > 1) & (lists["stated"] == numbered.clock[rows])
        if (warm_up := settings.warm_up_window()) is not None:
            began = numbered.clock[-1] if timeline.began is None else timeline.began
            passed = numbered.clock[rows] - began if warm_up.measure == "time" else numbered.numbers[rows]
            lists["shadowed"] &= passed >= warm_up.length
        return lists

    def _events(self, numbered: Numbered, timeline: Timeline) -> Array:
        frame, events = numbered.events, np.zeros(len(numbered.kinds), EVENT)
        events["kind"], events["clock"], events["stated"] = (
            numbered.kinds,
            numbered.clock,
            frame["time"].to_numpy(),
        )
        events["item"], events["former"], events["rating"] = numbered.items, NO_ID, frame["rating"].to_numpy()
        events["user"] = np.where(frame["user"].is_null().to_numpy(), NO_ID, numbered.users)
        events["liked"] = events["rating"] >= self._scope.relevant_from
        events["value"] = frame["value"].fill_null(0).to_numpy()
        bought = served_column(frame, "purchase").fill_null(frame["value"].is_not_null())
        events["purchase"] = bought.to_numpy() & (numbered.kinds == CLICK)
        events["list"] = fingerprints(served_column(frame, "list"))
        if new := np.count_nonzero(is_list := numbered.kinds == Kind.LIST.value):
            events["list"][is_list] = self.join.lists.rows["id"][-new:]
        if "anonymous_id" in frame.columns:
            linked = (frame["anonymous_id"] != frame["user"]).fill_null(False)
            events["former"][linked.to_numpy()] = timeline.users.number(
                frame["anonymous_id"].filter(linked), add=False
            )
        return events

    def _close(self, open_from: Array, kept_from: Array, numbers: Array, clock: Array) -> None:
        for span in self.join.closing(CLICKS, open_from, numbers, clock):
            marks, cuts = span.read(self.join.marks), self.books.cuts(span.numbers, span.times)
            clicked = marks & CLICKED > 0
            self.scoring.closed_to_clicks(span, marks, cuts)
            self.policies.closed_to_clicks(span, clicked, cuts)
            self.trials.closed_to_clicks(span, clicked)
            self.duels.closed_to_clicks(span, clicked)
            if self.shadows is not None:
                self.shadows.closed_to_clicks(span, marks, cuts)
        for span in self.join.closing(PURCHASES, kept_from, numbers, clock):
            cuts = self.books.cuts(span.numbers, span.times)
            self.scoring.closed_to_purchases(span, span.read(self.join.marks), cuts)
            self.trials.closed_to_purchases(span)
        until_clicks: list[Fifo] = [self.scoring.chances, self.duels.picks, *self.policies.weights.values()]
        for column in (*until_clicks, *(self.shadows.places.values() if self.shadows else ())):
            column.drop_before(self.join.first_slot(CLICKS))
        self.scoring.predicted.drop_before(self.join.first_slot(PURCHASES))
        self.join.drop_closed()
