"""What a dashboard is made of, apart from how Grafana spells it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from streameval.drills.measures import MEASURES
from streameval.export.prometheus.families import PREFIX
from streameval.metrics.declaration import Metric

EVALUATION = 'evaluation="$evaluation"'
MODEL = 'model=~"$model"'
WINDOW = 'window="$window"'
SERVING = f'{PREFIX}window_samples{{{EVALUATION}, of="lists"}}'
"""The models in production: those whose served lists are judged."""


@dataclass(frozen=True)
class Panel:
    title: str
    description: str
    unit: str
    """As metrics declare it, or "time" for seconds since 1970."""
    queries: Mapping[str, str]
    """PromQL, by legend."""
    kind: Literal["lines", "bars", "number", "name", "table"] = "lines"
    """Lines run over time, and the others show the present. A name is a number with its legend."""
    width: int = 8
    """Of 24."""
    red_from: float | None = None
    colour: str = "red"


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    description: str
    rows: Mapping[str, list[Panel]]


def select(name: str, *matchers: str) -> str:
    """
    >>> select("users")
    'streameval_users{evaluation="$evaluation"}'
    """
    return f"{PREFIX}{name}{{{', '.join([EVALUATION, *matchers])}}}"


def by(labels: str, name: str, *matchers: str) -> str:
    """Several exports may give the same series, so they are never added up."""
    return f"max by ({labels}) ({select(name, *matchers)})"


def rate_by(labels: str, name: str, *matchers: str) -> str:
    return f"max by ({labels}) (rate({select(name, *matchers)}[$__rate_interval]))"


def figure(metric: Metric, models: str = MODEL) -> str:
    """A metric's figures, as the dashboard's variables choose them."""
    matchers = [models, 'window="all"' if metric.family == "scalability" else WINDOW]
    matchers += ['k="$k"'] if metric.per_k else []
    series = select(metric.name, *matchers, 'slice="$slice"' if metric.headline else 'slice="all"')
    # A backfilled history has points hours apart, and a plain selector looks back only five minutes.
    return f"max by (model) (last_over_time({series}[$__rate_interval]))"


def title_of(metric: Metric) -> str:
    return metric.name + "@$k" * metric.per_k


def metric_panel(metric: Metric, only: str = "") -> Panel:
    """`only` is a vector of the models to keep."""
    notes = [
        metric.doc.partition("Peers:")[0].strip(),
        f"{metric.better.capitalize()} is better." if metric.better else "",
        "" if metric.headline else "Not by slice.",
    ]
    query = figure(metric) + (f" and on (model) {only}" if only else "")
    return Panel(title_of(metric), "\n\n".join(filter(None, notes)), metric.unit, {"{{model}}": query})


def drill_panels(measures: Iterable[str], *matchers: str) -> list[Panel]:
    """Bars of each scenario's latest drill. A measure of the attack or the detector has no model."""
    return [
        Panel(
            measure,
            MEASURES[measure],
            _drill_unit(measure),
            {
                "{{drill}} {{model}} {{metric}}": by(
                    "drill, model, metric", f"drill_{measure}", 'model=~"$model|"', *matchers
                )
            },
            "bars",
        )
        for measure in measures
    ]


def _drill_unit(measure: str) -> str:
    if measure.endswith("_seconds"):
        return "seconds"
    return "share" if "share" in MEASURES[measure] else "count"
