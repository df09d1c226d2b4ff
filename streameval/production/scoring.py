"""Adds up what the metrics need of served lists: when they are served, and at each closing."""

# The tallies of `served` are only names for their columns.
# mypy: disable-error-code="type-abstract"

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.events import served_column
from streameval.core.fifo import Fifo
from streameval.core.outcomes import NO_ITEM
from streameval.core.settings import microseconds
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS
from streameval.engine.panes import Cut
from streameval.metrics.cases import Cases, verdicts
from streameval.metrics.families.accuracy import Errors
from streameval.metrics.families.beyond_accuracy import Descriptions
from streameval.metrics.families.coverage import Exposure
from streameval.metrics.families.ranking import Ranks
from streameval.metrics.families.response_time import PER_DECADE
from streameval.metrics.families.use import Use
from streameval.metrics.observed import columns
from streameval.metrics.tally import Entries, Scope, Tally
from streameval.production.books import Books
from streameval.production.crediting import CLICKED, FOLLOWED, LIKED
from streameval.production.join import Span
from streameval.production.served import Forecasts, Latencies, ListClicks, Positions, Servings, Takings
from streameval.production.settings import ProductionSettings

MOST_POSITIONS = 100
_LEAST_CHANCE = 1e-15
_SHORTEST_SECONDS = 0.001  # Logs round to whole milliseconds, and nobody notices less.

Cuts = dict[str, Cut]


class ListWatcher(Protocol):
    def served(self, keys: Array, times: Array) -> None: ...

    def observe(self, kind: type[Tally], keys: Array, values: Array, moments: Array) -> None:
        """Hear of a tally's rows, in order, for the lists of all lanes.

        `keys` are cells and groups. For a tally that is not grouped, `values` are its own keys.
        A row's moments are the last event and the clock when it was known, and the time that it is about.
        """

    def positions(
        self, keys: Array, spans: tuple[Array, Array], clicks: tuple[Array, Array], moments: Array
    ) -> None:
        """Hear where each list starts and stops, and of each click's list and place."""


def per_item(events: pl.DataFrame, name: str, span: Span) -> pl.Series | None:
    """A field of the lists in `span` with an entry for each slot, or None if no list has it."""
    if name not in events.columns or not events[name].count():
        return None
    entries = events[name].explode(empty_as_null=False, keep_nulls=False)
    if not events[name].null_count():
        return entries
    given = events[name].is_not_null().to_numpy()[span.owners]
    return entries.gather(pl.Series(np.where(given, given.cumsum() - 1, -1)).replace(-1, None))


def judged(span: Span, relevant: Array, places: Array, ks: list[int]) -> Any:
    """What the ranking tallies read: a case for each list with `relevant` slots, which have `places`."""
    owners, lists = span.owners[relevant], span.lists
    order = np.lexsort((places, owners))
    at, counts = np.unique(owners, return_counts=True)
    above, gains = places[order].astype(np.int32), np.ones(len(owners))
    ends, candidates = np.concatenate([[0], counts.cumsum()]), (lists["length"] + lists["offset"])[at]
    cases = Cases(
        at, lists["key"][at, None], candidates, counts, ends, above, np.zeros_like(above), gains, gains
    )
    return SimpleNamespace(cases=cases, verdicts=verdicts(cases, ks))


def _in_any_lane(keys: Array) -> Array:
    return np.maximum(keys, ~keys)


def _moments(span: Span) -> tuple[Array, ...]:
    return span.numbers, span.times, span.lists["stated"]


