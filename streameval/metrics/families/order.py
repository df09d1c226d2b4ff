"""Whether a model orders each user's rated items as the user does."""

import math

import numpy as np
import polars as pl

from streameval.core import ragged, simd
from streameval.core.arrays import Array, grown
from streameval.core.compiled import inline, kernel
from streameval.core.gone import Gone, Numbers
from streameval.core.ragged import Lists, Ragged
from streameval.metrics.declaration import Sums, metric
from streameval.metrics.observed import Observed
from streameval.metrics.tally import Entries, Need, Scope, Tally, by_group


@kernel
def _remember(pairs: Lists, turns: Array, most: int, events: tuple[Array, Array, Array], start: int) -> int:
    """A pair is a rating's float32 bits and its prediction. Past `most`, each replaces the user's oldest."""
    users, ratings, predicted = events
    for at in range(start, len(users)):
        span, turn = pairs.spans[users[at]], turns[users[at]]
        if span.length < most:
            if not ragged.make_room(pairs, span):
                return at
            span.length += 1
        pairs.entries[span.start + turn] = simd.float_bits(np.float32(ratings[at]))
        pairs.values[span.start + turn] = predicted[at]
        turns[users[at]] = (turn + 1) % most
    return len(users)


@inline
def _sides(values: Array, one: int, first: int, stop: int) -> tuple[np.uint64, np.uint64]:
    """A bit for each of a vector of values from `first` on: those below value `one`, and those above it."""
    like = simd.zero_row()
    own, others = simd.broadcast(like, values, one), simd.load(like, values, first)
    held = np.uint64((1 << min(stop - first, simd.ROW)) - 1)
    return held & ~simd.at_least(others, own), held & ~simd.at_least(own, others)


@kernel
def _compare(spans: Array, ratings: Array, predicted: Array, users: Array, table: Array) -> None:
    count = simd.count_bits
    for row in range(len(users)):
        start = spans[users[row]].start
        stop = start + spans[users[row]].length
        agreement = by_user = by_model = rank_product = user_spread = model_spread = 0
        for one in range(start, stop):
            user_rank = model_rank = 0
            for first in range(start, stop, simd.ROW):
                worse, better = _sides(ratings, one, first, stop)
                lower, higher = _sides(predicted, one, first, stop)
                agreement += count(worse & lower) - count(worse & higher)
                by_user, by_model = by_user + count(worse), by_model + count(lower)
                # Each ends as twice the distance of the item's average rank from the middle.
                user_rank += count(worse) - count(better)
                model_rank += count(lower) - count(higher)
            rank_product += user_rank * model_rank
            user_spread, model_spread = user_spread + user_rank**2, model_spread + model_rank**2
        if by_user:
            table[row, 0], table[row, 1] = 1, (1 - agreement / by_user) / 2
        if by_user and by_model:
            table[row, 2], table[row, 3] = 1, agreement / math.sqrt(by_user * by_model)
            table[row, 4] = rank_product / math.sqrt(user_spread * model_spread)


class Orders(Tally):
    columns = ("count", "ndpm", "correlated", "kendall", "spearman")
    needs = Need.RATINGS
    replaces = True
    stored = ("pairs", "turns")
    by_user = ("turns",)
    condense = staticmethod(by_group)  # type: ignore[assignment]

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.pairs, self.turns = Ragged(with_values=True, by="users"), np.zeros(0, np.int32)

    def entries(self, observed: Observed) -> Entries:
        (at, ratings, predicted), known = observed.predictions, len(observed.steps.users)
        users, most, done = observed.steps["user"][at], self.scope.options.order_ratings, 0
        self.turns = grown(self.turns, known)
        while (
            done := _remember(self.pairs.lists(known), self.turns, most, (users, ratings, predicted), done)
        ) < len(at):
            self.pairs.grow()
        # Only a user's latest figures stand, so they are worked out once in a batch.
        latest = np.flatnonzero(pl.Series(users).is_last_distinct().to_numpy())
        table = np.zeros((len(latest), len(self.columns)))
        pairs = self.pairs
        _compare(pairs.spans, pairs.entries.view(np.float32), pairs.values, users[latest], table)
        return Entries(at[latest], users[latest], table)

    def keys_of(self, gone: Gone) -> Numbers:
        return gone.users


@metric(Orders, "ratio", better="lower")
def ndpm(users: Sums) -> Array:
    """The share of a user's ordered pairs that the model reverses, a tie counting half, averaged over users.

    0 is perfect and 0.5 is chance (Yao, 1995). Like the other order metrics, it compares the latest
    `order_ratings` ratings of each user who rated within the window, each with the prediction made at
    its time. A user whose ratings are all equal is left out.
    """
    return users.ndpm / users.count


@metric(Orders, "correlation", better="higher", bounds=(-1, 1))
def kendall(users: Sums) -> Array:
    """Kendall's tau-b between a user's ratings and their predictions, averaged over users."""
    return users.kendall / users.correlated


@metric(Orders, "correlation", better="higher", bounds=(-1, 1))
def spearman(users: Sums) -> Array:
    """Spearman's rho between a user's ratings and their predictions, averaged over users."""
    return users.spearman / users.correlated
