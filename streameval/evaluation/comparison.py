"""Compares models in pairs, on the same events."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.evaluation.figures import Figure
from streameval.metrics.intervals import CONFIDENCE, half_width, holm, p_values


class Comparison(NamedTuple):
    metric: str
    better: str
    worse: str
    difference: float
    """How much better; never negative."""
    interval: tuple[float, float] | None
    """Of this one difference, without a correction."""
    p_value: float
    """Corrected for all the pairs of this metric, by Holm's method."""

    @property
    def real(self) -> bool:
        return self.p_value < 1 - CONFIDENCE

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"interval": self.interval and list(self.interval), "real": self.real}


def best_first(figures: Sequence[Figure]) -> list[Figure]:
    return sorted(figures, key=lambda figure: figure.value * (1 if figure.metric.better == "lower" else -1))


def compare(figures: Sequence[Figure]) -> list[Comparison]:
    """Every pair among one metric's figures. Users are left out of both alike, so shared luck cancels."""
    pairs = list(itertools.combinations(best_first(figures), 2))
    if not pairs:
        return []
    differences = np.array([abs(better.value - worse.value) for better, worse in pairs])
    replicates = np.array([np.subtract(better.replicates, worse.replicates) for better, worse in pairs])  # type: ignore[arg-type]
    columns = (differences, half_width(replicates), holm(p_values(differences, replicates)))
    return [
        Comparison(
            better.label, better.model, worse.model, gap, (gap - by, gap + by) if np.isfinite(by) else None, p
        )
        for (better, worse), gap, by, p in zip(pairs, *(column.tolist() for column in columns), strict=True)
    ]
