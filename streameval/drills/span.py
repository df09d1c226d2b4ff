"""A stretch of the stream, with copies of everything as it stood at its start, to be played to forks."""

import copy
import dataclasses
from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array, inserted, picked
from streameval.core.gone import Numbers
from streameval.core.state import Stateful
from streameval.core.steps import ITEM, RATING, STEP, Steps
from streameval.core.tags import TagSets
from streameval.drills.attacks.knowledge import Knowledge
from streameval.engine.id_pool import IdPool
from streameval.engine.protocol.backlog import Backlog
from streameval.engine.protocol.protocol import Protocol
from streameval.engine.protocol.requests import Requests
from streameval.engine.settings import EngineSettings
from streameval.engine.timeline import Timeline
from streameval.models.base import Model

type Work[T] = Generator[None, None, T]
"""Work that pauses after each small part, so that a lane can do it a little at a time."""

DEEPEST_RANK = 1000
"""A question about a target counts no further."""
_PART = 2048


@dataclass(frozen=True)
class Workshop:
    """How to make empty ones of what a span copies."""

    settings: EngineSettings
    k: int
    """0 if the lane ranks nothing."""
    models: Mapping[str, Callable[[], Model]]
    detector: Callable[[], Any] | None

    def protocol(self) -> Protocol:
        """Whatever the lane's own, drills rank each next item of every user, among the whole catalogue."""
        plain: dict[str, Any] = {"protocol": "next_item", "candidates": "training_items", "warm_up": None}
        settings = dataclasses.replace(self.settings, lanes=1, slices=[], session_gap="30m", **plain)
        return Protocol(settings, Requests(self.k, ranks=self.k > 0), 0)


class Played(NamedTuple):
    """A fork's answers to the tested events, and to the questions among them."""

    events: Array
    outcomes: Array
    questions: Array
    answers: Array
    predicts_ratings: bool

    def predictions(self, scale: tuple[float, float]) -> Array:
        """NaN where the event is no rating, or the model gave no number."""
        scores = self.outcomes["score"]
        return np.where((self.events["kind"] == RATING) & np.isfinite(scores), scores.clip(*scale), np.nan)


