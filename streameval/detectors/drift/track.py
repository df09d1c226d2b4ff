"""Follows one bundle of series for one cell: a serving model at a placement."""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.events import SECOND
from streameval.detectors.drift.cycles import DAY
from streameval.detectors.drift.enrolment import Bundle
from streameval.detectors.drift.findings import Finding, figures
from streameval.detectors.drift.follower import Follower
from streameval.detectors.drift.judge import SHORTEST_BASELINE, Change
from streameval.detectors.drift.memory import LONGEST_WINDOW
from streameval.detectors.drift.series import ENTROPY, LOGARITHMIC, RISK, SPREAD, Declared, Layout, Series
from streameval.detectors.drift.settings import DriftSettings
from streameval.metrics.intervals import leave_one_out
from streameval.sources.times import show_time

_SHORTEST, _SHORTEST_DETAILED, _LONGEST = 1000, 4000, 100_000
_SUCCESSES = 100
_FADING = 0.9
_SHORTEST_SPAN, _SHORTEST_DETAILED_SPAN = 60 * SECOND, 300 * SECOND
_PRIOR = 2.0
_FINEST = 1e-3  # Of a level. One that never varies still needs an error.
_RIVALS = 2
_NO_SCALE = (0.0, 1.0)
_SAMPLED = ", in samples of {:,} lists that could show {:,} items"


def shortest_block(bundle: Bundle) -> int:
    return max(_SHORTEST_DETAILED, bundle.sample) if bundle.detailed else _SHORTEST


class MeasuredLayout(Layout):
    """Each block brings its own variances, from the spread between its groups of users.

    A row holds each series' level times its count, its count, its variance times the count's square, and
    last the total that may explain a change.
    """

    # Blocks without a fault have no variance either, so a window may take in any number and stay as certain.
    dates_by_fit = True

    def __init__(self, declared: list[Declared]) -> None:
        super().__init__(declared)
        self.width, self.priors = 3 * len(declared) + 1, [_PRIOR] * len(declared)
        self.column_owners = np.append(np.tile(self.owners, 3), 0)
        self._logarithmic = np.array([series.kind in LOGARITHMIC for series in self.series])

    def row(self, values: Array, count: float, cause: float) -> Array:
        """For each series, `values` has its level, and then its level without each group that took part."""
        values = np.where(self._logarithmic[:, None], np.log(values), values)
        levels, replicates = values[:, 0], values[:, 1:]
        sizes = np.where(self._logarithmic, 1, levels)
        spread = replicates - replicates.sum(axis=1, keepdims=True) / replicates.shape[1]
        variances = (spread * spread).sum(axis=1) * (1 - 1 / replicates.shape[1])
        # What rests on one group is as good as a single sample.
        variances = np.where(np.isfinite(variances), variances + (_FINEST * sizes) ** 2, sizes**2)
        parts = np.array([levels * count, np.full(len(levels), count), variances * count**2])
        return np.append(np.where(np.isfinite(levels), parts, 0), cause)

    def levels(self, sums: Array) -> Array:
        return sums[..., : len(self.series)] / self.counts(sums)

    def causes(self, sums: Array, series: Series) -> Array:
        return sums[:, -1] / sums[:, series.weight]

    def signed_squares(self, changes: Array) -> Array:
        return changes * np.abs(changes) * self.bad  # type: ignore[no-any-return]

    def variances(self, sums: Array) -> Array:
        return sums[..., 2 * len(self.series) : -1] / self.counts(sums)

    def difference_variances(self, before: Array, after: Array) -> Array:
        # A few users who flood the window show in its own variance, which pooling would dilute.
        apart = self.variances(before) / self.counts(before) + self.variances(after) / self.counts(after)
        return np.maximum(super().difference_variances(before, after), apart)

    def dispersions(self, measured: Array) -> Array:
        # A heavy user who is always there widens each block's variance, and yet moves no level.
        return np.clip(1, measured, 2 * measured)  # type: ignore[no-any-return]


