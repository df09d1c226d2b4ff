"""Drifts in the figures of serving models at their placements."""

from datetime import datetime
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from streameval.core.archive import pack_state, unpack_state
from streameval.core.events import SECOND, EventBatch, Kind
from streameval.core.gone import Gone, Numbers
from streameval.detectors.drift.lists import ListDrifts
from streameval.detectors.drift.positions import Bands, band_rows
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.evaluation.sums import decode_sums, encode_sums
from streameval.export.page.findings import findings_of
from streameval.export.prometheus import families_of
from streameval.metrics.declaration import Metric
from streameval.metrics.families.beyond_accuracy import Descriptions
from streameval.metrics.families.coverage import Exposure
from streameval.metrics.families.response_time import PER_DECADE, QUANTILES
from streameval.metrics.observed import columns
from streameval.production.served import Latencies, ListClicks, Servings, Takings, served_metrics
from tests.detectors.served_traffic import HORIZONS, START, Fault, Traffic
from tests.streams import report_of, settings

CHANGE, AFTER = 40_000, 20_000
CLICKS, LATENCY = "list_click_rate", "latency_geometric_mean_seconds"
COVERAGE = "item_coverage@3 gini@3 entropy@3"
TABLE = {"models": {"mean": {}}, "shadow": False, "drills": False, "references": False, "k": 3, **HORIZONS}
FEW, ALL = (
    TABLE | {"metrics": metrics} for metrics in ([CLICKS, LATENCY], [m.name for m in served_metrics()])
)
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
        (Fault(tail_latency=4.5), "latency_p99_seconds", "latency_p50_seconds"),
        (Fault(catalogue=0.1), f"{COVERAGE} novelty@3 average_popularity@3", CLICKS),
        (Fault(third_position=0), "position_click_rate@3", "position_click_rate@4-5"),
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
    better = Fault(clicks=1.6, forecasts=1.6, prices=3, latency=0.5, rating_error=0.5, catalogue=2)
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


def watched(kind, rows, metrics=None, pace=SECOND, **table):
    """The detector alone, on users who come once."""
    chosen, at = settings(**table), np.arange(len(rows))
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


def test_every_figure_of_a_serving_model_is_watched_or_a_repeat_or_a_total():
    frame = Traffic(2, click_rate=0.9).part(0, 21_000)
    report = report_of(frame, **ALL | {"k": [2, 3]})
    reported = {figure.label for figure in report.served.figures}
    assert {label.partition("@")[0] for label in reported} == {
        m.name for m in served_metrics() if not m.curve
    }
    followed = {metric for _, placement, metric in report.drift_counts if placement == "home"}
    assert reported - followed == {"nmae", "nrmse", "revenue", "served_lists"}
    assert [metric.name for metric in served_metrics() if metric.curve] == ["position_click_rate"]
    assert followed - reported == {f"position_click_rate@{band}" for band in (1, 2, 3, "4-5")}


def test_the_bands_of_positions_are_those_of_a_loop():
    random = np.random.default_rng(0)
    starts = random.choice([0, 0, 4, 95], 50)
    stops = starts + random.integers(30, size=50)
    shown = [(row, place) for row in range(50) for place in range(starts[row], stops[row])]
    clicked = shown[::3]
    rows = band_rows(starts, stops, *np.array(clicked).T)
    for what, slots in (("shown", shown), ("clicked", clicked)):
        for band, first, last in (("1", 1, 1), ("4-5", 4, 5), ("11-20", 11, 20), ("21-100", 21, 100)):
            counts = [
                sum(at == row and first <= place + 1 <= last for at, place in slots) for row in range(50)
            ]
            assert rows[:, Bands.columns.index(f"{what} {band}")].tolist() == counts


def by_metric(drifts):
    return {each["metric"]: each for each in drifts.tell(0)["findings"]}


def buckets(ms):
    return np.ceil(np.log10(np.maximum(ms * 1e6, 1)) * PER_DECADE)


