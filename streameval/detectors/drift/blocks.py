"""One lane's sums over fixed, disjoint blocks of events."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.core.compiled import kernel
from streameval.core.state import Stateful
from streameval.core.steps import RATING, Steps
from streameval.detectors.drift.evidence import BLOCK, ITEM_BUCKETS, RATING_BINS, Evidence, block_type
from streameval.detectors.drift.settings import DriftSettings
from streameval.metrics.observed import Observed
from streameval.metrics.tally import Scope

KEPT = 2_000_000 // BLOCK


class Blocks(Stateful):
    stored = ("rows", "complete", "_raters", "_rankers")

    def __init__(
        self, settings: DriftSettings, scope: Scope, lane: int, raters: list[str], rankers: list[str]
    ) -> None:
        """It watches the rating error of `raters`, and the hit rate of `rankers` at the first k."""
        self._enabled, self._scope, self._lane = settings.enabled, scope, lane
        self._raters, self._rankers = list(raters), list(rankers)
        self.rows = np.zeros(1, block_type(len(raters), len(rankers), lane == 0))
        """The latest complete blocks, then the open one."""
        self.complete = 0

    def keep_columns(self, state: dict[str, Any], prefix: str, models: Mapping[str, str]) -> None:
        """Refit the `state` of other models to this one's. `models` keep the sums of their old names."""
        earlier = state[f"{prefix}rows"]
        rows = state[f"{prefix}rows"] = np.zeros(len(earlier), self.rows.dtype)
        by_model = {"answered": "_raters", "errors": "_raters", "cases": "_rankers", "hits": "_rankers"}
        for field in earlier.dtype.names:
            if field not in by_model:
                rows[field] = earlier[field]
                continue
            for column, name in enumerate(getattr(self, by_model[field])):
                if name in models:
                    rows[field][:, column] = earlier[field][
                        :, state[prefix + by_model[field]].index(models[name])
                    ]
        state |= {prefix + name: getattr(self, name) for name in by_model.values()}

    def observe(self, steps: Steps, answers: dict[str, Observed]) -> None:
        if not self._enabled:
            return
        closing = self._closing_steps(steps)
        kept = self.rows[-max(1, KEPT + 1 - len(closing)) :]
        if len(closing):
            # As bytes, since NumPy copies records field by field.
            blank = np.zeros(len(closing) * kept.itemsize, np.uint8)
            kept = np.concatenate([kept.view(np.uint8), blank]).view(kept.dtype)
        rows, starts = kept[-len(closing) - 1 :], np.concatenate([[0], closing + 1, [len(steps)]])
        rows["time"][:-1] = steps["time"][closing]
        self._add_errors(rows, starts, answers)
        self._add_hits(rows, starts, answers)
        if self._lane == 0:
            self._add_inputs(rows, starts, steps)
        self.rows, self.complete = kept[-KEPT - 1 :], self.complete + len(closing)

    def evidence(self, events: int = KEPT * BLOCK) -> bytes:
        """The complete blocks of the last so many events."""
        blocks = self.rows[-(events // BLOCK) - 1 : -1].view(np.uint8).data
        k, scale = self._scope.ks[0], self._scope.scale
        return Evidence(self._lane, self._raters, self._rankers, k, scale, self.complete, blocks).encode()

    def _closing_steps(self, steps: Steps) -> Array:
        """Each block's last event. A step that is no event goes with the next event."""
        events = np.flatnonzero(steps["happens"])
        if not len(events):
            return events
        numbers = steps["number"][events]
        lasts = np.arange((self.complete + 1) * BLOCK - 1, numbers[-1] + 1, BLOCK)
        return events[numbers.searchsorted(lasts)]

    def _add_errors(self, rows: Array, starts: Array, answers: dict[str, Observed]) -> None:
        for column, name in enumerate(self._raters):
            at, ratings, predicted = answers[name].predictions
            cuts = at.searchsorted(starts)
            rows["answered"][:, column] += (cuts[1:] - cuts[:-1]).astype(np.uint16)
            rows["errors"][:, column] += _sums(np.abs(ratings - predicted), cuts)

    def _add_hits(self, rows: Array, starts: Array, answers: dict[str, Observed]) -> None:
        if not self._rankers:
            return
        requests = max((answers[name].cases for name in self._rankers), key=lambda cases: len(cases.at))
        cuts = requests.at.searchsorted(starts)
        rows["requests"] += (cuts[1:] - cuts[:-1]).astype(np.uint32)
        rows["candidates"] += _sums(requests.candidates, cuts).astype(np.int64)
        for column, name in enumerate(self._rankers):
            cuts = answers[name].cases.at.searchsorted(starts)
            rows["cases"][:, column] += (cuts[1:] - cuts[:-1]).astype(np.uint32)
            rows["hits"][:, column] += _sums(answers[name].verdicts[:, 0, 0], cuts)

    def _add_inputs(self, rows: Array, starts: Array, steps: Steps) -> None:
        # Copies have one layout, whatever the number of models and blocks, so the kernel compiles once.
        counts = {name: rows[name].copy() for name in ("new_users", "ratings", "items")}
        low, width = float(self._scope.scale[0]), float(self._scope.width)
        _count_inputs(steps.rows, starts, low, width, *counts.values())
        for name, counted in counts.items():
            rows[name] = counted


@kernel
def _count_inputs(
    steps: Array, starts: Array, low: float, width: float, new_users: Array, ratings: Array, items: Array
) -> None:
    for block in range(len(starts) - 1):
        for at in range(starts[block], starts[block + 1]):
            step = steps[at]
            if step.happens:
                new_users[block, 0] += step.user_events == 0
                items[block, step.item & (ITEM_BUCKETS - 1)] += 1
                if step.kind == RATING:
                    place = int((step.rating - low) / width * (RATING_BINS - 1) + 0.5)
                    ratings[block, min(max(place, 0), RATING_BINS - 1)] += 1


def _sums(values: Array, cuts: Array) -> Array:
    """
    >>> _sums(np.array([1, 2, 4]), np.array([0, 0, 2, 3, 3])).tolist()
    [0.0, 3.0, 4.0, 0.0]
    """
    sums, filled = np.zeros(len(cuts) - 1), cuts[:-1] < cuts[1:]
    sums[filled] = np.add.reduceat(values, cuts[:-1][filled], dtype=np.float64)
    return sums
