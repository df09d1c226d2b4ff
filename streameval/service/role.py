"""What ingest, evaluate and export have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from prometheus_client import Metric

from streameval.service.settings import ServiceSettings


class Role(ABC):
    name: str

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.progress_at = time.time()
        """When it last did some work, or made sure that there was none."""

    @abstractmethod
    async def run(self) -> None:
        """Work until cancelled, after which it may be run again. An exception ends the process."""

    @abstractmethod
    def waiting_for(self) -> str | None:
        """What keeps it from being ready."""

    @abstractmethod
    def series(self) -> Iterable[Metric]:
        """The role's own state, for /metrics."""

    def activity(self) -> str:
        """What to say of it once it has stalled."""
        return "no answer from Kafka"

    def metric(
        self, name: str, summary: str, values: float | Mapping[str, float] | None, label: str = ""
    ) -> Metric:
        return pipeline_metric(self.settings, f"{self.name}_{name}", summary, values, label)

    def buffers(self, fills: Mapping[str, float]) -> Metric:
        return self.metric(
            "buffer_fill_ratio", "What a buffer holds, as a share of its cap.", fills, "buffer"
        )


def pipeline_metric(
    settings: ServiceSettings, name: str, summary: str, values: float | Mapping[str, float] | None, label: str
) -> Metric:
    """One value, or one for each value of `label`. What is unknown is left out, as a zero would mislead."""
    kind = "counter" if name.endswith("_total") else "gauge"
    metric = Metric(f"streameval_{name.removesuffix('_total')}", summary, kind)
    for key, value in values.items() if isinstance(values, Mapping) else [("", values)]:
        if value is not None:
            labels = {"evaluation": settings.name} | ({label: key} if label else {})
            metric.add_sample(f"streameval_{name}", labels, value)
    return metric