class Scoring(Stateful):
    """A grouped tally's key is the list's cell and group. Any other tally has a ledger for each cell."""

    stored = ("predicted", "chances")

    def __init__(
        self, settings: ProductionSettings, scope: Scope, books: Books, watcher: ListWatcher | None
    ) -> None:
        self._scope, self._books, self._watcher = scope, books, watcher
        self._kinds = {metric.tally for metric in settings.list_metrics()}
        self._target_ms = microseconds(settings.latency_target, "latency_target") / 1000
        self.predicted, self.chances = Fifo(np.float64, np.nan), Fifo(np.float64, np.nan)

    @property
    def describes(self) -> bool:
        return Descriptions in self._kinds

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        watcher, self._watcher = self._watcher, None
        try:
            yield
        finally:
            self._watcher = watcher

    def tops(self, span: Span, items: Array) -> Array:
        """Each list's first items, as a model's lists are given."""
        tops = np.full((len(span.lists), max(self._scope.ks)), NO_ITEM, np.int32)
        tops[np.arange(tops.shape[1]) < span.lists["length"][:, None]] = items[span.places < tops.shape[1]]
        return tops

    def served(self, span: Span, events: pl.DataFrame, items: Array, unavailable: Array, cuts: Cuts) -> None:
        for name, column in (("predicted_ratings", self.predicted), ("click_probabilities", self.chances)):
            if (numbers := per_item(events, name, span)) is not None:
                column.put(span.start, numbers.to_numpy())
        if self._watcher is not None:
            self._watcher.served(_in_any_lane(span.lists["key"]), span.times)
        lengths, latency = span.lists["length"], served_column(events, "latency_ms").to_numpy()
        timed, seconds = ~np.isnan(latency), np.nan_to_num(latency) / 1000
        counts = (
            1,
            lengths == 0,
            lengths,
            span.per_list(unavailable),
            timed,
            seconds,
            latency > self._target_ms,
            timed * np.log(np.maximum(seconds, _SHORTEST_SECONDS)),
        )
        self.add(Servings, span, columns(*counts), cuts)
        if Latencies in self._kinds:
            buckets = np.ceil(np.log10(np.maximum(seconds * 1e9, 1)) * PER_DECADE)
            at = np.flatnonzero(timed)
            self._add_by_cell(Latencies, span, at, buckets[at], columns(1, seconds[at]), cuts)
            self._tell(Latencies, Entries(at, span.lists["key"][at], buckets[at]), _moments(span))
        if Exposure in self._kinds:
            shown: Any = SimpleNamespace(listed=np.arange(len(lengths)), lists=self.tops(span, items))
            self._add_by_cell(Exposure, span, *Exposure(self._scope).entries(shown), cuts)
            self._tell(Exposure, Entries(shown.listed, span.lists["key"], shown.lists), _moments(span))

    def rated(self, credits: Array, keys: Array, numbers: Array, times: Array) -> None:
        """`keys` are those of the lists that the ratings were credited to, at those moments."""
        slots = credits["slot"] - self.predicted.first
        at = np.flatnonzero((slots >= 0) & (slots < len(self.predicted.rows)))
        errors = np.abs(self.predicted.rows[slots[at]].clip(*self._scope.scale) - credits["rating"][at])
        at, errors = at[~np.isnan(errors)], errors[~np.isnan(errors)]
        if Errors in self._kinds:
            entries = Entries(at, keys[at], columns(1, errors, errors**2))
            self._enter(Errors, entries, (numbers, times, times), self._books.cuts(numbers, times))

    def closed_to_clicks(self, span: Span, marks: Array, cuts: Cuts) -> None:
        lists, clicked = span.lists, marks & CLICKED > 0
        clicks = span.per_list(clicked)
        self.add(ListClicks, span, columns(1, lists["length"], clicks, clicks > 0), cuts)
        heard = (lists["key"] >= 0) | (self._watcher is not None)
        ordered = (lists["ordered"] & heard)[span.owners]
        places = span.places + lists["offset"][span.owners]
        if Positions in self._kinds:
            self._add_positions(
                span, np.flatnonzero(ordered & (places < MOST_POSITIONS)), places, clicked, cuts
            )
            self._tell_positions(span, np.flatnonzero(ordered & clicked), places)
        relevant = np.flatnonzero(ordered & (marks & (CLICKED | LIKED) > 0))
        if len(relevant) and self._kinds & {Ranks, Use}:
            cases = judged(span, relevant, places[relevant], self._scope.ks)
            for kind in (Ranks, Use):
                if kind in self._kinds:
                    self._enter(kind, kind(self._scope).entries(cases), _moments(span), cuts)
        if self.chances.holds_any(span.start, span.stop):
            chances = span.read(self.chances)
            given = ~np.isnan(chances)
            loss = -np.log(np.maximum(np.where(clicked, chances, 1 - chances), _LEAST_CHANCE))
            sums = (given, loss, (chances - clicked) ** 2, chances, clicked & given)
            self.add(Forecasts, span, columns(*(span.per_list(np.nan_to_num(each)) for each in sums)), cuts)

    def closed_to_purchases(self, span: Span, marks: Array, cuts: Cuts) -> None:
        lists, followed = span.lists, span.per_list(marks & FOLLOWED > 0)
        takings = (1, lists["length"], followed, lists["bought"], lists["revenue"], lists["revenue"] ** 2)
        self.add(Takings, span, columns(*takings), cuts)

    def add(self, kind: type[Tally], span: Span, values: Array, cuts: Cuts) -> None:
        """`values` has a row for each list."""
        if kind in self._kinds:
            entries = Entries(np.arange(len(values)), span.lists["key"], values)
            self._enter(kind, entries, _moments(span), cuts)

    def _enter(self, kind: type[Tally], entries: Entries, moments: tuple[Array, ...], cuts: Cuts) -> None:
        self._books.add(kind.__name__, *entries, cuts)
        self._tell(kind, entries, moments)

    def _tell(self, kind: type[Tally], entries: Entries, moments: tuple[Array, ...]) -> None:
        if self._watcher is not None and len(entries.at):
            known = np.column_stack([each[entries.at] for each in moments])
            self._watcher.observe(kind, _in_any_lane(entries.keys.reshape(-1)), entries.values, known)

    def _tell_positions(self, span: Span, clicks: Array, places: Array) -> None:
        if self._watcher is not None and len(at := np.flatnonzero(span.lists["ordered"])):
            keys, starts, lengths = (span.lists[name][at] for name in ("key", "offset", "length"))
            owners, known = at.searchsorted(span.owners[clicks]), np.column_stack(_moments(span))[at]
            spans = starts, starts.astype(np.int64) + lengths
            self._watcher.positions(_in_any_lane(keys), spans, (owners, places[clicks]), known)

    def _add_positions(self, span: Span, slots: Array, places: Array, clicked: Array, cuts: Cuts) -> None:
        """A cell's lists that share all their panes are counted together, so the ledgers get few rows."""
        runs = next((cut.stretches for cut in cuts.values()), 0)
        cells = span.lists["key"].clip(-1) // GROUPS + 1
        _, firsts, batches = np.unique(runs << 16 | cells, return_index=True, return_inverse=True)
        width = int(places.max(initial=0).clip(max=MOST_POSITIONS)) + 1
        spots = (batches[span.owners] * width + places)[slots]
        shown = np.bincount(spots)
        clicks, filled = np.bincount(spots[clicked[slots]], minlength=len(shown)), np.flatnonzero(shown)
        counts = columns(shown[filled], clicks[filled])
        self._add_by_cell(Positions, span, firsts[filled // width], filled % width, counts, cuts)

    def _add_by_cell(
        self, kind: type[Tally], span: Span, at: Array, keys: Array, values: Array, cuts: Cuts
    ) -> None:
        cells = (span.lists["key"] // GROUPS).astype(np.int16)[at]
        order = np.argsort(cells, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            if len(rows) and (cell := cells[rows[0]]) >= 0:
                entries = at[rows], keys.take(rows, axis=0), values.take(rows, axis=0)
                self._books.add(f"{kind.__name__}/{cell}", *entries, cuts)
