"""Drifts in the figures of serving models at their placements."""

from datetime import datetime
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from streameval.core.archive import pack_state, unpack_state
from streameval.core.events import SECOND, EventBatch, Kind
from streameval.detectors.drift.enrolment import bundles
from streameval.detectors.drift.lists import ListDrifts
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.evaluation.sums import decode_sums, encode_sums
from streameval.export.page.findings import findings_of
from streameval.export.prometheus import families_of
from streameval.metrics.declaration import Metric
from streameval.metrics.families.beyond_accuracy import Descriptions
from streameval.production.served import ListClicks, Servings, served_metrics
from tests.detectors.served_traffic import HORIZONS, START, Fault, Traffic
from tests.streams import report_of, settings

CHANGE, AFTER = 40_000, 20_000
CLICKS, LATENCY = "list_click_rate", "latency_geometric_mean_seconds"
MEANS = [metric.name for metric in served_metrics() if metric.tally.grouped]
TABLE = {"models": {"mean": {}}, "shadow": False, "drills": False, "references": False, "k": 3, **HORIZONS}
FEW, ALL = (TABLE | {"metrics": metrics} for metrics in ([CLICKS, LATENCY], MEANS))
TWO = (("new", "home"), ("new", "cart"))


def served(seed, cells=TWO, **fault):
    traffic = Traffic(seed, cells=cells)
    return pl.concat([traffic.part(0, CHANGE), traffic.part(CHANGE, AFTER, Fault(**fault))])


def named(report):
    return {(each["model"], each["placement"], each["metric"]) for each in report.drifts}


def lists_until(moment):
    return datetime.fromisoformat(moment).timestamp() - START / SECOND


def so_far(lane, table):
    return [each for each in build_report(settings(**table), [lane.sums()]).drifts if each["model"] == "new"]


@pytest.fixture(scope="module")
def healthy():
    (lane := Lane(settings(**ALL), 0)).feed(EventBatch(Traffic(1).part(0, 160_000)))
    assert not so_far(lane, ALL)
    return lane


