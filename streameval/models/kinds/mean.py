"""The mean of all ratings so far: the reference that a rating model must beat."""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.compiled import kernel
from streameval.core.outcomes import Outcomes
from streameval.core.steps import RATING, Steps
from streameval.models.base import Demand, Model, ModelSettings


@kernel
def _run(total: float, count: int, steps: Array, outcomes: Array) -> tuple[float, int]:
    for at in range(len(steps)):
        step, outcome = steps[at], outcomes[at]
        outcome.score, outcome.informed = total / max(count, 1), count > 0
        outcome.ranked, outcome.ties = (step.cap > 0) & step.reachable, step.candidates - 1
        if step.learn and step.kind == RATING:
            total, count, outcome.learnt = total + step.rating, count + 1, True
    return total, count


class Mean(Model):
    """Predicts the running mean for everyone, so all items tie and it has no list."""

    kind = "mean"
    stored = ("total", "count")
    predicts_ratings = True
    timed = reranks = False

    def __init__(self, settings: ModelSettings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.total, self.count = 0.0, 0

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        self.total, self.count = _run(self.total, self.count, steps.rows, outcomes.rows)
        return len(steps)

    def known_items(self) -> Array:
        return np.zeros(0, np.bool_)
