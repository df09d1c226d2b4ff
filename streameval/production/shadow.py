"""Has the models re-rank each served list, as they stood when it was served."""

import dataclasses
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, raw
from streameval.core.best import pick_best
from streameval.core.compiled import inline, kernel
from streameval.core.draws import draw, draw_fraction, stream_key
from streameval.core.fifo import Fifo
from streameval.core.outcomes import Outcomes
from streameval.core.state import Stateful
from streameval.core.steps import CLICK, ITEM, STEP, Shortlists, Steps
from streameval.engine.protocol.backlog import Contexts
from streameval.metrics.families.ranking import Ranks
from streameval.metrics.tally import Scope
from streameval.production.books import Books
from streameval.production.crediting import CLICKED, LIKED
from streameval.production.join import Span
from streameval.production.scoring import Cuts, judged

SHADOW, COMMON_SHADOW = "shadow/", "common shadow/"
UNORDERED = "unordered "
"""Before the names of the ledgers of lists that had no order to be compared with."""
_LEDGERS = tuple(order + span for order in ("", UNORDERED) for span in (SHADOW, COMMON_SHADOW))
AS_SERVED, BY_CHANCE = "(as served)", "(random order)"
_KEY = stream_key(0, "ties in served lists")
_MOST_COUNTED = 64  # Up to here, comparing all pairs without a branch is the faster way.

Answer = Callable[[Steps, Shortlists | None], Outcomes]


@inline
def _place_by_counting(scores: Array, luck: Array, depth: int, places: Array) -> None:
    for slot in range(len(scores)):
        above = 0
        for other in range(len(scores)):
            above += (scores[other] > scores[slot]) | (scores[other] == scores[slot]) & (
                luck[other] > luck[slot]
            )
        places[slot] = min(above, depth)


@kernel
def _place(scores: Array, ends: Array, luck: Array, best: Array, places: Array) -> None:
    """Gives each list's `len(best)` highest scores their places. One that is not finite spoils its list."""
    for number in range(len(ends) - 1):
        start, stop = ends[number], ends[number + 1]
        own, finite = scores[start:stop], True
        for slot in range(len(own)):
            finite &= np.isfinite(own[slot])
        if finite and len(own) <= _MOST_COUNTED:
            _place_by_counting(own, luck[start:stop], len(best), places[start:stop])
        elif finite:
            for place in range(pick_best(own, luck[start:stop], best)):
                places[start + best[place]] = place


@kernel
def _draw_luck(lists: Array, items: Array, key: np.uint64, luck: Array) -> None:
    for slot in range(len(luck)):
        luck[slot] = draw_fraction(draw(key, lists[slot]), items[slot])


class Asked(NamedTuple):
    """Lists that were served among a batch of steps."""

    span: Span
    first: int
    """The number of the first."""
    after: Array
    """How many of the batch's events came before each."""
    users: Array
    items: Array

    def split(self, events: int) -> tuple[Asked, Asked]:
        """The lists among the first so many events, and the rest."""
        cut = int(self.after.searchsorted(events, side="right"))
        early, late = self.span.split(cut)
        slots = len(early.owners)
        return (
            Asked(early, self.first, self.after[:cut], self.users[:cut], self.items[:slots]),
            Asked(late, self.first + cut, self.after[cut:] - events, self.users[cut:], self.items[slots:]),
        )


def among_steps(steps: Steps, asked: Asked, chosen: Array) -> tuple[Array, Array]:
    """The steps' rows, with one more for each chosen list right after the event before it. And which."""
    real = np.concatenate([[0], np.flatnonzero(steps["happens"] | (steps["kind"] == ITEM)) + 1])
    at = np.flatnonzero(chosen)
    places = real[asked.after[at]] + np.arange(len(at))
    rows, added = np.zeros(len(steps) + len(at), STEP), np.zeros(len(steps) + len(at), np.bool_)
    added[places] = True
    raw(rows)[~added] = raw(steps.rows)
    given = {"number": asked.span.numbers[at] + 1, "time": asked.span.times[at], "user": asked.users[at]}
    for name, value in (given | {"kind": CLICK, "rating": np.nan, "value": np.nan, "tags": -1}).items():
        rows[name][places] = value
    return rows, added