@pytest.mark.parametrize(("name", "slowed", "pace"), [("p99", 0.03, SECOND // 40), ("p999", 0.003, SECOND)])
def test_a_slower_tail_is_found_with_its_true_quantiles(name, slowed, pace):
    random = np.random.default_rng(1)
    ms = random.lognormal(3, 0.4, 400_000)
    ms[300_000:] *= np.where(random.random(100_000) < slowed, 6, 1)
    found = by_metric(watched(Latencies, buckets(ms), pace=pace))
    levels = [np.quantile(part, QUANTILES[name]) / 1000 for part in np.split(ms, [300_000])]
    assert [found[f"latency_{name}_seconds"][end] for end in ("before", "after")] == pytest.approx(
        levels, 0.1
    )
    assert "latency_p50_seconds" not in found


def test_a_quantile_that_steps_by_a_whole_millisecond_is_no_drift():
    def found(*ms):
        return by_metric(watched(Latencies, buckets(np.repeat(ms, [60_000, 20_000]))))

    assert found(1, 3) and not found(1, 2) and not found(0, 1)


def test_a_collapse_has_the_coverage_that_chance_predicts():
    items = np.random.default_rng(2).integers(
        np.repeat([5000, 100], [60_000, 20_000])[:, None], size=(80_000, 3)
    )
    found = by_metric(watched(Exposure, 200 * items, k=3))
    assert set(found) == set(COVERAGE.split())
    distinct = [size * (1 - (1 - 1 / size) ** 1500) / 1500 for size in (5000, 100)]
    assert [found["item_coverage@3"][end] for end in ("before", "after")] == pytest.approx(distinct, 0.02)


def test_lists_that_are_all_empty_have_no_coverage_to_watch():
    assert watched(Exposure, np.full((50_000, 3), -1), k=3).tell(0) == {"findings": [], "counts": [[0, {}]]}


def test_a_forgotten_item_leaves_the_open_sample():
    drifts = watched(Exposure, np.tile([4, 5, 6], (4000 - 1, 1)), k=3)
    drifts.forget(Gone(items=Numbers([5])))
    (cutter,) = drifts.cutters.values()
    assert set(cutter.kept.ravel() - 1) == {-1, 4, 6}


@pytest.mark.parametrize(
    ("spread", "price", "rate", "riskier"),
    [(1.2, 1, 0.1, True), (0.5, 3, 0.1, False), (0.5, 1, 0.03, False), (0.5, 4, 0.025, True)],
)
def test_a_risk_must_rise_in_itself_and_beyond_the_mean(spread, price, rate, riskier):
    random = np.random.default_rng(3)
    spreads, prices, rates = np.repeat([[0.5, 1, 0.1], [spread, price, rate]], [60_000, 40_000], axis=0).T
    bought = random.random(len(rates)) < rates
    revenue = bought * prices * random.lognormal(-(spreads**2) / 2, spreads)
    found = by_metric(watched(Takings, columns(1, 5, bought, bought, revenue, revenue**2)))
    assert ("revenue_risk" in found) == riskier
    if riskier:
        before, after = (part.var() for part in np.split(revenue, [60_000]))
        assert found["revenue_risk"]["before"] == pytest.approx(before, 0.1)
        # It is a typical block's, which lacks the largest purchases of a heavy tail.
        assert after * (0.8 if spread < 1 else 0.5) < found["revenue_risk"]["after"] < after * 1.25
        assert "revenue_per_list" not in found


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


@pytest.mark.parametrize("kind", [ListClicks, Exposure])
def test_the_state_does_not_grow_with_the_stream(kind):
    def size(lists):
        rows = clicks(np.full(lists, 0.025), 4) if kind is ListClicks else np.arange(lists)
        state = watched(kind, rows, k=1).state()
        return sum(np.asarray(value).size for value in state.values())

    assert size(1_100_000) == size(1_300_000)


@pytest.mark.parametrize("shape", ["bots", "spikes"])
def test_bursts_are_quiet(shape):
    table = TABLE | {"metrics": [CLICKS, LATENCY, "latency_p99_seconds", "coverage"]}
    assert not report_of(Traffic(5, shape).part(0, 150_000), **table).drifts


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
    traffic, fault = Traffic(10, cells=TWO), Fault(clicks=0.5, latency=2, forecasts=2, catalogue=0.1)
    frame = pl.concat([traffic.part(0, 74_000), traffic.part(74_000, 26_000, fault)])
    whole, chosen = report_of(frame, **ALL), settings(**ALL, lanes=2)
    assert {CLICKS, "gini@3", "latency_p99_seconds", "position_click_rate@1"} <= {m for *_, m in named(whole)}
    (told,) = [each.text for each in findings_of(whole) if each.text.startswith("Drift")]
    assert all(each["metric"] in told for each in whole.drifts)
    lanes = [Lane(chosen, number) for number in range(2)]
    for start, stop in pairwise([0, 1, 777, 30_001, 104_321, len(frame)]):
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
