"""Matrix factorization on positives alone, against items drawn at random."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from streameval.core import simd
from streameval.core.arrays import Array, Record, aligned, grown, record_type
from streameval.core.compiled import inline, kernel, subroutine
from streameval.core.draws import draw, draw_below, draw_fraction, stream_key
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Steps, asks_ranking
from streameval.models.base import Demand, Factors, ModelSettings, NonNegative
from streameval.models.ranking.buckets import CACHED_ITEMS, copy_row, dot, prefetch_row
from streameval.models.ranking.factor_model import FactorModel
from streameval.models.ranking.trace import Trace, add_query, add_version, end_step, is_kept, padded
from streameval.models.walk import walk

_RULE = record_type(
    key=np.uint64, factors=np.int64, rate=np.float32, kept=np.float32, spread=np.float64, pairwise=np.bool_
)
_LONGEST_ERROR = np.float32(1.5)
_A_FORGOTTEN_USER = 2**31 - 1


class _State(NamedTuple):
    users: Array
    items: Array
    known_users: Array
    chosen_by: Array
    """The latest user to have each item as a positive, plus one; 0 for an item that is not known."""
    learnt: Array
    """The known items, which negatives are drawn from. Its first entry is their number."""
    negatives: Array
    rule: Array
    trace: Trace


@subroutine
def _start(vectors: Array, row: int, rule: Record, key: np.uint64) -> None:
    for factor in range(rule.factors):
        vectors[row, factor] = (2 * draw_fraction(key, factor) - 1) * rule.spread


@inline
def _answer(state: _State, step: Record, outcome: Record, _: Array) -> bool:
    outcome.score = dot(state.users, step.user, state.items, step.item)
    outcome.informed = state.known_users[step.user] and state.chosen_by[step.item] > 0
    if asks_ranking(step):
        copy_row(state.users, step.user, state.trace.queries, add_query(state.trace))
    return True


@inline
def _note(state: _State, item: int) -> None:
    if is_kept(state.trace):
        copy_row(state.items, item, state.trace.versions, add_version(state.trace, item))


@inline
def _pointwise(state: _State, user: int, item: int, wanted: np.float32) -> None:
    """One step down the squared error."""
    users, items, rule, like = state.users, state.items, state.rule[0], simd.zero_row()
    error = wanted - dot(users, user, items, item)
    pull = rule.rate * error
    if abs(error) > _LONGEST_ERROR:  # Long vectors overshoot, and would grow without limit.
        pull /= max(
            np.float32(1), rule.rate * (dot(users, user, users, user) + dot(items, item, items, item))
        )
    pulls, kept, stride = simd.splat(like, pull), simd.splat(like, rule.kept), users.shape[1]
    for at in range(0, stride, simd.ROW):
        p, q = simd.load(like, users, user * stride + at), simd.load(like, items, item * stride + at)
        simd.store(users, user * stride + at, simd.fma(pulls, q, simd.multiply(kept, p)))
        simd.store(items, item * stride + at, simd.fma(pulls, p, simd.multiply(kept, q)))


@inline
def _pairwise(state: _State, user: int, item: int, other: int) -> None:
    """One step of Bayesian personalized ranking (Rendle et al., 2009)."""
    users, items, rule, like = state.users, state.items, state.rule[0], simd.zero_row()
    margin = dot(users, user, items, item) - dot(users, user, items, other)
    pull = rule.rate / (np.float32(1) + math.exp(margin))
    pulls, pushes = simd.splat(like, pull), simd.splat(like, -pull)
    kept, stride = simd.splat(like, rule.kept), users.shape[1]
    for at in range(0, stride, simd.ROW):
        p, q = simd.load(like, users, user * stride + at), simd.load(like, items, item * stride + at)
        r = simd.load(like, items, other * stride + at)
        simd.store(users, user * stride + at, simd.fma(pushes, r, simd.fma(pulls, q, simd.multiply(kept, p))))
        simd.store(items, item * stride + at, simd.fma(pulls, p, simd.multiply(kept, q)))
        simd.store(items, other * stride + at, simd.fma(pushes, p, simd.multiply(kept, r)))


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.positive:
        rule, user, item, learnt = state.rule[0], step.user, step.item, state.learnt
        key = draw(rule.key, step.number)
        if not state.known_users[user]:
            state.known_users[user] = True
            _start(state.users, user, rule, draw(key, -2))
        if not state.chosen_by[item]:
            _start(state.items, item, rule, draw(key, -3))
            learnt[0] += 1
            learnt[learnt[0]] = item
        state.chosen_by[item] = user + 1
        for number in range(len(state.negatives)):
            state.negatives[number] = other = learnt[np.uint64(1 + draw_below(key, number, learnt[0]))]
            prefetch_row(state.items, other)
            simd.prefetch(state.chosen_by, other)
        if learnt[0] > CACHED_ITEMS:  # Most likely the next event's draws, fetched while this one is learnt.
            ahead = draw(rule.key, step.number + 1)
            for number in range(len(state.negatives)):
                other = learnt[np.uint64(1 + draw_below(ahead, number, learnt[0]))]
                prefetch_row(state.items, other)
                simd.prefetch(state.chosen_by, other)
        for other in state.negatives:
            if state.chosen_by[other] != user + 1:  # Most of the user's own positives are spared.
                if rule.pairwise:
                    _pairwise(state, user, item, other)
                else:
                    _pointwise(state, user, other, np.float32(0))
                _note(state, other)
        if not rule.pairwise:
            _pointwise(state, user, item, np.float32(1))
        _note(state, item)
        outcome.learnt = True
    end_step(state.trace)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class ImplicitMF(FactorModel):
    """Factors that score a user's positives above `negatives` items drawn from those it knows."""

    kind = "implicit_mf"
    stored = ("users", "items", "known_users", "chosen_by", "learnt", "index")
    by_user, by_item = ("users", "known_users"), ("items", "chosen_by")

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        factors: Factors = 10
        negatives: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10
        learning_rate: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.14
        loss: Literal["squared", "bpr"] = "squared"
        l2: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
        """By default 0 for the squared loss and 0.01 for BPR, whose vectors would grow for ever."""
        initial_spread: NonNegative = 0.03

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand, settings.factors, changes_per_step=settings.negatives + 1)
        pairwise, rate = settings.loss == "bpr", settings.learning_rate
        kept = 1 - rate * (0.01 * pairwise if settings.l2 is None else settings.l2)
        key = stream_key(settings.seed, self.kind)
        self._rule = np.array([(key, settings.factors, rate, kept, settings.initial_spread, pairwise)], _RULE)
        self._negatives = np.zeros(settings.negatives, np.int32)
        self.users, self.items = (aligned((0, padded(settings.factors)), np.float32) for _ in range(2))
        self.known_users, self.chosen_by = np.zeros(0, np.bool_), np.zeros(0, np.int32)
        self.learnt = np.zeros(1, np.int32)

    def learn(self, steps: Steps, rows: Array, outcomes: Outcomes, start: int, trace: Trace) -> int:
        users, items = len(steps.users), len(steps.items)
        self.users, self.known_users = grown(self.users, users), grown(self.known_users, users)
        self.items, self.chosen_by = grown(self.items, items), grown(self.chosen_by, items)
        self.learnt = grown(self.learnt, items + 1)
        known = (self.known_users, self.chosen_by, self.learnt)
        return _run(
            _State(self.users, self.items, *known, self._negatives, self._rule, trace), rows, outcomes, start
        )

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.users.plus_one().replace(self.chosen_by, _A_FORGOTTEN_USER)
        learnt = self.learnt[1 : 1 + self.learnt[0]]
        learnt = learnt[~gone.items.among(learnt)]
        self.learnt = np.concatenate([[len(learnt)], learnt], dtype=np.int32)

    def item_vectors(self) -> Array:
        return self.items

    def known_items(self) -> Array:
        return self.chosen_by > 0