class Probes:
    """A batch of steps, with a question about each item of each list that is re-ranked."""

    def __init__(self, shadows: Shadows, steps: Steps, asked: Asked, contexts: Contexts) -> None:
        """`contexts` are the lists' extra fields."""
        self._shadows, self._span = shadows, (span := asked.span)
        chosen = span.lists["shadowed"]
        self._slots, lengths = chosen[span.owners], span.lists["length"][chosen]
        rows, added = among_steps(steps, asked, chosen)
        rows["test"] |= added
        rows["probe"] |= added
        rows["context"][added] = len(steps.contexts) + np.flatnonzero(chosen)
        copies = np.ones(len(rows), np.int64)
        copies[added] = lengths
        rows, questions = rows.repeat(copies), added.repeat(copies)
        rows["item"][questions] = items = asked.items[self._slots]
        self._steps = dataclasses.replace(steps, rows=rows, contexts=steps.contexts + contexts)
        self._originals, self._ends = np.flatnonzero(~questions), np.concatenate([[0], lengths.cumsum()])
        self._questions = np.flatnonzero(questions)
        self._luck = np.empty(len(items))
        _draw_luck(asked.first + span.owners[self._slots], items, _KEY, self._luck)
        self._keep(BY_CHANCE, np.zeros(len(items)))

    def answer(self, model: str, answer: Answer, steps: Steps, shortlists: Shortlists | None) -> Outcomes:
        """The outcomes that `answer` gives for `steps`. The model's answers to the questions are kept."""
        if model not in self._shadows.places:
            return answer(steps, shortlists)
        # Drawing up shortlists corrects this after the copy was made.
        self._steps["candidates"][self._originals] = steps["candidates"]
        moved = None if shortlists is None else shortlists._replace(at=self._originals[shortlists.at])
        outcomes = answer(self._steps, moved)
        self._keep(model, outcomes.rows["score"][self._questions])
        return Outcomes(*(table.take(self._originals, axis=0) for table in outcomes))

    def _keep(self, model: str, scores: Array) -> None:
        depth = self._shadows.depth
        places, spread = np.full(len(scores), depth, np.int16), np.zeros(len(self._slots), np.int16)
        _place(scores, self._ends, self._luck, np.zeros(depth, np.int64), places)
        spread[self._slots] = places
        self._shadows.places[model].put(self._span.start, spread)


class Shadows(Stateful):
    stored = ("places", "starts", "common_from")

    def __init__(self, models: list[str], scope: Scope, books: Books) -> None:
        self._scope, self._books, self.depth = scope, books, max(scope.ks)
        self.places = {model: Fifo(np.min_scalar_type(self.depth)) for model in (*models, BY_CHANCE)}
        """Where each model would have put each shown item, or `depth` if no higher than that."""
        self.starts: list[tuple[str, int]] = []
        """The first slot that each model that joined late was asked about."""
        self.common_from: int | None = None

    def change_models(self, newcomers: Collection[str], slot: int, has_common_span: bool) -> None:
        """`slot` is that of the next list."""
        stayers = self.places.keys() - {*newcomers, BY_CHANCE}
        # With no earlier model, the pending lists may not have been shuffled either.
        stayers |= {AS_SERVED, BY_CHANCE} if stayers else {AS_SERVED}
        starts = dict.fromkeys(self.places.keys() - stayers, slot)
        self.starts = [each for each in self.starts if each[0] in stayers] + sorted(starts.items())
        kept = {SHADOW + model for model in stayers}
        if not has_common_span or newcomers:
            self.common_from = slot if has_common_span else None
        else:
            kept |= {COMMON_SHADOW + model for model in stayers}
        kept |= {UNORDERED + name for name in kept}
        self._books.close({name for name in self._books.ledgers if name.startswith(_LEDGERS)} - kept)

    def closed_to_clicks(self, span: Span, marks: Array, cuts: Cuts) -> None:
        relevant = np.flatnonzero(span.lists["shadowed"][span.owners] & (marks & (CLICKED | LIKED) > 0))
        ordered = span.lists["ordered"][span.owners[relevant]]
        reranked = {model: span.read(places) for model, places in self.places.items()}
        for kind, slots, orders in (
            ("", relevant[ordered], reranked | {AS_SERVED: span.places}),
            (UNORDERED, relevant[~ordered], reranked),
        ):
            for model, places in orders.items():
                self._add(kind + SHADOW + model, span, slots, places, dict(self.starts).get(model, 0), cuts)
                if self.common_from is not None:
                    self._add(kind + COMMON_SHADOW + model, span, slots, places, self.common_from, {})

    def _add(self, name: str, span: Span, slots: Array, places: Array, first: int, cuts: Cuts) -> None:
        if len(slots := slots[slots.searchsorted(first - span.start) :]):
            cases = judged(span, slots, places[slots], self._scope.ks)
            self._books.add(name, *Ranks(self._scope).entries(cases), cuts)
