"""False alarms and delays of drift detection on served lists.

python benchmarks/served_drifts.py [false_alarms|delays] [FIRST_SEED [SEEDS]]

Seeds below 1,000 were used in tuning.
"""

import os
import sys
from collections import defaultdict
from datetime import datetime
from itertools import product
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from streameval.core.events import SECOND, EventBatch
from streameval.detectors.drift.incidents import name_drifts
from streameval.evaluation.lane import Lane
from streameval.metrics.families.response_time import QUANTILES
from streameval.production.served import served_metrics
from tests.detectors.served_traffic import HORIZONS, SHAPES, START, Fault, Traffic
from tests.streams import settings

METRICS = [metric.name for metric in served_metrics()]
SETTINGS = settings(
    models={"mean": {}},
    metrics=METRICS,
    k=3,
    windows=[],
    shadow=False,
    drills=False,
    references=False,
    **HORIZONS,
)
CLICKS = "item_click_rate list_click_rate follow_rate"
COVERAGE = "item_coverage@3 gini@3 entropy@3"
# By click rate: the lists before the fault, those after it, and each fault with the metrics that it harms.
FAULTS = {
    0.3: (
        200_000,
        100_000,
        {
            "a third fewer clicks": (Fault(clicks=2 / 3), f"{CLICKS} conversion_rate click_calibration"),
            "half the purchases": (Fault(purchases=0.5), "conversion_rate revenue_per_list"),
            "half the prices": (Fault(prices=0.5), "revenue_per_list"),
            "every list shuffled": (
                Fault(shuffled_share=1),
                "ndcg@3 mrr@3 hit_rate@3 precision@3 recall@3 f1@3 map@3 lift@3 click_log_loss click_brier",
            ),
            "3% more unavailable items": (Fault(unavailable_share=0.03), "unavailable_rate"),
            "3% more empty lists": (Fault(empty_share=0.03), "empty_list_rate"),
            "50% slower": (
                Fault(latency=1.5),
                "latency_geometric_mean_seconds latency_mean_seconds latency_over_target "
                + " ".join(f"latency_{name}_seconds" for name in QUANTILES),
            ),
            "half the items": (Fault(catalogue=0.5), COVERAGE),
            "a tenth of the items": (Fault(catalogue=0.1), f"{COVERAGE} novelty@3 average_popularity@3"),
            "p99 tripled": (Fault(tail_latency=4.5), "latency_p99_seconds"),
            "prices twice as spread": (Fault(price_spread=2), "revenue_risk"),
            "prices 1.5 times as spread": (Fault(price_spread=1.5), "revenue_risk"),
            "no clicks at position 3": (Fault(third_position=0), "position_click_rate@3"),
            "20% larger rating errors": (Fault(rating_error=1.2), "mae rmse"),
            "doubled click probabilities": (
                Fault(forecasts=2),
                "click_calibration click_log_loss click_brier",
            ),
        },
    ),
    0.01: (
        400_000,
        200_000,
        {
            "no clicks": (Fault(clicks=0), CLICKS),
            "half the clicks": (Fault(clicks=0.5), CLICKS),
            "a third fewer clicks": (Fault(clicks=2 / 3), CLICKS),
        },
    ),
}


def fed(lane, traffic, first, count, fault=Fault()):  # noqa: B008
    lane.feed(EventBatch(traffic.part(first, count, fault)))
    return name_drifts(lane.watch.list_drifts(lane.timeline), lane.judge.cells.names(), METRICS)[0]


def incidents(findings):
    return sum(finding["follows"] is None for finding in findings)


def false_alarms(first_seed=1000, seeds=1, lists=1_000_000, part=100_000):
    """Each seed runs one cell, and then two models at three placements."""
    six = tuple(product(("a", "b"), ("home", "item", "cart")))
    for shape, rate in product(SHAPES, FAULTS):
        found = []
        for seed, cells in product(range(first_seed, first_seed + seeds), (six[:1], six)):
            lane, traffic = Lane(SETTINGS, 0), Traffic(seed + 500 * (cells is six), shape, rate, cells)
            found += [fed(lane, traffic, first, part) for first in range(0, lists, part)][-1]
        names = sorted({finding["metric"] for finding in found})
        print(f"{shape}, {rate:.0%}: {incidents(found)} in {2 * seeds * lists:,} lists {names}", flush=True)


def delays(first_seed=1000, seeds=10):
    for rate, (before, after, faults) in FAULTS.items():
        waits, pages = defaultdict(list), defaultdict(list)
        for seed in range(first_seed, first_seed + seeds):
            healthy, traffic = Lane(SETTINGS, 0), Traffic(seed, "users", rate)
            # A fault may begin anywhere in a block.
            start = before + int(np.random.default_rng(seed).integers(10_000))
            earlier = fed(healthy, traffic, 0, start)
            for name, (fault, metrics) in faults.items():
                (lane := Lane(SETTINGS, 0)).copy_from(healthy)
                for first in range(start, start + after, after // 5):
                    found = [
                        each
                        for each in fed(lane, traffic, first, after // 5, fault)
                        if each["id"] not in {e["id"] for e in earlier}
                    ]
                    moments = {each["metric"]: each["detected_at"] for each in reversed(found)}
                    if moments.keys() >= set(metrics.split()):
                        break
                pages[name].append(incidents(found))
                for metric in metrics.split():
                    waits[name, metric] += (
                        [_lists_until(moments[metric]) - start] if metric in moments else []
                    )
        for (name, metric), each in waits.items():
            median = f"{np.median(each):,.0f}" if each else "-"
            print(f"{rate:.0%}, {name}, {metric}: {len(each)} of {seeds}, median {median} lists")
        print("Most incidents from one fault:", max(max(each) for each in pages.values()), flush=True)


def _lists_until(moment):
    return datetime.fromisoformat(moment).timestamp() - START / SECOND


if __name__ == "__main__":
    runs = {"false_alarms": false_alarms, "delays": delays}
    for run in [runs[sys.argv[1]]] if sys.argv[1:] else runs.values():
        run(*map(int, sys.argv[2:]))