class Span(Stateful):
    stored = (
        "start",
        "scenario",
        "models",
        "protocol",
        "knowledge",
        "detector",
        "detected",
        "kept",
        "apart",
        "users",
        "items",
        "tags",
    )

    def __init__(self, workshop: Workshop, start: int) -> None:
        self.workshop, self.start = workshop, start
        self.scenario: str | None = None
        """On a stream, the one that it is for."""
        self.models = {name: build() for name, build in workshop.models.items()}
        self.protocol, self.knowledge, self.kept = workshop.protocol(), Knowledge(), Backlog()
        self.detector = workshop.detector() if workshop.detector else None
        self.detected: list[Any] | None = None
        """On a stream, what the detector made of the attack. It takes the place of the detector's copy."""
        self.apart, self.users, self.items, self.tags = False, IdPool(), IdPool(), TagSets()
        """Whether it has ids of its own, which it takes before the lane gives any number to another."""
        self.model_in_progress: str | None = None
        self._twins: dict[Hashable, dict[str, Played]] = {}

    def part_from(self, timeline: Timeline) -> None:
        if not self.apart:
            self.apart = True
            for name in ("users", "items", "tags"):
                getattr(self, name).copy_from(getattr(timeline, name))

    def keep(self, rows: Array, steps: Steps) -> None:
        """`rows` are some of `steps`."""
        if self.apart:
            rows = picked(rows, slice(None))
            acts, tagged = rows["kind"] != ITEM, (rows["kind"] == ITEM) & (rows["tags"] >= 0)
            rows["user"][acts] = self.users.number(steps.users.name(rows["user"][acts]))
            rows["item"] = self.items.number(steps.items.name(rows["item"].copy()))
            if tagged.any():
                rows["tags"][tagged] = self.tags.number(steps.tags.lists(rows["tags"][tagged]))
        self.kept.put(rows, steps.contexts)

    def narrow(self) -> None:
        """Once the span is complete, free the seen items of all whom no scenario can name."""
        if self.protocol.catalogue is not None:
            others = np.ones(self.knowledge.users, np.bool_)
            for users in (self.kept.steps["user"], self.knowledge.latest_users):
                others[users[(users >= 0) & (users < len(others))]] = False
            self.protocol.catalogue.seen.drop(Numbers(np.flatnonzero(others)).runs(2), Numbers())

    def detect(self, judge: Callable[[Any], list[Any]]) -> list[Any] | None:
        """What `judge` makes, as JSON, of a detector as it stood at the start. None without detectors."""
        if self.workshop.detector is None or self.detected is not None:
            return self.detected
        detector = self.workshop.detector()
        if self.scenario is None:
            detector.copy_from(self.detector)
            return judge(detector)
        self.detected, self.detector = judge(self.detector), detector
        return self.detected

    def rows(self) -> Array:
        """A copy of the span's steps, as the timeline made them."""
        rows = picked(self.kept.steps, slice(None))
        rows["context"] = np.arange(len(rows))
        return rows

    def ids(self, timeline: Timeline) -> Timeline:
        """A timeline for a scenario to add its own ids to. It lacks those that came after the span."""
        own, rows = copy.copy(timeline), self.kept.steps
        if self.apart:
            own.users, own.items, own.tags = self.users, self.items, self.tags
        own.users = own.users.first(max(self.knowledge.users, rows["user"].max() + 1))
        own.items = own.items.first(max(self.knowledge.items, rows["item"].max() + 1))
        return own

    def play(self, rows: Array, ids: Timeline, frozen: bool = False) -> Work[dict[str, Played]]:
        """Play `rows` to a fork of each model in turn. A tested step that does not happen is a question.

        It takes `rows` over, as an attack's are too many to copy.
        """
        steps = self._prepared(rows, ids, frozen)
        del rows
        asked = picked(steps.rows, steps["test"])
        played, real = {}, asked["happens"]
        for name, original in self.models.items():
            fork, parts = self.workshop.models[name](), []
            fork.copy_from(original)
            for start in range(0, len(steps), _PART):
                part = dataclasses.replace(steps, rows=steps.rows[start : start + _PART])
                self.model_in_progress = name
                parts.append(fork.run(part).rows[part["test"]])
                self.model_in_progress = None
                yield
            outcomes = np.concatenate(parts)
            played[name] = Played(
                asked[real], outcomes[real], asked[~real], outcomes[~real], fork.predicts_ratings
            )
        return played

    def _prepared(self, rows: Array, ids: Timeline, frozen: bool) -> Steps:
        """All at once, so that the steps share one copy of the seen items and the rest can be freed."""
        protocol, contexts = self.workshop.protocol(), [*self.kept.contexts, {}] if self.kept.contexts else []
        protocol.take_history(self.protocol)
        steps = protocol.prepare(protocol.pass_time(rows, ids), contexts, ids).steps
        steps["cap"][~steps["happens"] & (steps["cap"] > 0)] = DEEPEST_RANK
        steps["learn"][:] &= not frozen
        return steps

    def twin(
        self, rows: Array, ids: Timeline, key: Hashable, frozen: bool = False
    ) -> Work[dict[str, Played]]:
        """`play` for the real events, which scenarios with the same `key` share."""
        if (key, frozen) not in self._twins:
            self._twins[key, frozen] = yield from self.play(picked(rows, slice(None)), ids, frozen)
        return self._twins[key, frozen]

    def as_steps(self, rows: Array, ids: Timeline) -> Steps:
        return Steps(rows, ids.users, ids.items, tags=ids.tags)


def insert_steps(rows: Array, places: Array, added: Array) -> Array:
    """Each added step takes the number and time of the next row, or of the last, and no context, in place."""
    neighbours = np.minimum(places, len(rows) - 1)
    added["number"], added["time"], added["context"] = (
        rows["number"][neighbours],
        rows["time"][neighbours],
        -1,
    )
    return inserted(rows, places, added)


def questions(users: Array, items: Array, kind: int) -> Array:
    """Steps that ask for each pair's score and rank, and leave no trace."""
    steps = np.zeros(len(users), STEP)
    steps["user"], steps["item"], steps["kind"], steps["test"], steps["positive"] = (
        users,
        items,
        kind,
        True,
        True,
    )
    return steps
