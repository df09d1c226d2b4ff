"""Ranks for one of River's factor models from copies of its vectors, while it learns by its own code."""

from typing import Any

import numpy as np
from river import optim, reco

from streameval.core.arrays import Array
from streameval.core.outcomes import NO_ITEM, Outcomes
from streameval.core.steps import Steps
from streameval.models.base import Demand
from streameval.models.python.calls import Call
from streameval.models.ranking.index import Index

_LOCAL = (
    optim.AdaBound,
    optim.AdaDelta,
    optim.AdaGrad,
    optim.AdaMax,
    optim.Adam,
    optim.AMSGrad,
    optim.FTRLProximal,
    optim.Momentum,
    optim.Nadam,
    optim.RMSProp,
    optim.SGD,
)
"""The optimisers whose step moves only the weights that have a gradient."""
_UNLEARNT = -1e18
"""As an item's bias, it makes those that the model has not learnt tie last. Its square fits a float32."""


def has_plain_factors(model: Any) -> bool:
    """Whether a score is an inner product, and learning an event changes no item's vector but its own."""
    kind = next((kind for kind in (reco.FunkMF, reco.BiasedMF) if isinstance(model, kind)), None)
    if kind is None:
        return False
    for name in ("learn_one", "predict_one", "rank"):
        if name in vars(model) or getattr(type(model), name) is not getattr(kind, name):
            return False
    if kind is reco.FunkMF:
        start, optimizers = model.initializer, [model.i_optimizer]
    else:
        start, optimizers = model.latent_initializer, [model.i_latent_optimizer, model.i_bias_optimizer]
    # Equal vectors tie, and the index would settle that in favour of the older item.
    return not isinstance(start, optim.initializers.Constant) and all(type(o) in _LOCAL for o in optimizers)


class FactorRanker:
    """Notes the user's vector at each prediction and the item's after each lesson, then ranks a batch."""

    def __init__(self, model: Any, demand: Demand, ids: list[str], learnt: Array, available: Array) -> None:
        self._model, self._factors = model, model.n_factors
        self._biased = isinstance(model, reco.BiasedMF)
        self._index = Index(self._factors + 1, 1, demand)
        vectors = self._blank(len(available), _UNLEARNT)
        for item in np.flatnonzero(learnt).tolist():
            self._copy_item(ids[item], vectors[item])
        self._index.available = np.flatnonzero(available)
        self._index.load(vectors)

    def follow(self, predictions: int, lessons: int) -> tuple[Call, Call]:
        """The model's `predict_one` and `learn_one`, to be called that many times before `rank`."""
        model, copy_item = self._model, self._copy_item
        self._queries, self._versions = self._blank(predictions, 1), self._blank(lessons, _UNLEARNT)
        queries, versions = iter(self._queries[:, :-1]), iter(self._versions)

        def predict(user: str, item: str) -> Any:
            try:
                return model.predict_one(user, item)
            finally:
                next(queries)[:] = model.u_latents.get(user, np.nan)

        def learn(user: str, item: str, y: float) -> None:
            try:
                model.learn_one(user, item, y)
            finally:
                copy_item(item, next(versions))

        return predict, learn

    def rank(
        self, steps: Steps, outcomes: Outcomes, asks: Array, predicts: Array, learns: Array, learnt_at: Array
    ) -> None:
        """`learnt_at` is the step at which each item is first learnt."""
        places, learnt_at = np.arange(len(steps)), np.append(learnt_at, -1)  # The last is for NO_ITEM.
        queries = self._queries[asks[predicts]]
        queries[~np.isfinite(outcomes.rows["score"][asks])] = np.nan
        changes = learns | ((steps["change"] > 0) & (learnt_at[steps["item"]] > places))
        versions = self._blank(int(changes.sum()), _UNLEARNT)
        versions[learns[changes]] = self._versions
        items, trace = steps["item"][changes], self._index.empty_trace()
        asked, changed = (np.concatenate([[0], flags.cumsum()]) for flags in (asks, changes))
        for start in range(0, len(steps), len(trace.ends)):
            stop = min(len(steps), start + len(trace.ends))
            requests, lessons = slice(asked[start], asked[stop]), slice(changed[start], changed[stop])
            trace.filled[:] = counts = len(queries[requests]), len(items[lessons]), stop - start
            trace.queries[: counts[0], : self._factors + 1] = queries[requests]
            trace.versions[: counts[1], : self._factors + 1] = versions[lessons]
            trace.items[: counts[1]] = items[lessons]
            trace.ends[: counts[2]] = changed[start + 1 : stop + 1] - changed[start]
            self._index.rank(steps, outcomes, start)
        outcomes.lists[learnt_at[outcomes.lists] >= places[:, None]] = NO_ITEM

    def _blank(self, rows: int, last: float) -> Array:
        vectors = np.zeros((rows, self._factors + 1), np.float32)
        vectors[:, -1] = last
        return vectors

    def _copy_item(self, item: str, vector: Array) -> None:
        """With `get`, as looking up a new id would draw its vector."""
        vector[:-1] = self._model.i_latents.get(item, 0)
        vector[-1] = self._model.i_biases.get(item, 0) if self._biased else 0
