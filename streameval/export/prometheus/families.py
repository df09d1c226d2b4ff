"""Gathers one evaluation's samples into Prometheus's families."""

from prometheus_client.core import Metric

from streameval.core.arrays import Array
from streameval.evaluation.figures import Figure
from streameval.export.prometheus.help import HELP
from streameval.metrics.families.response_time import PER_DECADE

PREFIX = "streameval_"


class Families:
    """A series without a `text` has its help in `HELP`."""

    def __init__(self, evaluation: str) -> None:
        self._evaluation = evaluation
        self.by_name: dict[str, Metric] = {}

    def gauge(self, name: str, value: float | None, text: str = "", /, **labels: str) -> None:
        if value is not None:  # An undefined figure has no sample: a zero would page someone.
            self._add("gauge", name, text, "", value, labels)

    def counter(self, name: str, value: float, /, **labels: str) -> None:
        self._add("counter", name, "", "_total", value, labels)

    def histogram(self, name: str, times: Array, buckets: range, text: str = "", /, **labels: str) -> None:
        """`times` has a count and seconds for each fine bucket, of which `buckets` become the bounds."""
        counts, seconds = times.T
        below = {f"{10 ** (b / PER_DECADE - 9):.4g}": counts[: b + 1].sum() for b in buckets}
        for bound, count in (below | {"+Inf": counts.sum()}).items():
            self._add("histogram", name, text, "_bucket", count, labels | {"le": bound})
        self._add("histogram", name, text, "_count", counts.sum(), labels)
        self._add("histogram", name, text, "_sum", seconds.sum(), labels)

    def _add(
        self, kind: str, name: str, text: str, suffix: str, value: float, labels: dict[str, str]
    ) -> None:
        if name not in self.by_name:
            self.by_name[name] = Metric(PREFIX + name, text or HELP[name], kind)
        self.by_name[name].add_sample(
            PREFIX + name + suffix, {"evaluation": self._evaluation} | labels, value
        )


def labels_of(figure: Figure) -> dict[str, str]:
    return {"model": figure.model, "window": figure.window, "k": str(figure.k or ""), "slice": figure.slice}
