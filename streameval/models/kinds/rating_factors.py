"""Models that predict ratings by SGD on the squared error. They follow River's update rules exactly."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, kernel
from streameval.core.outcomes import Outcomes
from streameval.core.steps import RATING, Steps, asks_ranking
from streameval.models.base import Demand, Factors, ModelSettings, NonNegative
from streameval.models.ranking.factor_model import FactorModel
from streameval.models.ranking.trace import Trace, add_query, add_version, end_step, is_kept
from streameval.models.walk import walk

# A user's or item's row holds its factors, then its bias, then the number of ratings learnt.
_BIAS, _RATINGS = -2, -1
_RULE = record_type(
    biased=np.bool_,
    bias_rate=np.float64,
    bias_l2=np.float64,
    rate=np.float64,
    l2=np.float64,
    clip=np.float64,
    guarded=np.bool_,
)
_PROGRESS = record_type(mean=np.float64, ratings=np.int64, drawn=np.int64)


class _State(NamedTuple):
    users: Array
    items: Array
    normals: Array
    """Starting vectors, drawn ahead. A new id is predicted with the one that learning is about to give it."""
    rule: Array
    progress: Array
    trace: Trace


@inline
def _vectors(state: _State, step: Record) -> tuple[Array, Array]:
    user, item, drawn = state.users[step.user], state.items[step.item], state.progress[0].drawn
    new_user = user[_RATINGS] == 0
    return (
        state.normals[drawn] if new_user else user,
        state.normals[drawn + new_user] if item[_RATINGS] == 0 else item,
    )


@inline
def _predict(state: _State, step: Record, user: Array, item: Array) -> float:
    product = 0.0
    for factor in range(state.normals.shape[1]):
        product += user[factor] * item[factor]
    biases = state.progress[0].mean + state.users[step.user, _BIAS] + state.items[step.item, _BIAS]
    return biases + product  # type: ignore[no-any-return]


@inline
def _answer(state: _State, step: Record, outcome: Record, _: Array) -> bool:
    if state.progress[0].drawn + 2 > len(state.normals):
        return False
    user, item = _vectors(state, step)
    outcome.score = _predict(state, step, user, item)
    outcome.informed = state.users[step.user, _RATINGS] > 0 and state.items[step.item, _RATINGS] > 0
    if asks_ranking(step):
        query, factors = state.trace.queries[add_query(state.trace)], state.normals.shape[1]
        for factor in range(factors):
            query[factor] = user[factor]
        query[factors] = 1
    return True


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.learn and step.kind == RATING:
        rule, progress, factors = state.rule[0], state.progress[0], state.normals.shape[1]
        if progress.drawn + 2 > len(state.normals):
            return False
        old_user, old_item = _vectors(state, step)
        user, item = state.users[step.user], state.items[step.item]
        progress.drawn += np.int64(user[_RATINGS] == 0) + np.int64(item[_RATINGS] == 0)
        progress.ratings += 1
        if rule.biased:
            progress.mean += 1.0 / progress.ratings * (step.rating - progress.mean)
        gradient = 2 * (_predict(state, step, old_user, old_item) - step.rating)
        gradient = min(max(gradient, -rule.clip), rule.clip)
        if rule.guarded:
            # To first order, a step moves the prediction by `reach` times the error. Past 1 it overshoots.
            reach = 0.0
            for factor in range(factors):
                reach += old_user[factor] ** 2 + old_item[factor] ** 2
            gradient /= max(1.0, 2 * rule.rate * (reach + rule.rate * gradient**2) + 4 * rule.bias_rate)
        user[_BIAS] -= rule.bias_rate * (gradient + rule.bias_l2 * user[_BIAS])
        item[_BIAS] -= rule.bias_rate * (gradient + rule.bias_l2 * item[_BIAS])
        for factor in range(factors):
            p, q = old_user[factor], old_item[factor]
            user[factor] = p - rule.rate * (gradient * q + rule.l2 * p)
            item[factor] = q - rule.rate * (gradient * p + rule.l2 * q)
        user[_RATINGS] += 1
        item[_RATINGS] += 1
        outcome.learnt = True
        if is_kept(state.trace):
            version = state.trace.versions[add_version(state.trace, step.item)]
            for factor in range(factors + 1):
                version[factor] = item[factor]
    end_step(state.trace)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class RatingFactors(FactorModel):
    stored = ("users", "items", "normals", "progress", "generator", "index")
    by_user, by_item = ("users",), ("items",)
    predicts_ratings = True

    def __init__(self, settings: Any, demand: Demand, factors: int, **rule: Any) -> None:
        super().__init__(settings, demand, width=factors + 1, changes_per_step=1)
        self._rule = np.zeros(1, _RULE)
        clip = settings.clip_gradient
        for name, value in (
            rule | {"clip": np.inf if clip is None else clip, "guarded": clip is None}
        ).items():
            self._rule[name] = value
        self.users, self.items = np.zeros((0, factors + 2)), np.zeros((0, factors + 2))
        self.normals = np.zeros((0, factors))
        self.progress = np.zeros(1, _PROGRESS)
        self.random = np.random.RandomState(settings.seed)

    @property
    def generator(self) -> list[Any]:
        name, key, *rest = self.random.get_state(legacy=True)
        return [name, np.asarray(key).tolist(), *rest]

    @generator.setter
    def generator(self, state: list[Any]) -> None:
        self.random.set_state(tuple(state))

    def learn(self, steps: Steps, rows: Array, outcomes: Outcomes, start: int, trace: Trace) -> int:
        self.users, self.items = grown(self.users, len(steps.users)), grown(self.items, len(steps.items))
        spare = self.normals[self.progress["drawn"][0] :]
        if len(spare) < 2:
            factors = spare.shape[1]
            shape = (1024 if factors else 2**30, factors)
            more = self.random.normal(self.settings.initial_mean, self.settings.initial_spread, shape)
            self.normals, self.progress["drawn"] = np.concatenate([spare, more]), 0
        state = _State(self.users, self.items, self.normals, self._rule, self.progress, trace)
        return _run(state, rows, outcomes, start)

    def known_items(self) -> Array:
        return self.items[:, _RATINGS] > 0

    def item_vectors(self) -> Array:
        return self.items[:, :_RATINGS]


@dataclass(frozen=True, kw_only=True)
class _SgdSettings(ModelSettings):
    clip_gradient: NonNegative | None = None
    """River's limit on the gradient. Without one, a step that would overshoot is shortened instead."""
    initial_mean: float = 0.0
    initial_spread: NonNegative = 0.1