@pytest.mark.parametrize(
    ("fault", "harmed", "spared"),
    [
        (Fault(clicks=0.6), "item_click_rate list_click_rate follow_rate click_calibration", "ndcg@3"),
        (Fault(purchases=0.2), "conversion_rate revenue_per_list", CLICKS),
        (Fault(prices=0.2), "revenue_per_list", "conversion_rate"),
        (Fault(shuffled_share=1), "ndcg@3 mrr@3 hit_rate@3 map@3 precision@3", CLICKS),
        (Fault(unavailable_share=0.05, empty_share=0.05), "unavailable_rate empty_list_rate", LATENCY),
        (Fault(latency=2), f"{LATENCY} latency_mean_seconds latency_over_target", CLICKS),
        (Fault(rating_error=1.5), "mae rmse", "click_log_loss"),
        (Fault(forecasts=3), "click_log_loss click_brier click_calibration", CLICKS),
        (Fault(forecasts=0.5), "click_calibration", CLICKS),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_each_fault_is_one_incident_that_names_its_metrics(healthy, fault, harmed, spared):
    (lane := Lane(settings(**ALL), 0)).copy_from(healthy)
    lane.feed(EventBatch(Traffic(1).part(160_000, 45_000, fault)))
    drifts = so_far(lane, ALL)
    assert set(harmed.split()) <= {each["metric"] for each in drifts}
    assert spared not in {each["metric"] for each in drifts}
    (lead,) = [each["id"] for each in drifts if each["follows"] is None]
    assert {each["follows"] for each in drifts} <= {None, lead}


def test_better_figures_are_no_drift(healthy):
    (lane := Lane(settings(**ALL), 0)).copy_from(healthy)
    better = Fault(clicks=1.6, forecasts=1.6, prices=3, latency=0.5, rating_error=0.5)
    lane.feed(EventBatch(Traffic(1).part(160_000, 45_000, better)))
    assert not so_far(lane, ALL)


def test_a_finding_names_its_placement_and_has_the_true_levels():
    frame = served(0, clicks=0.6)
    report = report_of(frame, **FEW)
    (found,) = report.drifts
    assert (named(report), found["active"]) == ({("new", "home", CLICKS)}, True)
    lists = frame.filter(kind=int(Kind.LIST), placement="home")
    clicked = lists["id"].is_in(frame["list"].drop_nulls().implode())
    faulty = lists["time"] >= START + CHANGE * SECOND
    levels = clicked.filter(~faulty).mean(), clicked.filter(faulty).mean()
    assert (found["before"], found["after"]) == pytest.approx(levels, abs=0.03)
    assert lists_until(found["began_at"]) == pytest.approx(CHANGE, abs=2500)
    assert CHANGE < lists_until(found["detected_at"]) < CHANGE + 10_000
    assert report.drift_counts["new", "cart", CLICKS] == 0
    assert any("new's list_click_rate on home fell" in each.text for each in findings_of(report))


def watched(kind, rows, metrics=None, pace=SECOND):
    """The detector alone, on users who come once."""
    chosen, at = settings(), np.arange(len(rows))
    drifts = ListDrifts(chosen.drift, chosen.scope(), metrics or served_metrics())
    keys, times = at % 32, START + at * pace
    drifts.served(keys, times)
    drifts.observe(kind, keys, rows, np.column_stack([at, times, times]))
    return drifts


def clicks(rates, seed):
    clicked = np.random.default_rng(seed).random(len(rates)) < rates
    return np.column_stack([np.ones(len(rates)), np.full(len(rates), 5), clicked, clicked]).astype(float)


@pytest.mark.parametrize(
    ("seed", "rate", "within"), [(0, 0.0067, 120_000), (1, 0.0067, 120_000), (2, 0, 45_000)]
)
def test_a_fall_is_found_at_one_percent(seed, rate, within):
    found = watched(ListClicks, clicks(np.repeat([0.01, rate], [400_000, within]), seed)).tell(0)["findings"]
    assert {each["metric"] for each in found} == {"item_click_rate", CLICKS}
    assert min(each["detected_at_event"] for each in found) > 400_000


def test_a_hiccup_on_a_busy_site_is_only_a_spike():
    def found(seconds):
        rates = np.repeat([0.3, 0, 0.3], [400_000, 200 * seconds, 40_000])
        return watched(ListClicks, clicks(rates, 5), pace=SECOND // 200).tell(0)["findings"]

    assert found(300) and not found(40)


def test_a_new_metric_is_enrolled_by_its_declaration():
    def declared(name, formula, **traits):
        return Metric(name, ListClicks, formula, "", "ratio", **traits)

    metrics = [
        declared("clicks_per_list", lambda lists: lists.clicked / lists.count, better="higher"),
        declared("a_total", lambda lists: lists.clicked, better="higher"),
        declared("neutral", lambda lists: lists.clicked / lists.count),
    ]
    told = watched(ListClicks, clicks(np.repeat([0.3, 0.15], 20_000), 3), metrics=metrics).tell(0)
    assert told["counts"] == [[0, {"clicks_per_list": 1}]]


def test_every_served_metric_is_watched_but_these():
    chosen = settings()
    found = bundles(chosen.drift, chosen.scope(), served_metrics()).values()
    left = set(MEANS) - {metric.name for bundle in found for metric in bundle.metrics}
    assert left == {"revenue", "revenue_risk", "served_lists", "average_popularity", "nmae", "nrmse"}


def test_a_level_that_never_varied_may_still_drift():
    rows = np.ones((120_000, 1, len(Descriptions.columns)))
    rows[100_000:, 0, Descriptions.columns.index("distance")] = 0.5
    (found,) = watched(Descriptions, rows).tell(0)["findings"]
    assert (found["metric"], found["before"], found["after"]) == ("diversity@10", 1, 0.5)


def test_a_fault_that_was_never_seen_before_is_dated_rightly():
    rows = np.ones((45_000, len(Servings.columns)))
    slow = np.random.default_rng(8).random(len(rows)) < np.repeat([0, 0.06], [40_000, 5000])
    rows[:, Servings.columns.index("slow")] = slow
    (found,) = watched(Servings, rows).tell(0)["findings"]
    assert (found["began_at_event"], found["after"]) == (40_000, pytest.approx(0.06, abs=0.015))


def test_the_state_does_not_grow_with_the_stream():
    def size(lists):
        state = watched(ListClicks, clicks(np.full(lists, 0.025), 4)).state()
        return sum(np.asarray(value).size for value in state.values())

    assert size(1_100_000) == size(1_300_000)


@pytest.mark.parametrize("shape", ["bots", "spikes"])
def test_bursts_are_quiet(shape):
    assert not report_of(Traffic(5, shape).part(0, 150_000), **FEW).drifts


def test_one_user_who_has_every_list_is_still_watched():
    traffic = Traffic(6)
    frame = pl.concat([traffic.part(0, 150_000), traffic.part(150_000, 16_000, Fault(clicks=0))])
    assert named(report_of(frame.with_columns(user=pl.lit("guest")), **FEW)) == {("new", "home", CLICKS)}


def test_purchases_do_not_reopen_an_incident_that_is_over():
    table = TABLE | {"metrics": [CLICKS, "follow_rate"], "purchase_horizon": "12h"}
    lane, traffic = Lane(settings(**table), 0), Traffic(7)
    for first, count, factor in ((0, 30_000, 1), (30_000, 8000, 0.3), (38_000, 42_000, 1)):
        lane.feed(EventBatch(traffic.part(first, count, Fault(clicks=factor))))
    first, echo = so_far(lane, table)
    assert (first["metric"], echo["metric"], echo["follows"]) == (CLICKS, "follow_rate", first["id"])
    assert not first["active"] and not echo["active"]
    lane.feed(EventBatch(traffic.part(80_000, 6000, Fault(clicks=0.3))))
    assert [(each["follows"], each["active"]) for each in so_far(lane, table)[2:]] == [(None, True)]


def test_lists_that_the_end_of_a_log_cuts_short_are_no_fall():
    frame = served(9).with_columns(pl.col("time") + (pl.col("kind") == Kind.CLICK) * 15_000 * SECOND)
    frame = frame.filter(pl.col("time") < START + (CHANGE + AFTER) * SECOND).sort("time")
    assert not report_of(frame, **FEW | {"click_horizon": "5h", "purchase_horizon": "5h"}).drifts


def test_findings_are_the_same_for_any_cuts_lanes_and_restarts():
    frame = served(10, clicks=0.5, latency=2, forecasts=2)
    whole, chosen = report_of(frame, **ALL), settings(**ALL, lanes=2)
    assert len(whole.drifts) >= 7
    (told,) = [each.text for each in findings_of(whole) if each.text.startswith("Drift")]
    assert all(each["metric"] in told for each in whole.drifts)
    lanes = [Lane(chosen, number) for number in range(2)]
    for start, stop in pairwise([0, 1, 777, 30_001, 54_321, 70_000, len(frame)]):
        for number, lane in enumerate(lanes):
            lanes[number] = Lane(chosen, number)
            lanes[number].restore(unpack_state(pack_state(lane.state())))
            lanes[number].feed(EventBatch(frame[start:stop], last=stop == len(frame)))
    cut = build_report(chosen, [decode_sums(encode_sums(lane.sums())) for lane in lanes])
    assert (cut.drifts, cut.drift_counts) == (whole.drifts, whole.drift_counts)
    fewer = report_of(frame, **FEW).drifts
    assert [each["summary"] for each in fewer] == [
        each["summary"] for each in whole.drifts if each["metric"] in (CLICKS, LATENCY)
    ]


def renamed(frame, lists, model):
    return frame.with_columns(
        model=pl.when(lists & pl.col("model").is_not_null()).then(model).otherwise("model")
    )


def test_a_model_that_comes_later_changes_no_other_finding():
    frame, late = served(11, clicks=0.5), pl.col("time") > START + CHANGE * SECOND
    joined = report_of(renamed(frame, late & (pl.col("placement") == "cart"), pl.lit("late")), **FEW)
    assert report_of(frame, **FEW).drifts == joined.drifts != []
    assert joined.drift_counts["late", "cart", CLICKS] == 0


def test_a_withdrawn_model_has_no_active_drift():
    frame = renamed(served(12, latency=2), pl.col("time") > START + 52_000 * SECOND, pl.lit("old"))
    assert [each["active"] for each in report_of(frame, **FEW).drifts] == [False]


def test_the_series_are_bounded_and_can_be_turned_off():
    frame = renamed(Traffic(13).part(0, 3000), pl.lit(True), pl.col("id"))
    counts = report_of(frame, **FEW, label_values=3).drift_counts
    assert {model for model, _, metric in counts if metric == LATENCY} == {"(other)"}
    assert not any(LATENCY in each for each in report_of(frame, **FEW, drift={"enabled": False}).drift_counts)


def test_a_finding_bears_the_name_that_the_figures_have():
    report = report_of(served(14, (("mean", "home"),), clicks=0.5), **FEW)
    (found,) = report.drifts
    assert found["model"] == "mean (served)"
    assert found["model"] in report.to_dict()["serving_models"]
    assert found["summary"].startswith("mean (served)'s")
    active = next(family for family in families_of(report) if family.name == "streameval_drift_active")
    assert [list(each.labels.values())[1:] for each in active.samples if each.value] == [
        [found["model"], "home", CLICKS]
    ]
