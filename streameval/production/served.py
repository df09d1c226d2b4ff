"""The metrics of served lists. Each tally here names the columns that `scoring` adds up."""

# These tallies are never instantiated.
# mypy: disable-error-code="type-abstract"

from functools import cache, partial

import numpy as np

from streameval.core.arrays import Array
from streameval.metrics import declaration
from streameval.metrics.declaration import Metric, Sums, all_metrics
from streameval.metrics.families.response_time import QUANTILES, quantile
from streameval.metrics.tally import Need, Tally

_OWN: dict[str, Metric] = {}
metric = partial(declaration.metric, registry=_OWN)

_SHARED = (
    "ndcg hit_rate mrr precision recall f1 map lift novelty average_popularity diversity "
    "item_coverage gini entropy mae rmse nmae nrmse"
)
"""The models' metrics that mean the same for a served list."""


@cache
def served_metrics() -> tuple[Metric, ...]:
    return (*_OWN.values(), *(all_metrics()[name] for name in _SHARED.split()))


class _Served(Tally):
    needs = Need.NOTHING


class ListClicks(_Served):
    columns = ("count", "shown", "clicked", "lists_clicked")


@metric(ListClicks, "ratio", better="higher", headline=True)
def item_click_rate(lists: Sums) -> Array:
    """Clicked items, divided by shown items. A repeated click counts once."""
    return lists.clicked / lists.shown


@metric(ListClicks, "ratio", better="higher", headline=True)
def list_click_rate(lists: Sums) -> Array:
    """The share of served lists with a click, empty lists included."""
    return lists.lists_clicked / lists.count


class Positions(_Served):
    columns = ("shown", "clicked")
    grouped = False


@metric(Positions, "curve", curve=True)
def position_click_rate(positions: Sums) -> dict[str, Array]:
    """`item_click_rate` at each position of the ordered lists."""
    shown = np.flatnonzero(positions.shown)
    return {
        "position": shown + 1,
        "item_click_rate": positions.clicked[shown] / positions.shown[shown],
        "shown": positions.shown[shown],
    }


class Takings(_Served):
    columns = ("count", "shown", "followed", "converted", "revenue", "squared")


@metric(Takings, "ratio", better="higher")
def follow_rate(lists: Sums) -> Array:
    """Trust: the share of shown items that were clicked, rated or bought within `purchase_horizon`."""
    return lists.followed / lists.shown


@metric(Takings, "ratio", better="higher")
def conversion_rate(lists: Sums) -> Array:
    """The share of served lists that led to a purchase."""
    return lists.converted / lists.count


@metric(Takings, "worth", better="higher", bounds=(-np.inf, np.inf))
def revenue(lists: Sums) -> Array:
    """The value of the purchases that were credited to served lists."""
    return lists.revenue


@metric(Takings, "worth", better="higher", bounds=(-np.inf, np.inf))
def revenue_per_list(lists: Sums) -> Array:
    """`revenue`, divided by the number of lists."""
    return lists.revenue / lists.count


@metric(Takings, "worth squared", better="lower")
def revenue_risk(lists: Sums) -> Array:
    """The variance of a list's revenue."""
    return np.maximum(lists.squared / lists.count - (lists.revenue / lists.count) ** 2, 0)


class Servings(_Served):
    columns = ("count", "empty", "shown", "unavailable", "timed", "seconds", "slow", "log_seconds")


@metric(Servings, "count")
def served_lists(lists: Sums) -> Array:
    """The number of lists that were served, open ones included."""
    return lists.count


@metric(Servings, "ratio", better="lower")
def empty_list_rate(lists: Sums) -> Array:
    """The share of served lists that held no item."""
    return lists.empty / lists.count


@metric(Servings, "ratio", better="lower")
def unavailable_rate(lists: Sums) -> Array:
    """The share of shown items that were marked unavailable at the time."""
    return lists.unavailable / lists.shown


@metric(Servings, "seconds", better="lower")
def latency_mean_seconds(lists: Sums) -> Array:
    """The mean of the lists' `latency_ms`."""
    return lists.seconds / lists.timed


@metric(Servings, "seconds", better="lower")
def latency_geometric_mean_seconds(lists: Sums) -> Array:
    """The geometric mean of the lists' `latency_ms`, each taken as at least 1. Time-outs barely move it."""
    return np.exp(lists.log_seconds / lists.timed)


@metric(Servings, "ratio", better="lower")
def latency_over_target(lists: Sums) -> Array:
    """The share of lists whose `latency_ms` is over `latency_target`."""
    return lists.slow / lists.timed


class Latencies(_Served):
    columns = ("count", "seconds")
    grouped = False


def _percentile(times: Sums, share: float) -> float:
    return quantile(times.count, share)


def _declare(name: str, share: float) -> None:
    doc = f"The {100 * share:g}th percentile of the lists' `latency_ms`, to within 1%."
    declare = metric(Latencies, "seconds", name=f"latency_{name}_seconds", doc=doc, better="lower")
    declare(partial(_percentile, share=share))


for _name, _share in QUANTILES.items():
    _declare(_name, _share)


class Forecasts(_Served):
    columns = ("count", "loss", "squared", "expected", "clicked")


@metric(Forecasts, "nats", better="lower")
def click_log_loss(items: Sums) -> Array:
    """The mean of -ln of the chance that `click_probabilities` gave to what happened, floored at 1e-15."""
    return items.loss / items.count


@metric(Forecasts, "ratio", better="lower")
def click_brier(items: Sums) -> Array:
    """The mean squared error of `click_probabilities`."""
    return items.squared / items.count


@metric(Forecasts, "factor")
def click_calibration(items: Sums) -> Array:
    """The clicks that `click_probabilities` foresaw, divided by those that came. 1 is right on average."""
    return items.expected / items.clicked
