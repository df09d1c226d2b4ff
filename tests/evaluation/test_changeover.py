"""A restart with other models: the newcomers start cold, and the others go on as if nothing had happened."""

import pytest
from river import optim, reco

from streameval.core.events import EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.export.page import render_page
from streameval.export.prometheus import render
from tests.models.test_http import endpoint
from tests.production.lists import HORIZONS, frame_of, served_rows
from tests.streams import EVERY_MODEL, figures, report_of, same, settings, stream

EVENTS, CUT = stream(3, 900), 400
BEFORE = {"old": {"kind": "biased_mf"}, "changed": {"kind": "implicit_mf"}, "gone": {"kind": "transitions"}}
AFTER = {"old": BEFORE["old"], "changed": {"kind": "implicit_mf", "factors": 4}} | EVERY_MODEL
rate = 0.01


def make_model():
    return reco.Baseline(optim.Adam(rate))


def restarted(directory, before, after, cuts=(CUT,), left_out=None, events=EVENTS, **table):
    """One lane for each of `cuts`, which says where that lane's checkpoint stands."""
    table, sums = {"windows": ["100 events"], "lanes": len(cuts)} | table, []
    first, second = settings(models=before, **table), settings(models=after, **table)
    for number, cut in enumerate(cuts):
        lane = Lane(first, number)
        lane.feed(EventBatch(events[:cut]))
        Checkpoints(directory, first, number).save(lane, 1, {})
        lane = Checkpoints(directory, second, number).load(left_out).lane
        lane.feed(EventBatch(events[cut : cut + 200]))
        Checkpoints(directory, second, number).save(lane, 2, {})
        lane = Checkpoints(directory, second, number).load(left_out).lane
        lane.feed(EventBatch(events[cut + 200 :], last=True))
        sums.append(lane.sums())
    return build_report(second, sums)


def of(report, model, window):
    return {f.label: f.value for f in report.select(window) if f.model == model and f.metric.headline}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    return restarted(tmp_path_factory.mktemp("state"), BEFORE, AFTER, drills={"length": 300})


def test_a_comparison_with_an_endpoint_covers_all_that_the_two_have_shared(tmp_path):
    with endpoint(body=b'{"items": ["i1", "i2"]}') as (url, _):
        before = {"old": "transitions", "far": {"kind": "http", "url": url, "sample": 0.1, "timeout": "20s"}}
        table = {"metrics": ["hit_rate"], "drills": False}
        report = restarted(tmp_path, before, before | {"new": "random"}, **table)
        unbroken = report_of(EVENTS, models=before, **table)
    for pair in (("old", "far"), ("far", "old")):
        kept, whole = (each.paired[pair]["hit_rate@10", "all"].value for each in (report, unbroken))
        assert kept == same(whole)
    assert (
        report.paired["far", "new"]["hit_rate@10", "all"].value == of(report, "far", "common")["hit_rate@10"]
    )


def test_the_other_models_keep_their_history(tmp_path):
    report, unbroken = (
        restarted(tmp_path, BEFORE, BEFORE | {"new": "baseline"}),
        report_of(EVENTS, models=BEFORE, windows=["100 events"]),
    )
    kept = {key: value for key, value in figures(report).items() if key[0] != "new" and key[1] != "common"}
    assert kept == same(figures(unbroken))


def test_a_newcomer_is_a_model_that_was_told_of_the_catalogue_but_taught_nothing_before(changed):
    start = changed.common_from.event
    chosen = settings(models=AFTER, warm_up=f"{start} events", windows=[])
    lane = Lane(chosen, 0)
    for name in AFTER.keys() - {"old"}:
        model = lane.field.contestants[name].model

        def run(steps, run=model.run):
            learns = steps["learn"].copy()
            steps["learn"][steps["number"] < start] = False
            outcomes = run(steps)
            steps["learn"][:] = learns
            return outcomes

        model.run = run
    lane.feed(EventBatch(EVENTS, last=True))
    expected = build_report(chosen, [lane.sums()])
    for name in AFTER:
        assert of(changed, name, "common") == same(of(expected, name, "all")), name
    assert of(changed, "changed", "all") == same(of(changed, "changed", "common"))
    assert of(changed, "old", "all") != same(of(changed, "old", "common"))


