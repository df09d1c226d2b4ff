"""Writes the metrics' reference page from their declarations: `make docs`."""

import importlib
import inspect
import itertools
from collections.abc import Iterable

from streameval.metrics import families
from streameval.metrics.declaration import Metric, all_metrics
from streameval.production.served import served_metrics

_OPENING = """# Metrics

This page is generated from the declarations in `streameval/metrics/families`. `metrics = [...]` takes the
name of a metric or of a family; by default all that apply are measured. A metric with `@k` is given at each
`k`. Its series is `streameval_<name>`; curves are in the JSON report only. An undefined figure is absent.
[Protocols](protocols.md) says what a request, a candidate and a relevant item are, and how intervals are
made.

Items with equal scores share their places' worth, so a constant scorer is at chance. Alpenglow breaks such
ties at random, Evidently by the average rank, River by the order of a set and trec_eval by id. Metrics that
read the list itself (coverage, beyond accuracy, and all under the session protocol) see ties in one order: a
built-in model's by first appearance, and your own model's, or any among stated candidates, at random.
"""


def metric_docs() -> str:
    parts, metrics = [_OPENING], sorted(all_metrics().values(), key=lambda metric: metric.family)
    for family, members in itertools.groupby(metrics, lambda metric: metric.family):
        about = inspect.getdoc(importlib.import_module(f"{families.__name__}.{family}"))
        parts.append(_section(family, about, members))
    own = [metric for metric in served_metrics() if metric.name not in all_metrics()]
    shared = ", ".join(f"`{metric.name}`" for metric in served_metrics() if metric not in own)
    about = f"Of [served lists](production.md), which also have {shared}."
    return "\n".join([*parts, _section("served", about, own)])


def _section(family: str, about: str | None, metrics: Iterable[Metric]) -> str:
    header = "| Metric | Unit | Better | Definition |\n|---|---|---|---|\n"
    return f"## `{family}`\n\n{about}\n\n{header}" + "".join(map(_row, metrics))


def _row(metric: Metric) -> str:
    definition = " ".join(metric.doc.split()).replace("Peers:", "<br>*Peers:*")
    return (
        f"| `{metric.name}{'@k' * metric.per_k}` | {metric.unit} | {metric.better or ''} | {definition} |\n"
    )


if __name__ == "__main__":
    print(metric_docs(), end="")
