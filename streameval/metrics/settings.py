"""The settings that choose and shape the metrics."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated

import msgspec

from streameval.core.errors import UsageError, unknown
from streameval.core.settings import Section
from streameval.metrics.declaration import Metric, all_metrics

LONGEST_LIST = 10_000
MOST_KS = 20
ListLength = Annotated[int, msgspec.Meta(ge=1, le=LONGEST_LIST)]


@dataclass(frozen=True, kw_only=True)
class MetricSettings(Section):
    k: ListLength | list[ListLength] = field(default_factory=lambda: [10])
    metrics: str | list[str] | None = None
    """Names of metrics or of families of them. By default, all."""
    auc_sample: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.01
    """The share of positives that `auc` ranks to the very end of the catalogue."""
    order_ratings: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 50
    """How many of a user's latest ratings the order metrics compare."""
    interval_level: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.9
    distortion: list[list[float]] | None = None
    """The cost of each prediction (column) for each true rating (row), both evenly spread over the scale."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < len(self.ks()) <= MOST_KS:
            raise UsageError(f"k: name from 1 to {MOST_KS} lengths of list")
        costs = self.distortion
        if costs is not None and (len(costs) < 2 or any(len(row) != len(costs) for row in costs)):
            raise UsageError("distortion: must be a square table, with a row and a column for each rating")
        if costs is not None and not all(0 <= cost < 1e100 for row in costs for cost in row):
            raise UsageError("distortion: each cost must be a finite number, zero or more")
        if not (self.chosen_metrics() or self.metrics):
            raise UsageError("metrics: name at least one, or leave it out for all")

    def ks(self) -> list[int]:
        return [self.k] if isinstance(self.k, int) else sorted(set(self.k))

    @staticmethod
    def further_metrics() -> tuple[Metric, ...]:
        """Those that `metrics` may name too, but that are not about the models' outcomes."""
        return ()

    def chosen_metrics(self) -> tuple[Metric, ...]:
        return _chosen(self.metric_names(), type(self).further_metrics)

    def metric_names(self) -> tuple[str, ...] | None:
        names = self.metrics.split(",") if isinstance(self.metrics, str) else self.metrics
        return None if names is None else tuple(name.strip() for name in names)


def _names_of(metrics: Iterable[Metric]) -> frozenset[str]:
    return frozenset(name for metric in metrics for name in (metric.name, metric.family))


@lru_cache
def _chosen(names: tuple[str, ...] | None, further: Callable[[], Iterable[Metric]]) -> tuple[Metric, ...]:
    declared = all_metrics().values()
    known = _names_of(declared) | _names_of(further())
    for name in names or ():
        if name.partition("@")[0] in known and "@" in name:
            raise UsageError(f"metrics: write {name!r} without its length, and set that with k")
        if name not in known:
            raise unknown("metric", name, known)
    return tuple(
        metric for metric in declared if names is None or metric.name in names or metric.family in names
    )
