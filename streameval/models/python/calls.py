"""The ways in which River models are called, behind one set of functions."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from river import base, compose, reco

from streameval.core.arrays import Array
from streameval.core.errors import UsageError
from streameval.core.steps import Steps

Call = Callable[..., Any]

_RATING_MODELS = (reco.Baseline, reco.FunkMF, reco.BiasedMF, base.Regressor)


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise UsageError(f"give a model, not its class: {model.__name__}()")
    if not all(callable(getattr(model, method, None)) for method in ("learn_one", "predict_one")):
        raise UsageError(f"{model!r} is not a River model: it needs learn_one and predict_one")


def is_rating_model(model: Any) -> bool:
    return isinstance(_innermost(model), _RATING_MODELS)


def is_classifier(model: Any) -> bool:
    return isinstance(_innermost(model), base.Classifier)


class Calls:
    """`predict(user, item)` and `learn(user, item, y)` take ids, and the context of the step at `at`."""

    predict: Call
    learn: Call

    def __init__(self, model: Any, steps: Steps, context: list[str]) -> None:
        self._model, self._steps, self._context, self.at = model, steps, context, 0
        self.has_rank = getattr(type(model), "rank", reco.base.Ranker.rank) is not reco.base.Ranker.rank
        predict, learn, x = model.predict_one, model.learn_one, self._x
        if isinstance(_innermost(model), base.Regressor | base.Classifier):
            if is_classifier(model):
                predict = lambda features: model.predict_proba_one(features).get(True, 0)  # noqa: E731
            self.predict = lambda user, item: predict({"user": user, "item": item} | x())
            self.learn = lambda user, item, y: learn({"user": user, "item": item} | x(), y)
        elif context or _innermost(model) is not model:  # River's wrappers pass the ids on as keywords.
            self.predict = lambda user, item: predict(x=x(), user=user, item=item)
            self.learn = lambda user, item, y: learn(x=x(), y=y, user=user, item=item)
        else:
            self.predict, self.learn = predict, learn

    def scores(self, user: str, items: list[str]) -> Array:
        """Minus infinity for an item that the model would never recommend."""
        if not self.has_rank:
            scores = np.array([self.predict(user, item) for item in items], np.float64)
            if not (scores < np.inf).all():
                raise ValueError("a score is not a finite number")
            return scores
        offered = set(items)
        order = list(self._model.rank(user, set(items), *([self._x()] if self._context else [])))
        if order and items and not any(isinstance(item, str) and item in offered for item in order):
            raise TypeError(f"rank must return ids from those that it was given, not {order[0]!r}")
        places = {item: -place for place, item in enumerate(order)}
        return np.array([places.get(item, -np.inf) for item in items], np.float64)

    @contextmanager
    def other_draws(self, seed: int) -> Iterator[None]:
        """Lend a random model another generator, so that ranking does not move its own."""
        own = getattr(self._model, "_rng", None)
        if not isinstance(own, random.Random):
            yield
            return
        self._model._rng = random.Random(seed)
        try:
            yield
        finally:
            self._model._rng = own

    def _x(self) -> dict[str, Any]:
        if not (self._context and self._steps.contexts):
            return {}
        context = self._steps.contexts[self._steps.rows[self.at]["context"]]
        return {name: context[name] for name in self._context if context.get(name) is not None}


def _innermost(model: Any) -> Any:
    if isinstance(model, compose.Pipeline):
        return _innermost(model._last_step)
    return _innermost(model._wrapped_model) if isinstance(model, base.Wrapper) else model
