"""Cuts the rows of one bundle into each cell's blocks."""

from typing import Any, ClassVar

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS
from streameval.detectors.drift.enrolment import Bundle
from streameval.detectors.drift.settings import DriftSettings
from streameval.detectors.drift.track import Track, shortest_block
from streameval.engine.ledger import Ledger
from streameval.metrics.families.coverage import Exposure

# A sample's figures are worked out again for each group, which costs far more than those of sums.
_SAMPLE_GROUPS = 8


class Cutter(Stateful):
    """A cell has a track once it has filled a block."""

    stored: ClassVar[tuple[str, ...]] = ("left", "cells", "tracks")

    def __init__(self, settings: DriftSettings, bundle: Bundle) -> None:
        self._settings, self._bundle = settings, bundle
        self.left = np.zeros(0, np.int64)
        """The rows that each cell's open block lacks."""
        self.cells: list[int] = []
        self.tracks: dict[int, Track] = {}

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        self.tracks = {cell: Track(self._settings, self._bundle, cell) for cell in state[f"{prefix}cells"]}
        super().restore(state, prefix)

    def add(self, keys: Array, values: Array, moments: Array) -> None:
        cells, rest = keys // GROUPS, np.ones(len(keys), np.bool_)
        counts = np.bincount(cells, minlength=len(self.left))
        self.left = np.append(self.left, np.full(len(counts) - len(self.left), shortest_block(self._bundle)))
        for cell in np.flatnonzero(counts >= self.left).tolist():
            own = np.flatnonzero(cells == cell)
            while len(own) >= (left := self.left[cell]):
                block, own = own[:left], own[left:]
                self._fill(keys[block], values.take(block, axis=0))
                rest[block], counts[cell] = False, len(own)
                self._close(cell, moments[block[-1]].tolist())
        if rest.any():
            self._fill(keys[rest], values.compress(rest, axis=0))
        self.left -= counts

    def _close(self, cell: int, moments: list[int]) -> None:
        if cell not in self.tracks:
            self.cells.append(cell)
            self.tracks[cell] = Track(self._settings, self._bundle, cell)
        self.tracks[cell].add(self._take(cell), *moments)
        self.left[cell] = self.tracks[cell].length

    def _fill(self, keys: Array, values: Array) -> None:
        """Put rows into the open blocks, which have room for them."""
        raise NotImplementedError

    def _take(self, cell: int) -> Array:
        """Empty a full block, and give a row for each group of users."""
        raise NotImplementedError


class SumCutter(Cutter):
    stored = ("open", *Cutter.stored)

    def __init__(self, settings: DriftSettings, bundle: Bundle) -> None:
        super().__init__(settings, bundle)
        self.open = Ledger(bundle.tally.width(bundle.scope), [])
        """The open blocks' sums. It adds row by row, so batch cuts change no rounding."""

    def _fill(self, keys: Array, values: Array) -> None:
        self.open.add(keys, keys, values, {})

    def _take(self, cell: int) -> Array:
        held = self.open.whole[cell * GROUPS : (cell + 1) * GROUPS]
        groups, held[:] = held.copy(), 0
        return groups


class SampleCutter(Cutter):
    """For a tally with a key for each item or bucket. A row holds keys, and negative ones are skipped.

    A block is as many equal runs of rows as its sample has, and one row of each run is kept.
    """

    stored = ("kept", "groups", "strides", *Cutter.stored)

    def __init__(self, settings: DriftSettings, bundle: Bundle) -> None:
        super().__init__(settings, bundle)
        self.kept = np.zeros((0, bundle.sample, bundle.places), np.int32)
        """Each cell's keys, plus one."""
        self.groups = np.zeros((0, bundle.sample), np.uint8)
        self.strides = np.zeros(0, np.int64)
        self._by_item = bundle.tally is Exposure
        # Which row of each run is kept. A fixed one could fall in step with the traffic.
        self._picks = np.random.RandomState(0).randint(1 << 30, size=bundle.sample, dtype=np.int64)

    def forget(self, gone: Gone) -> None:
        if self._by_item and gone.items:
            gone.items.plus_one().replace(self.kept, 0)

    def _fill(self, keys: Array, values: Array) -> None:
        sample = self._bundle.sample
        if new := len(self.left) - len(self.strides):
            self.strides = np.append(self.strides, np.full(new, shortest_block(self._bundle) // sample))
            self.kept, self.groups = (grown(each, len(self.left)) for each in (self.kept, self.groups))
        order = np.argsort((keys // GROUPS).astype(np.int16), kind="stable")
        cells = keys[order] // GROUPS
        counts, strides = np.bincount(cells, minlength=len(self.left)), self.strides[cells]
        firsts = self.strides * sample - self.left - (counts.cumsum() - counts)
        runs, within = np.divmod(firsts[cells] + np.arange(len(cells)), strides)
        picked = np.flatnonzero(within == self._picks[runs] % strides)
        rows, spots = order[picked], (cells[picked], runs[picked])
        self.kept[spots] = np.maximum(values[rows, : self._bundle.places] + 1, 0)
        self.groups[spots] = keys[rows] % _SAMPLE_GROUPS

    def _close(self, cell: int, moments: list[int]) -> None:
        super()._close(cell, moments)
        self.strides[cell] = self.left[cell] // self._bundle.sample

    def _take(self, cell: int) -> Array:
        codes = (self.kept[cell] - np.int64(1)) * _SAMPLE_GROUPS + self.groups[cell, :, None]
        keys, groups = np.divmod(np.sort(codes[codes >= 0]), _SAMPLE_GROUPS)
        if self._by_item:  # Items that were not shown take no room, however large the catalogue.
            keys = np.cumsum(np.diff(keys, prepend=keys[:1]) > 0)
        width = int(keys.max(initial=0)) + 1
        return np.bincount(groups * width + keys, minlength=_SAMPLE_GROUPS * width).reshape(-1, width)
