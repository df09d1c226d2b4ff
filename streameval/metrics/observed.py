"""One model's outcomes for one batch of steps, with the views of them that several tallies share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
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
        return self._answered(self.asked)

    @cached_property
    def everyones_predictions(self) -> Predictions:
        """Those for the other lanes' users too."""
        if self.lane[1] == 1:
            return self.predictions
        return self._answered(np.flatnonzero(self.steps["test"] & (self.steps["kind"] == RATING)))

    def _answered(self, asked: Array) -> Predictions:
        scores = self.outcomes.rows["score"][asked]
        answered = np.isfinite(scores)
        at = asked[answered]
        return Predictions(at, self.steps["rating"][at], scores[answered].clip(*self.scope.scale))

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
