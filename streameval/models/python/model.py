"""Runs any River model as it is, one event at a time."""

import copy
import pickle
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter_ns
from typing import Any, Literal, Self

import numpy as np

from streameval.core.arrays import Array, Record, grown
from streameval.core.draws import stream_key
from streameval.core.gone import Gone
from streameval.core.ids import Ids
from streameval.core.outcomes import Outcomes
from streameval.core.steps import CLICK, RATING, Steps
from streameval.models.base import Demand, Model, ModelSettings
from streameval.models.python.calls import Call, Calls, check_model, is_classifier, is_rating_model
from streameval.models.python.copying import pickled
from streameval.models.python.factors import FactorRanker, has_plain_factors
from streameval.models.python.recipe import recipe_of
from streameval.models.shortlists import tie_breaks

_LONGEST_ERROR = 300
_LOWEST = -1e300


class PythonModel(Model):
    stored = ("pickled", "learnt_users", "learnt_items", "available", "first_error")
    by_user, by_item = ("learnt_users",), ("learnt_items", "available")
    runs_as = "python"

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        learns_from: Literal["ratings", "positives", "all"] | None = None
        """By default River's rating models learn from ratings, and others from all. A click's `y` is 1."""
        predicts_ratings: bool = True
        ranks_unlearnt: bool = False
        """Whether it is also asked about items that it has not learnt in this evaluation."""
        arguments: dict[str, Any] = field(default_factory=dict)
        """Keywords for the factory."""
        context: list[str] = field(default_factory=list)
        """Fields of the events, which the model gets in `x` as text."""

    def __init__(self, settings: Settings, demand: Demand, model: Any) -> None:
        super().__init__(settings, demand)
        check_model(model)
        self.model, self._key = model, stream_key(settings.seed, "ranking")
        self._learns_from = settings.learns_from or ("ratings" if is_rating_model(model) else "all")
        self.predicts_ratings = (
            settings.predicts_ratings and self._learns_from != "positives" and not is_classifier(model)
        )
        self.learnt_users, self.learnt_items, self.available = (np.zeros(0, np.bool_) for _ in range(3))
        self.restored()

    def restored(self) -> None:
        self._ranker: FactorRanker | None = None

    @property
    def pickled(self) -> bytes:
        return pickled(self.model)

    @pickled.setter
    def pickled(self, saved: bytes) -> None:
        self.model = pickle.loads(saved)

    def blank(self) -> Self:
        return copy.copy(self)

    def recipe(self) -> Any:
        return recipe_of(self.model)

    def forget(self, gone: Gone) -> None:
        """The model itself knows ids and not numbers, and keeps what it has learnt."""
        super().forget(gone)
        if gone.items:
            self.restored()

    def known_items(self) -> Array:
        return self.learnt_items | self.settings.ranks_unlearnt  # type: ignore[no-any-return]

    def memory(self) -> int:
        return int(getattr(self.model, "_raw_memory_usage", 0)) or len(self.pickled)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.learnt_users = grown(self.learnt_users, len(steps.users))
        self.learnt_items = grown(self.learnt_items, len(steps.items))
        self.available = grown(self.available, len(steps.items))
        rated, events = steps["kind"] == RATING, steps["kind"] <= CLICK
        learns = (
            steps["learn"]
            & {"ratings": rated, "positives": steps["positive"], "all": events}[self._learns_from]
        )
        users = _first_learnt(steps, learns, self.learnt_users, "user")
        items = _first_learnt(steps, learns, self.known_items(), "item")
        with np.errstate(all="ignore"):  # A diverged model is reported by its outcomes.
            self._walk(steps, learns, users, items, outcomes)
        rows, scores = outcomes.rows, outcomes.rows["score"]
        # Minus infinity says "never recommend", though as a predicted rating it is a failure.
        never = (scores == -np.inf) & (steps["probe"] | ~rated | (not self.predicts_ratings))
        rows["score"], rows["learnt"] = np.where(never, _LOWEST, scores), learns
        rows["failed"] |= ~np.isfinite(rows["score"])
        if events.any():
            known_from = np.maximum(users.take(steps["user"]), items.take(steps["item"]))
            rows["informed"] = events & (known_from < np.arange(len(steps)))
        self.learnt_users |= users < len(steps)
        self.learnt_items[steps["item"][learns]] = True
        return len(steps)

    def _walk(self, steps: Steps, learns: Array, users: Array, items: Array, outcomes: Outcomes) -> None:
        """`users` and `items` say at which step each is first learnt."""
        calls, rated = Calls(self.model, steps, self.settings.context), steps["kind"] == RATING
        ys = steps["positive"] if is_classifier(self.model) else np.where(rated, steps["rating"], 1.0)
        asks = steps["listed"] | ((steps["cap"] > 0) & steps["reachable"])
        # A model with a `rank` of its own need have no score for what is not a rating.
        predicts = steps["test"] & ~steps["probe"] & ((rated & self.predicts_ratings) | (not calls.has_rank))
        probes, of_probes = steps["probe"], np.full(len(steps), np.nan)
        predict, learn, ranks = calls.predict, calls.learn, asks
        if ranker := self._factor_ranker(steps):
            predict, learn = ranker.follow(int(predicts.sum()), int(learns.sum()))
            ranks = np.zeros_like(asks)
        special = ranks | steps["probe"] | (steps["timed"] > 0) | (steps["change"] != 0)
        special |= bool(self.settings.context)
        # Most steps are only predicted and learnt, and get a loop that does nothing else.
        unusual = np.flatnonzero(special | ~(predicts & learns))
        flags = (column[unusual].tolist() for column in (predicts, learns, special))
        events = zip(
            _ids(steps.users, steps["user"]), _ids(steps.items, steps["item"]), _values(ys), strict=True
        )
        scores = array("d")
        probed = began = answered = 0
        for at, predicting, learning, slow in zip(unusual.tolist(), *flags, strict=True):
            if at > len(scores):
                self._predict_and_learn(islice(events, at - len(scores)), predict, learn, scores, outcomes)
            user, item, y = next(events)
            scores.append(np.nan if predicting else 0.0)
            if slow:
                calls.at, began = at, perf_counter_ns()
            try:
                if predicting:
                    scores[at] = predict(user, item)
                if slow and ranks[at] and scores[at] < np.inf:
                    self._rank(calls, steps, at, items[: len(steps.items)] < at, outcomes)
                elif slow and at >= probed and probes[at]:
                    probed = _end_of_probes(steps, at)
                    of_probes[at:probed] = self._probe(calls, steps, at, probed, users, items)
            except Exception as error:
                self._fail(outcomes.rows[at], error)
            if slow:
                answered = perf_counter_ns()
            try:
                if learning:
                    learn(user, item, y)
            except Exception as error:
                self._fail(outcomes.rows[at], error)
            if slow:
                learnt, outcome, step = perf_counter_ns(), outcomes.rows[at], steps.rows[at]
                outcome["answer_ns"], outcome["learn_ns"] = answered - began, learnt - answered
                if step["change"]:
                    self.available[step["item"]] = step["change"] > 0
        self._predict_and_learn(events, predict, learn, scores, outcomes)
        outcomes.rows["score"] = np.where(probes, of_probes, scores)
        if ranker:
            ranker.rank(steps, outcomes, asks, predicts, learns, items)

    def _predict_and_learn(
        self,
        events: Iterable[tuple[str, str, float]],
        predict: Call,
        learn: Call,
        scores: array[float],
        outcomes: Outcomes,
    ) -> None:
        for user, item, y in events:
            try:
                scores.append(predict(user, item))
            except Exception as error:
                self._fail(outcomes.rows[len(scores)], error)
                scores.append(np.nan)
            try:
                learn(user, item, y)
            except Exception as error:
                self._fail(outcomes.rows[len(scores) - 1], error)

    def _factor_ranker(self, steps: Steps) -> FactorRanker | None:
        wanted = self.demand.depth and not self.settings.ranks_unlearnt
        if self._ranker is None and wanted and has_plain_factors(self.model):
            known = self.learnt_items, self.available
            self._ranker = FactorRanker(self.model, self.demand, steps.items.names(), *known)
        return self._ranker

    def _probe(self, calls: Calls, steps: Steps, at: int, stop: int, users: Array, items: Array) -> Array:
        step, asked = steps.rows[at], steps["item"][at:stop]
        # The user of a served list may never act, and asking would make the model meet them.
        known = (items[asked] < at) & (step["own"] or users[step["user"]] < at)
        return self._scores(calls, steps, at, asked, known)

    def _scores(self, calls: Calls, steps: Steps, at: int, items: Array, known: Array) -> Array:
        """Asks only about `known` items, as a new id changes a River model. The rest tie last."""
        step, ids, scores = steps.rows[at], steps.items.names(), np.full(len(items), -np.inf)
        with calls.other_draws(int(self._key) + int(step["number"])):
            scores[known] = calls.scores(
                steps.users.names()[step["user"]], [ids[i] for i in items[known].tolist()]
            )
        return scores

    def _rank(self, calls: Calls, steps: Steps, at: int, learnt: Array, outcomes: Outcomes) -> None:
        step, outcome, offered = steps.rows[at], outcomes.rows[at], self.available[: len(learnt)].copy()
        offered[steps.seen[step["seen_start"] : step["seen_start"] + step["seen_count"]]] = False
        items = np.flatnonzero(offered)
        scores = self._scores(calls, steps, at, items, learnt[items])
        if step["listed"]:
            # Ties by first appearance would lend a constant scorer the oldest, and so most popular, items.
            order = np.lexsort((tie_breaks(self._key, int(step["number"]), items), -scores))
            best = order[: min(self.demand.list_length, np.isfinite(scores).sum())]
            outcomes.lists[at, : len(best)] = items[best]
        if step["cap"] and step["reachable"]:
            target = scores[items.searchsorted(step["item"])]
            outcome["above"], outcome["ties"] = (
                min((scores > target).sum(), step["cap"]),
                (scores == target).sum() - 1,
            )
            outcome["ranked"] = True

    def _fail(self, outcome: Record, error: Exception) -> None:
        outcome["failed"] = True
        self.first_error = self.first_error or f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]


def _values(column: Array) -> Iterable[Any]:
    """As Python's own numbers, each made when it is needed."""
    return column.copy().data


def _ids(table: Ids, numbers: Array) -> Iterator[str]:
    """A step without a user or item gets any id, which nothing reads."""
    return map((table.names() or [""]).__getitem__, _values(numbers))


def _first_learnt(steps: Steps, learns: Array, learnt_before: Array, column: str) -> Array:
    """The step at which each user or item is first learnt: -1 if earlier, past the last if later."""
    first, at = np.where(learnt_before, -1, len(steps)), np.flatnonzero(learns)
    np.minimum.at(first, steps[column].take(at), at)
    return first


def _end_of_probes(steps: Steps, start: int) -> int:
    """Probes in a row of one user, moment and context are one list to rank."""
    columns = [steps[name] for name in ("probe", "user", "time", "context")]
    rest = range(start, len(steps))
    return next((at for at in rest if any(column[at] != column[start] for column in columns)), len(steps))
