"""Watches each cell on blocks of its own lists, so that no cell's traffic disturbs another's."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.events import BEGINNING
from streameval.core.state import Stateful
from streameval.core.steps import GROUPS
from streameval.detectors.drift.cutters import Cutter, SampleCutter, SumCutter
from streameval.detectors.drift.cycles import HOUR
from streameval.detectors.drift.enrolment import bundles
from streameval.detectors.drift.positions import Bands, band_rows
from streameval.detectors.drift.settings import DriftSettings
from streameval.metrics.declaration import Metric
from streameval.metrics.tally import Scope, Tally


class ListDrifts(Stateful):
    """Every lane joins every list, so one lane can watch them all. The caller bounds the cells."""

    stored = ("opened", "cutters", "latest")

    def __init__(self, settings: DriftSettings, scope: Scope, metrics: Iterable[Metric]) -> None:
        self._settings, self._bundles = settings, bundles(settings, scope, metrics)
        self.opened: list[str] = []
        self.cutters: dict[str, Cutter] = {}
        self.latest = np.zeros(0, np.int64)
        """How long after the beginning of time each cell last served a list."""

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        self.cutters = {name: self._cutter(name) for name in state[f"{prefix}opened"]}
        super().restore(state, prefix)

    def observe(self, kind: type[Tally], keys: Array, values: Array, moments: Array) -> None:
        """Take a tally's next rows. A key is a cell and a group of users.

        A row's moments are the last event and the clock when it was known, and the time that it is about.
        """
        for name, bundle in self._bundles.items():
            if bundle.tally is kind:
                if name not in self.cutters:
                    self.opened.append(name)
                    self.cutters[name] = self._cutter(name)
                self.cutters[name].add(keys, values.reshape(len(keys), -1), moments)

    def positions(
        self, keys: Array, spans: tuple[Array, Array], clicks: tuple[Array, Array], moments: Array
    ) -> None:
        self.observe(Bands, keys, band_rows(*spans, *clicks), moments)  # type: ignore[type-abstract]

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

    def _cutter(self, name: str) -> Cutter:
        bundle = self._bundles[name]
        return (SampleCutter if bundle.sample else SumCutter)(self._settings, bundle)