class Track(Follower):
    """Its clock is the time at which the lists were served, however much later they closed."""

    stored = ("length", "lately", "ends", *Follower.stored)
    new_normal = LONGEST_WINDOW

    def __init__(self, settings: DriftSettings, bundle: Bundle, cell: int) -> None:
        self._bundle, self._known_at = bundle, 0
        self.length = shortest_block(bundle)
        """The rows of the open block. It is set beforehand, so that a block ends even if all clicks stop."""
        self.lately = [0.0, 0.0, 0.0]
        """Rows, successes and time, of which the older have faded."""
        self.ends = [0] * (LONGEST_WINDOW + 1)
        """The stream's count of events, n blocks ago."""
        # The cells' shares of the false alarms add up to 1, however many more cells come.
        super().__init__(settings, _RIVALS * (cell + 1) * (cell + 2))

    def add(self, groups: Array, number: int, clock: int, served: int) -> None:
        """Take a block's sums or sampled counts for each group of users, and the moments of its last row."""
        bundle, sums = self._bundle, leave_one_out(groups[groups.any(axis=1)])
        successes = sums[0, bundle.tally.columns.index(bundle.successes)] if bundle.successes else self.length
        self.ends, self._known_at = [number + 1, *self.ends[:-1]], clock
        opened = int(self.recent.times[0]) if self.seen else served
        time = max(served, opened)
        count = bundle.sample or sums[0, 0]
        if len(sums) == 1:  # Every sampled list was empty.
            sums = sums.repeat(2, axis=0)
        # A metric with no cases in a stretch has no level there. NaN then fails every comparison.
        with np.errstate(all="ignore"):
            self._follow(self._measured.row(bundle.values(sums), count, bundle.cause(sums)[0]), time)
        # Ever longer blocks in an outage would be slow to show its end.
        if not self.ongoing:
            # The clock of a log without times counts its rows.
            self._resize(float(successes), (time - opened) * (time > DAY))

    def findings(self) -> list[Finding]:
        """Each has `judged_to`: a recovery up to that time would have ended it by now."""
        judged_to = int(self.recent.times[SHORTEST_BASELINE + 2])
        return [finding | {"judged_to": judged_to} for each in self.found for finding in each]

    def counts(self) -> dict[str, int]:
        """The drifts of each metric that has lately had a level, or ever a drift."""
        counts: dict[str, int] = {}
        defined = self._layout.counts(self.recent.tails[-1]).tolist()
        for series, total, has_level in zip(self._layout.series, self.totals, defined, strict=True):
            if total or has_level:
                counts[series.metric] = counts.get(series.metric, 0) + total
        return counts

    def _resize(self, successes: float, elapsed: int) -> None:
        """A block holds enough successes to judge, and lasts long enough that a hiccup is only a spike."""
        block = (self.length, successes, elapsed)
        self.lately = [_FADING * earlier + new for earlier, new in zip(self.lately, block, strict=True)]
        rows, found, span = self.lately
        shortest_span = _SHORTEST_DETAILED_SPAN if self._bundle.detailed else _SHORTEST_SPAN
        wanted = rows * max(_SUCCESSES / (found + 3), shortest_span / span if span else 0)
        step = self._bundle.sample or 1
        self.length = step * round(min(max(wanted, shortest_block(self._bundle)), _LONGEST) / step)

    def _lay_out(self) -> Layout:
        self._measured = MeasuredLayout(self._bundle.declared)
        return self._measured

    def _finding(self, series: Series, change: Change) -> Finding:
        # The change may have begun at any time in the window's first block.
        began, places = int(self.recent.times[change.window]), self._bundle.sample * self._bundle.places
        return {
            "metric": series.metric,
            "detected_at_event": self.ends[0],
            "detected_at": show_time(self._known_at),
            "began_at_event": self.ends[change.window],
            "began_at": show_time(began),
            **figures(series, *self._in_own_units(series, change), _NO_SCALE),
            "reference_fell": None,
            "active": True,
            "block": self.seen,
            "known_at": self._known_at,
            "began": began,
            "shown_to": int(self.recent.times[0]),
            "ended": None,
            "basis": _SAMPLED.format(self._bundle.sample, places) if series.kind in (SPREAD, ENTROPY) else "",
        }

    def _in_own_units(self, series: Series, change: Change) -> tuple[Array, Array]:
        levels = np.array(self._judge.levels(series, change))
        if series.kind in LOGARITHMIC:
            levels = np.exp(levels)
        if series.kind == RISK:
            levels *= self._judge.causes(series, change)[:, None] ** 2
        return levels[0], levels[1]

    def _close(self, number: int) -> None:
        super()._close(number)
        for finding in self.found[number]:
            if finding["ended"] is None:
                finding["ended"] = int(self.recent.times[0])
