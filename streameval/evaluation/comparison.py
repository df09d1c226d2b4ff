"""Compares models in pairs, on the same events."""

import itertools
from collections.abc import Mapping, Sequence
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


Paired = Mapping[tuple[str, str], Mapping[tuple[str, str], Figure]]
"""By model and rival, then by label and slice: the model's figure on the events that both were tested on."""


def alike(one: Figure, other: Figure, paired: Paired) -> list[Figure]:
    """The two figures over the same events; fewer than two if there are none."""
    if (one.model, other.model) not in paired:
        return [one, other]
    sides = (paired[one.model, other.model], paired[other.model, one.model])
    return [side[one.label, one.slice] for side in sides if (one.label, one.slice) in side]


def compare(figures: Sequence[Figure], paired: Paired | None = None) -> list[Comparison]:
    """Every pair among one metric's figures. Users are left out of both alike, so shared luck cancels."""
    matched = (alike(*pair, paired or {}) for pair in itertools.combinations(best_first(figures), 2))
    pairs = [best_first(pair) for pair in matched if len(pair) == 2]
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
