"""The curve of click rate by position, as a few rates that can be watched."""

from itertools import pairwise

import numpy as np

from streameval.core.arrays import Array
from streameval.metrics.declaration import Metric, Sums
from streameval.metrics.tally import Need, Tally

# Clicks grow scarce down a list, so the bands widen.
_EDGES = np.array([0, 1, 2, 3, 5, 10, 20, 100])
_BANDS = [str(last) if last == above + 1 else f"{above + 1}-{last}" for above, last in pairwise(_EDGES)]
_BAND_OF_PLACE = np.arange(len(_BANDS)).repeat(np.diff(_EDGES))


class Bands(Tally):
    """Only a name for its columns."""

    needs = Need.NOTHING
    columns = ("count", "clicked", *(f"{what} {band}" for what in ("shown", "clicked") for band in _BANDS))


def banded(curve: Metric) -> list[Metric]:
    def rate(band: str) -> Metric:
        def formula(lists: Sums) -> Array:
            return getattr(lists, f"clicked {band}") / getattr(lists, f"shown {band}")  # type: ignore[no-any-return]

        return Metric(f"{curve.name}@{band}", Bands, formula, curve.doc, "ratio", "higher")  # type: ignore[type-abstract]

    return [rate(band) for band in _BANDS]


def band_rows(starts: Array, stops: Array, owners: Array, places: Array) -> Array:
    """A row of `Bands` for each list, from the places that it spans. `owners` had clicks at `places`."""
    rows, bands = np.zeros((len(Bands.columns), len(starts))), len(_BANDS)
    owners, places = owners[places < _EDGES[-1]], places[places < _EDGES[-1]]
    rows[0], rows[1] = 1, np.bincount(owners, minlength=len(starts))
    rows[2:-bands] = np.diff(np.minimum(np.maximum(_EDGES[:, None], starts), stops), axis=0)
    np.add.at(rows, (_BAND_OF_PLACE[places] - bands, owners), 1)
    return rows.T
