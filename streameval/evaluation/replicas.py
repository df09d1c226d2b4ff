"""Shares one compiled model's requests among copies of it, each of which learns everything.

The copies walk the same steps. Whichever reaches a stretch first answers it, so they finish together
however late each one starts.
"""

import dataclasses
import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from streameval.core.arrays import Array, picked, raw
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Shortlists, Steps
from streameval.evaluation.contestant import Contestant
from streameval.models.base import Model

_SHORTEST_STRETCH, _STRETCHES_EACH = 256, 8
# Copying is left until the model has worked several times as long as it would take.
_FIRST_COPY_SECONDS, _BYTES_A_SECOND = 0.03, 2e8


class Replicas:
    def __init__(self, contestant: Contestant) -> None:
        self._contestant = contestant
        self.copies: list[Model] = []
        self.seconds = 0.0
        """What the latest steps took, as if one model had answered them all."""
        self._learning = 0.0
        """The share of that which is learning, and which every copy repeats. Only copies can measure it."""
        self._barred_until = 0.0

    def piece(self) -> float:
        return self.seconds / (len(self.copies) + 1)

    def bytes_each(self) -> int:
        return self._contestant.model.memory()

    def may_grow(self) -> bool:
        ready = max(self._barred_until, _FIRST_COPY_SECONDS + self.bytes_each() / _BYTES_A_SECOND)
        return self._contestant.seconds >= ready and self._pays(len(self.copies) + 2)

    def grow(self) -> None:
        self.copies.append(self._contestant.model.blank())
        self.copies[-1].copy_from(self._contestant.model)

    def shrink(self) -> None:
        """Ranking may weigh more later, as the catalogue grows, so the bar is not for ever."""
        self.copies.pop()
        self._barred_until, self._learning = 2 * self._contestant.seconds, 0.0

    def share(
        self, steps: Steps, shortlists: Shortlists | None
    ) -> tuple[list[Callable[[], None]], Callable[[], Outcomes]]:
        """A task for the model and one for each copy, and a function to call once they are done."""
        models = [self._contestant.model, *self.copies]
        length = max(_SHORTEST_STRETCH, -(-len(steps) // (_STRETCHES_EACH * len(models))))
        unclaimed, answers = itertools.count(0, length), {}
        answering, learning = [], []

        def walk(model: Model) -> None:
            done = 0
            while done < len(steps):
                start = min(next(unclaimed), len(steps))
                began = time.thread_time()
                if done < start:
                    model.run(_unasked(steps, done, start))
                learnt, done = time.thread_time(), min(start + length, len(steps))
                if start < done:
                    answers[start] = self._contestant.ask(model, *_stretch(steps, shortlists, start, done))
                learning.append(learnt - began)
                answering.append(time.thread_time() - learnt)

        def gather() -> Outcomes:
            parts = [answers[start] for start in sorted(answers)]
            outcomes = Outcomes(*map(_joined, zip(*parts, strict=True)))
            self.seconds = sum(answering)
            self._contestant.count(steps, outcomes, self.seconds)
            if len(parts) > len(models):
                self._learning = sum(learning) / len(self.copies) / max(self.seconds, 1e-9)
                if not self._pays(len(models)):
                    self.shrink()
            return outcomes

        return [partial(walk, model) for model in models], gather

    def _pays(self, models: int) -> bool:
        """Whether the last of so many models saves enough to be worth its learning everything again."""
        return self._learning * (models - 1) < 1.5 * (1 - self._learning)


def _unasked(steps: Steps, start: int, stop: int) -> Steps:
    rows = picked(steps.rows, slice(start, stop))
    rows["test"], rows["listed"], rows["cap"], rows["timed"] = False, False, 0, 0
    return dataclasses.replace(steps, rows=rows)


def _stretch(
    steps: Steps, lists: Shortlists | None, start: int, stop: int
) -> tuple[Steps, Shortlists | None]:
    if lists is not None:
        first, last = lists.at.searchsorted([start, stop])
        ends = lists.ends[first : last + 1]
        lists = Shortlists(lists.at[first:last] - start, ends - ends[0], lists.items[ends[0] : ends[-1]])
    return dataclasses.replace(steps, rows=steps.rows[start:stop]), lists


def _joined(tables: tuple[Array, ...]) -> Array:
    return np.concatenate(list(map(raw, tables))).view(tables[0].dtype)
