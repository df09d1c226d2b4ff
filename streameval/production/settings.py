"""The settings that say how served lists are joined and scored."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from streameval.core.errors import UsageError
from streameval.core.settings import Duration, microseconds
from streameval.engine.settings import EngineSettings
from streameval.experiments.settings import ExperimentSettings, PolicySettings
from streameval.metrics.declaration import Metric
from streameval.metrics.settings import MetricSettings
from streameval.production.labels import LONGEST_LABEL
from streameval.production.served import served_metrics

LOGGED_POLICY = "target"
"""The name of the policy whose chances the lists themselves carry."""
_MOST_POLICIES = 20


@dataclass(frozen=True, kw_only=True)
class ProductionSettings(EngineSettings, MetricSettings):
    judge_lists: bool = True
    """False leaves served lists and measurements counted, but not judged."""
    click_horizon: Duration = "30m"
    purchase_horizon: Duration = "24h"
    """For purchases and ratings."""
    pending_lists: Annotated[int, msgspec.Meta(ge=1, le=10**8)] = 2_000_000
    """Past this many, or 25 items for each, the oldest lists close early."""
    ordered: bool = True
    """For the lists that do not say."""
    latency_target: Duration = "100ms"
    shadow: bool = True
    """Whether the models re-rank the served lists."""
    label_values: Annotated[int, msgspec.Meta(ge=1, le=100)] = 30
    """How many serving models, placements, experiments, arms, teams and measurements are told apart."""
    experiments: dict[str, ExperimentSettings] = field(default_factory=dict)
    policies: dict[str, PolicySettings] = field(default_factory=dict)
    min_effective_sample: Annotated[int, msgspec.Meta(ge=1)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        clicks, purchases = self.horizons()
        if clicks > purchases:
            raise UsageError("purchase_horizon: cannot be shorter than click_horizon")
        microseconds(self.latency_target, "latency_target")
        if LOGGED_POLICY in self.policies or len(self.policies) > _MOST_POLICIES:
            raise UsageError(f"policies: name up to {_MOST_POLICIES}, and none {LOGGED_POLICY!r}")
        arms = [arm for experiment in self.experiments.values() for arm in experiment.shares()]
        if not all(0 < len(name) <= LONGEST_LABEL for name in (*self.experiments, *arms, *self.policies)):
            raise UsageError(f"experiments, arms and policies have names of 1 to {LONGEST_LABEL} characters")

    def horizons(self) -> tuple[int, int]:
        return (
            microseconds(self.click_horizon, "click_horizon"),
            microseconds(self.purchase_horizon, "purchase_horizon"),
        )

    @staticmethod
    def further_metrics() -> tuple[Metric, ...]:
        return served_metrics()

    def list_metrics(self) -> list[Metric]:
        """The chosen metrics that apply to served lists."""
        names = self.metric_names()
        return [m for m in served_metrics() if names is None or m.name in names or m.family in names]

    def production_identity(self) -> dict[str, Any]:
        """What stored state depends on. Experiments may come and go while the service runs."""
        names = ("click_horizon", "purchase_horizon", "pending_lists", "ordered", "latency_target", "shadow")
        return {name: getattr(self, name) for name in (*names, "label_values", "judge_lists")} | {
            "policies": {name: dataclasses.asdict(policy) for name, policy in self.policies.items()},
            "list_metrics": sorted({metric.tally.__name__ for metric in self.list_metrics()}),
        }
