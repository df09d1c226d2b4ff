"""What fires and what does not, on streams whose truth is known."""

import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.drift_detection import METHODS, SCOPE, Synthetic, Watched, month, step, variation
from streameval.core.errors import UsageError
from streameval.core.settings import parse_section
from streameval.detectors.drift.blocks import Blocks
from streameval.detectors.drift.follower import KEPT_FINDINGS
from streameval.detectors.drift.monitor import DriftMonitor
from streameval.detectors.drift.settings import DriftSettings
from streameval.sources.simulator import Shop, TasteDrift

AT = 151_000


def found(events=200_000, **curves):
    return Synthetic(7, events, **curves).findings()[0]


def monitored(stream, **table):
    settings = DriftSettings(**table)
    blocks, monitor = Blocks(settings, SCOPE, 0, ["model"], []), DriftMonitor(settings, {})
    for part in stream.parts():
        blocks.observe(*part)
    monitor.update([blocks.evidence()])
    return monitor


def test_no_alarm_in_twenty_million_bursty_events():
    errors = np.concatenate(list(Synthetic(7, 5_000_000).errors()))
    assert variation(errors) == pytest.approx(0.034, abs=0.003)
    assert found(20_000_000) == []


def test_at_most_one_alarm_in_a_month_of_cycles():
    assert len(month(7, 100_000).findings()[0]) <= 1


@pytest.mark.parametrize(("factor", "within"), [(1.2, 10_000), (1.1, 30_000)])
def test_a_rise_in_error_is_found_in_time_for_nine_seeds_in_ten(factor, within):
    in_time = 0
    for seed in range(20):
        at = 200_000 + 137 * seed
        findings = monitored(Synthetic(seed, at + within, error=step(at, factor))).findings()
        in_time += any(each["metric"] == "mae" and each["detected_at_event"] > at for each in findings)
    assert in_time >= 18


@pytest.mark.parametrize("method", METHODS)
def test_a_finding_says_when_and_how_much(method):
    (finding,) = Synthetic(7, 200_000, error=step(AT, 1.5)).findings(method)[0]
    assert json.loads(json.dumps(finding, allow_nan=False)) == finding
    assert (finding["model"], finding["metric"], finding["active"]) == ("model", "mae", True)
    assert abs(finding["began_at_event"] - AT) < 2500 < finding["detected_at_event"] - AT < 20_000
    assert (finding["before"], finding["change"]) == (pytest.approx(0.75, 0.03), pytest.approx(0.5, abs=0.12))
    assert finding["began_at"].startswith("1970-01-02T") and finding["reference_fell"] is None
    assert finding["summary"].startswith("model's MAE rose")


@pytest.mark.parametrize("traffic_changed", [True, False])
def test_the_reference_tells_changed_traffic_from_a_broken_model(traffic_changed):
    stream = Synthetic(7, 200_000, error=step(AT, 1.4), reference_error=step(AT, 1 + 0.4 * traffic_changed))
    findings = stream.findings(watched=("model", "reference"))[0]
    assert [each["reference_fell"] for each in findings if each["model"] == "model"] == [traffic_changed]


@pytest.mark.parametrize(
    ("curve", "factor", "metric", "change"),
    [
        ("hit_rate", 0.5, "hit_rate@10", -0.5),
        ("new_users", 3, "new_users", 2),
        ("generosity", 1.8, "rating_distribution", 0.2),
        ("fashion", 1.3, "item_popularity", 0.27),
    ],
)
def test_each_other_series_is_watched(curve, factor, metric, change):
    (finding,) = found(**{curve: step(AT, factor)})
    assert (finding["metric"], finding["change"]) == (metric, pytest.approx(change, 0.25))
    assert finding["active"] and abs(finding["began_at_event"] - AT) < 2500


@pytest.mark.parametrize(
    "curves",
    [
        {"error": step(AT, 0.6), "hit_rate": step(AT, 2), "new_users": step(AT, 0.2)},
        {"error": step(AT, 3, until=AT + 2400)},
        {"hit_rate": step(AT, 10, until=AT + 2400), "fashion": step(AT, 2, until=AT + 2400)},
        {"error": lambda numbers, _: 1 + np.exp(-numbers / 30_000)},
        {"catalogue": step(AT, 2), "hit_rate": step(AT, 0.5)},
        {"hit_rate": lambda numbers, _: 4 * np.exp(-numbers / 100_000)},
    ],
    ids=["better", "spike", "flash sale", "learning", "growing catalogue", "steady trend"],
)
def test_these_are_no_drift(curves):
    assert found(**curves) == []


def test_the_settings_silence_small_changes_or_all():
    stream = Synthetic(7, 200_000, error=step(AT, 1.3))
    counts = [
        monitored(stream, **table).counts().get(("model", None, "mae"), 0)
        for table in ({}, {"least_error_rise": 0.5}, {"enabled": False})
    ]
    assert counts == [1, 0, 0]
    with pytest.raises(UsageError, match=r"drift\.least_error_rise"):
        parse_section(DriftSettings, {"least_error_rise": 0}, "drift.")


def test_a_finding_ends_when_it_recovers_or_becomes_the_new_normal():
    assert [each["active"] for each in found(220_000, error=step(AT, 1.5, AT + 30_000))] == [False]
    assert [each["active"] for each in found(240_000, fashion=step(AT, 1.5, AT + 50_000))] == [False]
    assert [each["active"] for each in found(280_000, error=step(AT, 1.5))] == [False]
    busy = found(280_000, error=step(AT, 1.5), daily_events=10**7)
    assert [each["active"] for each in busy] == [True]


def test_findings_are_bounded_and_the_counts_are_not():
    stream = Synthetic(
        7, 1_500_000, daily_events=10**9, error=lambda numbers, _: 1 + (numbers % 100_000 >= 70_000)
    )
    monitor = monitored(stream)
    assert (len(monitor.findings()), monitor.counts()["model", None, "mae"]) == (KEPT_FINDINGS, 15)


class FickleShop(Shop):
    """The users who drift also judge each item's quality anew."""

    def true_ratings(self, users, items, drifted=False):
        return super().true_ratings(users, items, drifted) + drifted * np.diff(self.quality, append=0)[items]


def test_a_real_lane_is_quiet_on_a_steady_shop_and_finds_a_change_of_mind():
    assert Watched(Shop().log(250_000)).findings() == []
    findings = Watched(FickleShop().log(250_000, drift=TasteDrift())).findings()
    began = {each["model"]: each["began_at"][:10] for each in findings if each["metric"] == "mae"}
    assert {began["baseline"], began["biased_mf"]} <= {"2026-01-18", "2026-01-19"}


def test_movielens_raises_no_alarm(data_dir):
    assert Watched(data_dir / "ml-100k/u.data").findings() == []


def test_the_default_does_not_import_river():
    code = "import sys, streameval.detectors.drift.monitor; sys.exit('river' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
