"""One model's outcomes for one batch of steps, with the views of them that several tallies share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.compiled import kernel
from streameval.core.outcomes import Outcomes
from streameval.core.steps import RATING, Sessions, Steps
from streameval.metrics.cases import Cases, next_item_cases, session_cases, verdicts
from streameval.metrics.item_history import ItemHistory
from streameval.metrics.standing import Places, StandingLists
from streameval.metrics.tally import Scope


class Predictions(NamedTuple):
    at: Array
    ratings: Array
    predicted: Array
    """Clipped to the scale."""


@kernel
def _gather(steps: Array, outcomes: Array, everyones: bool, low: float, high: float, to: Predictions) -> int:
    count = 0
    for at in range(len(steps)):
        step, score = steps[at], outcomes[at].score
        to.at[count], to.ratings[count], to.predicted[count] = at, step.rating, min(max(score, low), high)
        count += step.test & (step.own | everyones) & (step.kind == RATING) & np.isfinite(score)
    return count


@dataclass
class Observed:
    steps: Steps
    outcomes: Outcomes
    cells: Array
    """For each step: its user's group, then that group's key in each of its slices, or -1."""
    scope: Scope
    sessions: Sessions | None = None
    standing: StandingLists | None = None
    history: ItemHistory | None = None
    lane: tuple[int, int] = (0, 1)
    """This lane's number, and how many there are."""
    reference: Observed | None = None
    """The same steps, as the popularity model answered them."""

    def groups(self, at: Array) -> Array:
        return self.cells[:, 0][at]

    @cached_property
    def asked(self) -> Array:
        """The steps at which this lane's users were predicted a rating."""
        return np.flatnonzero(self.steps["test"] & self.steps["own"] & (self.steps["kind"] == RATING))

    @cached_property
    def predictions(self) -> Predictions:
        """Those of `asked` that the model answered."""
        return self._answered(everyones=False)

    @cached_property
    def everyones_predictions(self) -> Predictions:
        """Those for the other lanes' users too."""
        if self.lane[1] == 1:
            return self.predictions
        return self._answered(everyones=True)

    def _answered(self, everyones: bool) -> Predictions:
        found = Predictions(np.empty(len(self.steps), np.int64), *np.empty((2, len(self.steps))))
        low, high = map(float, self.scope.scale)
        count = _gather(self.steps.rows, self.outcomes.rows, everyones, low, high, found)
        return Predictions(*(column[:count] for column in found))

    @cached_property
    def cases(self) -> Cases:
        if self.sessions is None:
            return next_item_cases(self.steps, self.outcomes, self.cells)
        return session_cases(self.sessions, self.places.of_positives, self.places.lengths)

    @cached_property
    def listed(self) -> Array:
        """The steps that asked for a list."""
        return np.flatnonzero(self.steps["listed"])

    @cached_property
    def lists(self) -> Array:
        return self.outcomes.lists.take(self.listed, axis=0)

    @cached_property
    def places(self) -> Places:
        assert self.standing is not None
        return self.standing.follow(self.steps, self.outcomes.lists, self.sessions)

    @cached_property
    def verdicts(self) -> Array:
        return verdicts(self.cases, self.scope.ks)


def columns(*values: Array | float) -> Array:
    """Arrays and numbers side by side, in one more dimension."""
    table = np.empty((*np.broadcast_shapes(*(np.shape(value) for value in values)), len(values)))
    for column, value in enumerate(values):
        table[..., column] = value
    return table