class Baseline(RatingFactors):
    """The mean rating, plus a bias for the user and one for the item."""

    kind = "baseline"

    @dataclass(frozen=True, kw_only=True)
    class Settings(_SgdSettings):
        learning_rate: NonNegative = 0.025
        l2: NonNegative = 0.0

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(
            settings, demand, 0, biased=True, bias_rate=settings.learning_rate, bias_l2=settings.l2
        )


class FunkMF(RatingFactors):
    """The inner product of a user's and an item's factors (Funk, 2006)."""

    kind = "funk_mf"

    @dataclass(frozen=True, kw_only=True)
    class Settings(_SgdSettings):
        factors: Factors = 10
        learning_rate: NonNegative = 0.05
        l2: NonNegative = 0.1

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand, settings.factors, rate=settings.learning_rate, l2=settings.l2)


class BiasedMF(RatingFactors):
    """The baseline, plus the inner product of a user's and an item's factors (Koren et al., 2009)."""

    kind = "biased_mf"

    @dataclass(frozen=True, kw_only=True)
    class Settings(_SgdSettings):
        factors: Factors = 10
        learning_rate: NonNegative = 0.05
        l2: NonNegative = 0.0
        bias_learning_rate: NonNegative = 0.025
        bias_l2: NonNegative = 0.0

    def __init__(self, settings: Settings, demand: Demand) -> None:
        rule = {"bias_rate": settings.bias_learning_rate, "bias_l2": settings.bias_l2, "l2": settings.l2}
        super().__init__(settings, demand, settings.factors, biased=True, rate=settings.learning_rate, **rule)
