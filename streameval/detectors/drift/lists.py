"""Watches each cell on blocks of its own lists, so that no cell's traffic disturbs another's."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import BEGINNING
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS
from streameval.detectors.drift.cycles import HOUR
from streameval.detectors.drift.enrolment import Bundle, bundles
from streameval.detectors.drift.settings import DriftSettings
from streameval.detectors.drift.track import SHORTEST_BLOCK, Track
from streameval.engine.ledger import Ledger
from streameval.metrics.declaration import Metric
from streameval.metrics.tally import Scope, Tally


class _Cutter(Stateful):
    """Cuts one bundle's rows into each cell's blocks. A cell has a track once it has filled one."""

    stored = ("open", "left", "cells", "tracks")

    def __init__(self, settings: DriftSettings, bundle: Bundle) -> None:
        self._settings, self._bundle = settings, bundle
        self.open = Ledger(len(bundle.tally.columns), [])
        """The open blocks' sums. It adds row by row, so batch cuts change no rounding."""
        self.left = np.zeros(0, np.int64)
        """The rows that each cell's open block lacks."""
        self.cells: list[int] = []
        self.tracks: dict[int, Track] = {}

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        self.tracks = {cell: Track(self._settings, self._bundle, cell) for cell in state[f"{prefix}cells"]}
        super().restore(state, prefix)

    def add(self, keys: Array, values: Array, moments: Array) -> None:
        cells, keys = keys // GROUPS, keys.copy()
        counts = np.bincount(cells, minlength=len(self.left))
        self.left = np.append(self.left, np.full(len(counts) - len(self.left), SHORTEST_BLOCK))
        for cell in np.flatnonzero(counts >= self.left).tolist():
            own = np.flatnonzero(cells == cell)
            while len(own) >= (left := self.left[cell]):
                block, own = own[:left], own[left:]
                self.open.add(block, keys[block], values.take(block, axis=0), {})
                keys[block], counts[cell] = -1, len(own)
                self._close(cell, moments[block[-1]].tolist())
        self.left -= counts
        self.open.add(keys, keys, values, {})

    def _close(self, cell: int, moments: list[int]) -> None:
        if cell not in self.tracks:
            self.cells.append(cell)
            self.tracks[cell] = Track(self._settings, self._bundle, cell)
        groups = self.open.whole[cell * GROUPS : (cell + 1) * GROUPS]
        self.tracks[cell].add(groups, *moments)
        groups[:], self.left[cell] = 0, self.tracks[cell].length


class ListDrifts(Stateful):
    """Every lane joins every list, so one lane can watch them all. The caller bounds the cells."""

    stored = ("opened", "cutters", "latest")

    def __init__(self, settings: DriftSettings, scope: Scope, metrics: Iterable[Metric]) -> None:
        self._settings, self._bundles = settings, bundles(settings, scope, metrics)
        self.opened: list[str] = []
        self.cutters: dict[str, _Cutter] = {}
        self.latest = np.zeros(0, np.int64)
        """How long after the beginning of time each cell last served a list."""

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        self.cutters = {
            name: _Cutter(self._settings, self._bundles[name]) for name in state[f"{prefix}opened"]
        }
        super().restore(state, prefix)

    def observe(self, kind: type[Tally], keys: Array, values: Array, moments: Array) -> None:
        """Take a tally's next rows. A key is a cell and a group of users.

        A row's moments are the last event and the clock when it was known, and the time that it is about.
        """
        for name, bundle in self._bundles.items():
            if bundle.tally is kind:
                if name not in self.cutters:
                    self.opened.append(name)
                    self.cutters[name] = _Cutter(self._settings, bundle)
                self.cutters[name].add(keys, values[:, 0] if kind.per_k else values, moments)

    def served(self, keys: Array, times: Array) -> None:
        self.latest = grown(self.latest, int(keys.max()) // GROUPS + 1)
        np.maximum.at(self.latest, keys // GROUPS, times - BEGINNING)

    def tell(self, clock: int) -> dict[str, list[Any]]:
        """The findings, and each series' count of them, by cell. A withdrawn cell's are not active."""
        tracks = [each for name in sorted(self.cutters) for each in sorted(self.cutters[name].tracks.items())]
        serving = (self.latest > clock - BEGINNING - HOUR).tolist()
        return {
            "findings": [
                finding | {"cell": cell, "active": finding["active"] and serving[cell]}
                for cell, track in tracks
                for finding in track.findings()
            ],
            "counts": [[cell, track.counts()] for cell, track in tracks],
        }
