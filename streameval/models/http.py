"""A model behind the user's own endpoint."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import numpy as np
import polars as pl

from streameval.core.arrays import Array, Record, grown
from streameval.core.draws import stream_key
from streameval.core.errors import UsageError
from streameval.core.events import SECOND
from streameval.core.outcomes import Outcomes
from streameval.core.settings import Duration, microseconds
from streameval.core.steps import RATING, Steps
from streameval.models.base import Demand, Model, ModelSettings
lazy from streameval.models.endpoint import (
    Endpoint,  # aiohttp is slow to import.
    Reply,
)

Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
LIVE_WAIT_SHARE = 0.2


class _List(msgspec.Struct):
    items: list[str | int]


class _Rating(msgspec.Struct):
    rating: float


class Http(Model):
    """Asks an endpoint for a sample of the lists, and of the ratings. It is never told what the user did."""

    kind = runs_as = "http"
    stored = ("available", "listed", "first_error")
    by_item = ("available", "listed")
    reranks, samples = False, True

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        url: str = ""
        timeout: Duration = "1s"
        concurrency: Annotated[int, msgspec.Meta(ge=1, le=256)] = 8
        sample: Share = 1.0
        """The share of the events that it is asked about."""
        wait_share: Share = 1.0
        """The most of the time that may go on waiting for it. The sample shrinks to fit."""
        predicts_ratings: bool = False
        token_variable: str | None = None
        """The environment variable that holds a bearer token."""

        def __post_init__(self) -> None:
            try:
                parts = urlsplit(self.url)
                usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            except ValueError:
                usable = False
            if not usable:
                raise UsageError("url: an http model needs one like 'http://127.0.0.1:8000/recommend'")
            if not 0 < microseconds(self.timeout, "timeout") <= 30 * SECOND:
                raise UsageError("timeout: must be longer than zero, and at most 30s")

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.predicts_ratings, headers = settings.predicts_ratings, {}
        if settings.token_variable is not None:
            if not (token := os.environ.get(settings.token_variable, "").strip()):
                raise UsageError(f"token_variable: {settings.token_variable} is not set")
            headers["Authorization"] = f"Bearer {token}"
        timeout = microseconds(settings.timeout, "timeout") / SECOND
        self._endpoint = Endpoint(settings.url, headers, settings.concurrency, timeout, settings.wait_share)
        self.available, self.listed = np.zeros(0, np.bool_), np.zeros(0, np.bool_)
        self._asked = self._timed = np.zeros(0, np.bool_)

    def known_items(self) -> Array:
        return self.listed

    def asked(self, steps: Steps) -> Steps:
        rows = steps.rows.copy()
        for flag in ("test", "own", "relevant", "listed"):
            rows[flag] &= self._asked
        rows["cap"], rows["timed"] = np.minimum(rows["cap"], self.demand.depth) * self._asked, self._timed
        return dataclasses.replace(steps, rows=rows)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.available, self.listed = (
            grown(self.available, len(steps.items)),
            grown(self.listed, len(steps.items)),
        )
        questions = self._questions(steps)
        requests = (self._request(steps, steps.rows[at], of_list) for at, of_list in questions)
        replies = self._endpoint.ask(requests, len(questions))
        self._asked = np.zeros(len(steps), np.bool_)
        self._asked[[at for at, _ in questions[: len(replies)]]] = True
        self._asked[[at for at, _ in questions[len(replies) :]]] = False
        outcomes.rows["score"] = np.nan if self.predicts_ratings else 0
        lists = {}
        for (at, of_list), reply in zip(questions, replies, strict=False):
            if self._asked[at] and (answer := self._answer(reply, of_list, outcomes.rows[at])) is not None:
                if isinstance(answer, _List):
                    lists[at] = list(dict.fromkeys(map(str, answer.items)))
                else:
                    outcomes.rows["score"][at] = answer.rating
        self._rank(steps, lists, outcomes)
        self._timed = outcomes.rows["answer_ns"] > 0
        return len(steps)

    def _questions(self, steps: Steps) -> list[tuple[int, bool]]:
        """Steps, each with whether its list is wanted or its rating. Any first few are a fair sample."""
        if not (self.in_first_lane and (steps["test"] & steps["own"]).any()):
            return []
        tested = np.flatnonzero(steps["test"] & steps["own"])
        # A generator that jumps to the first event's number makes the sample the same for any batches.
        numbers, bits = steps["number"][tested], np.random.PCG64(int(stream_key(self.settings.seed, "http")))
        luck = np.random.Generator(bits.advance(int(numbers[0]))).random(numbers[-1] - numbers[0] + 1)
        luck = luck[numbers - numbers[0]]
        chosen = tested[luck.argsort()[: np.count_nonzero(luck < self.settings.sample)]]
        wanted = {
            True: steps["listed"] | (steps["cap"] > 0),
            False: (steps["kind"] == RATING) & self.predicts_ratings,
        }
        return [(at, of_list) for at in chosen.tolist() for of_list in wanted if wanted[of_list][at]]

    def _request(self, steps: Steps, step: Record, of_list: bool) -> dict[str, Any]:
        items = steps.items.names()
        request = {"user": steps.users.names()[step["user"]], "timestamp": int(step["time"]) // 1000}
        if not of_list:
            return request | {"item": items[step["item"]]}
        return request | {"k": self.demand.depth, "exclude": [items[n] for n in _seen(steps, step).tolist()]}

    def _answer(self, reply: Reply, of_list: bool, outcome: Record) -> _List | _Rating | None:
        outcome["answer_ns"], error = max(outcome["answer_ns"], reply.nanoseconds), reply.error
        try:
            answer: Any = None if error else msgspec.convert(reply.body, _List if of_list else _Rating)
        except msgspec.ValidationError as fault:
            answer, error = None, f"the reply does not fit: {fault}"
        if error:
            outcome["failed"], self.first_error = True, self.first_error or error
        outcome["informed"] = not outcome["failed"]
        return answer  # type: ignore[no-any-return]

    def _rank(self, steps: Steps, lists: dict[int, list[str]], outcomes: Outcomes) -> None:
        """Items that were not candidates at the time are struck out, as no other model may list them."""
        names = pl.Series([name for items in lists.values() for name in items], dtype=pl.String)
        ends = np.cumsum([len(items) for items in lists.values()], dtype=np.int64)
        numbered = dict(zip(lists, np.split(steps.items.number(names, add=False), ends), strict=False))
        for at in sorted({*lists, *np.flatnonzero(steps["change"]).tolist()}):
            step, outcome = steps.rows[at], outcomes.rows[at]
            if at in numbered:
                items = numbered[at][numbered[at] >= 0]
                items = items[self.available[items] & ~np.isin(items, _seen(steps, step))][
                    : self.demand.depth
                ]
                self.listed[items] = True
                if step["listed"]:
                    outcomes.lists[at, : len(items)] = items
                if len(places := np.flatnonzero(items == step["item"])):
                    outcome["ranked"], outcome["above"] = True, places[0]
            if step["change"]:
                self.available[step["item"]] = step["change"] > 0


def is_remote(table: Any) -> bool:
    """Whether a value of `[models]` is an endpoint's table. Its kind may be left to its name."""
    return isinstance(table, dict) and "url" in table


def _seen(steps: Steps, step: Record) -> Array:
    return steps.seen[step["seen_start"] : step["seen_start"] + step["seen_count"]]