def test_the_report_says_since_when_and_compares_over_the_common_span(changed):
    told, start = changed.to_dict(), len(EVENTS[:CUT].drop_nulls("user"))
    assert told["common_span"] == told["runs"]["changed"]["since"]
    assert told["common_span"]["event"] == start
    assert "since" not in told["runs"]["old"]
    assert "gone" not in told["models"]
    common = told["windows"]["common"]["models"]
    pair = next(
        each for each in told["comparisons"] if {each["better"], each["worse"]} == {"old", "baseline"}
    )
    assert pair["difference"] == same(abs(common["old"][pair["metric"]] - common["baseline"][pair["metric"]]))
    assert f"changed started cold at event {start}" in render_page(changed, live=True)
    assert b'streameval_model_since_timestamp_seconds{evaluation="streameval",model="changed"}' in render(
        changed
    )


def test_lanes_whose_checkpoints_differ_still_test_all_models_on_the_same_events(tmp_path):
    report = restarted(tmp_path, BEFORE, BEFORE | {"new": "baseline"}, cuts=(300, 500, 0))
    samples = report.to_dict()["windows"]["common"]["samples"]
    assert samples["new"] == samples["old"] != report.to_dict()["samples"]["old"]


def test_removing_a_model_or_setting_it_aside_begins_no_common_span(tmp_path):
    report = restarted(tmp_path, BEFORE, BEFORE, left_out={"gone": "it hung"})
    assert (report.common_from, report.to_dict()["set_aside"]) == (None, {"gone": "it hung"})
    others = {name: table for name, table in BEFORE.items() if name != "gone"}
    assert figures(report) == same(figures(report_of(EVENTS, models=others, windows=["100 events"])))


def test_the_reference_takes_over_from_the_model_that_stood_for_it(tmp_path):
    report = restarted(tmp_path, BEFORE | {"popularity": {}}, BEFORE)
    assert report.common_from is None
    assert figures(report) == same(figures(report_of(EVENTS, models=BEFORE, windows=["100 events"])))
    decayed = {"popularity": {"half_life": "1h"}}
    changed = restarted(tmp_path / "again", BEFORE | {"popularity": {}}, BEFORE | decayed)
    assert of(changed, "reference: popularity", "all") == same(of(report, "reference: popularity", "all"))


def test_a_factory_that_has_come_to_make_another_model_does_not_get_the_old_state(tmp_path, monkeypatch):
    chosen = settings(models={"mine": {"factory": f"{__name__}:make_model"}})
    lane, checkpoints = Lane(chosen, 0), Checkpoints(tmp_path, chosen, 0)
    lane.feed(EventBatch(EVENTS[:50]))
    checkpoints.save(lane, 1, {})
    assert checkpoints.load().newcomers == []
    monkeypatch.setattr(f"{__name__}.rate", 0.02)
    assert checkpoints.load().newcomers == ["mine"]


def test_a_newcomer_may_want_fields_that_the_delayed_events_were_not_kept_with(tmp_path):
    mine = {"mine": {"factory": f"{__name__}:make_model", "context": ["device"]}}
    report = restarted(tmp_path, BEFORE, BEFORE | mine, learning_delay="10m")
    assert report.runs["mine"]["learnt"] > report.runs["mine"]["failures"] == 0


@pytest.mark.parametrize("before", [{"old": "random"}, {"old": "random", "twin": "popularity"}])
def test_a_newcomer_is_judged_only_on_the_served_lists_that_it_re_ranked(tmp_path, before):
    """`random` learns nothing, so two of them differ only in the lists that they are judged on."""
    events, table = frame_of(served_rows(4, 900)), HORIZONS | {"k": 2, "windows": []}
    report = restarted(tmp_path, before, {"old": "random", "twin": "random"}, events=events, **table)
    unbroken = report_of(events, models={"old": "random"}, **table).to_dict()["shadow"]
    for serving, told in report.to_dict()["shadow"].items():
        whole, common = told["models"], told["windows"]["common"]["models"]
        assert whole["old"] == same(unbroken[serving]["models"]["old"])
        assert whole["twin"] == same(common["twin"]) == common["old"] != whole["old"]
    assert "Re-ranking" in render_page(report, live=True)
