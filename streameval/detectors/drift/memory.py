"""What the monitor remembers of the blocks: the latest ones, and their noise."""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.state import Stateful
from streameval.detectors.drift.series import Layout

LONGEST_WINDOW = 16
REMEMBERED = 128

_STRETCHES = np.array([1, 4])
_EDGES = np.arange(4)[:, None] * _STRETCHES
_NOISE_MEMORY = 2000
_PRIOR_SAMPLES = 6.0
_OUTLIER = 12


class Recent(Stateful):
    stored = ("tails", "events", "times")

    def __init__(self, width: int) -> None:
        self.tails = np.zeros((REMEMBERED + 1, width))
        """Row n holds the sums of the last n blocks."""
        self.events, self.times = np.zeros((2, REMEMBERED + 1), np.int64)
        """The stream's count of events and its clock, n blocks ago."""

    def add(self, sums: Array, events: int, time: int) -> None:
        self.tails[1:] = self.tails[:-1] + sums
        self.events[1:], self.times[1:] = self.events[:-1], self.times[:-1]
        self.events[0], self.times[0] = events, time

    def between(self, newer: int, older: int) -> Array:
        return self.tails[older] - self.tails[newer]  # type: ignore[no-any-return]


class Noise(Stateful):
    """How many times more each series varies than it would if its events were independent.

    It is measured by second differences, which a steady trend does not enter, both of single blocks and
    of stretches of four, which show bursts that outlast a block.
    """

    stored = ("means", "samples", "dispersions")

    def __init__(self, layout: Layout) -> None:
        prior = layout.priors
        self.means = np.tile(prior, (len(_STRETCHES), 1))
        self.samples = np.full_like(self.means, _PRIOR_SAMPLES)
        self.dispersions = np.tile(prior, (LONGEST_WINDOW + 1, 1))
        """Row n: the estimates of n blocks ago, untouched by any change since."""

    def add(self, layout: Layout, recent: Recent, spans: Array) -> None:
        edges = recent.tails[_EDGES]
        thirds = edges[1:] - edges[:-1]
        levels, weights = layout.levels(thirds), 1 / layout.counts(thirds)
        bends = np.abs(layout.signed_squares(levels[0] - 2 * levels[1] + levels[2]))
        ratios = bends / (layout.variances(edges[3]) * (weights[0] + 4 * weights[1] + weights[2]))
        usable = np.isfinite(ratios) & (spans >= _EDGES[3, :, None])
        # One incident must not deafen the detector for long.
        ratios = np.minimum(ratios, _OUTLIER * np.maximum(self.means, 1))
        self.samples = np.minimum(self.samples + usable, _NOISE_MEMORY)
        # Later samples weigh more, so that a young model's swings are soon forgotten.
        self.means += np.where(usable, (ratios - self.means) * 3 / (2 * self.samples + 1), 0)
        # Stretches overlap and are few, so they count for about a standard error less.
        lasting = self.means[1] / (1 + 1 / np.sqrt(self.samples[1]))
        self.dispersions[1:] = self.dispersions[:-1]
        self.dispersions[0] = layout.dispersions(np.maximum(self.means[0], lasting))
