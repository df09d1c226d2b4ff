"""Rehearsals through a real broker: what `replay --inject` writes, `serve` finds and announces once."""

import json
import tomllib

import polars as pl
import pytest

import streameval
from streameval.core.events import Kind
from streameval.sources.simulator import Shop
from tests.detectors.test_drift_lists import served

SETTINGS = """
metrics = ["mae", "hit_rate"]
lanes = 2
[drills]
length = 2000
every = 20000
[models.baseline]
[models.popularity]
"""


@pytest.fixture
def log(evaluation):
    evaluation.configure(SETTINGS)
    events = Shop().log(150_000)
    events.write_parquet(evaluation.directory / "log.parquet")
    return events


def alerts_of(evaluation):
    return [json.loads(record.value) for record in evaluation.read(evaluation.topic("alerts"))]


def test_an_injected_drift_is_announced_once_across_a_restart_and_drills_are_exported(evaluation, log):
    evaluation.succeed("replay", "log.parquet", "--inject", "sudden")
    server = evaluation.serve()
    report = server.report_after(len(log))
    [drift] = [each for each in report["drifts"] if (each["model"], each["metric"]) == ("baseline", "mae")]
    assert 0 < drift["detected_at_event"] - len(log) / 2 < 15_000
    assert server.value("streameval_drifts_total", model="baseline", metric="mae") == 1
    assert server.value("streameval_drill_depth", model="popularity", drill="sudden") > 0.5
    assert server.value("streameval_drill_prediction_shift", model="baseline", drill="average") > 0.2
    announced = server.wait_for(
        lambda: [a for a in alerts_of(evaluation) if a["type"] == "drift"], "an alert"
    )
    server.kill()
    server = evaluation.serve()
    evaluation.send(evaluation.topic("ratings"), [{"user": "u1", "item": "i1", "rating": 3}])
    evaluation.send(evaluation.topic("ratings"), [b"not an event"])
    again = server.wait_for(
        lambda: (r := server.report()) and r["events"]["rejected"] and r, "the new records"
    )
    assert (again["drifts"], again["drills"]) == (report["drifts"], report["drills"])
    ids = [alert["id"] for alert in alerts_of(evaluation)]
    assert len(set(ids)) == len(ids) >= len(announced)


def test_an_injected_attack_is_named_in_alerts_and_only_counted_in_prometheus(evaluation, log):
    replay = evaluation.run("replay", "log.parquet", "--inject", "bandwagon")
    target = replay.stderr.partition("aimed at ")[2].split()[0]
    server = evaluation.serve()
    suspects = server.report_after(len(log) + 1000)["suspects"]
    assert target in [item["id"] for item in suspects["items"]]
    server.wait_for(lambda: any(alert.get("item") == target for alert in alerts_of(evaluation)), "the alert")
    assert server.value("streameval_suspects_total", of="users") > 50
    assert "fake-" not in server.get("/metrics")[1]


def test_an_attack_that_does_not_fit_the_log_is_refused_before_anything_is_sent(evaluation, log):
    log.drop("rating").write_parquet(evaluation.directory / "clicks.parquet")
    result = evaluation.run("replay", "clicks.parquet", "--inject", "average")
    assert (result.returncode, evaluation.topics()) == (2, [])
    assert "on clicks, use flooding" in result.stderr


def test_a_serving_models_drifts_are_those_of_the_file_and_one_is_announced_as_new(evaluation):
    metrics = 'metrics = ["list_click_rate", "item_click_rate"]\nclick_horizon = "1m"\n'
    evaluation.configure(f"{metrics}shadow = false\ndrills = false\ndetectors = true\n[models.popularity]\n")
    events = served(0, clicks=0.6).filter(pl.col("kind").is_in([Kind.LIST, Kind.CLICK]))
    fields = ("id", "user", "item", "items", "model", "placement", "list")
    records = events.select(*fields, timestamp=pl.col("time") // 1000)
    records.write_ndjson(evaluation.directory / "lists.jsonl")
    evaluation.succeed("replay", "lists.jsonl")
    server = evaluation.serve()
    drifts = server.report_after(len(events))["drifts"]
    direct = streameval.evaluate(
        records, ["popularity"], **tomllib.loads(metrics), shadow=False, detectors=True
    )
    assert drifts == direct.to_dict()["drifts"]
    assert server.value("streameval_drift_active", placement="home", metric="list_click_rate") == 1
    server.wait_for(lambda: len(alerts_of(evaluation)) >= 2, "the alerts")
    first, further = (alert for alert in alerts_of(evaluation) if alert.get("model") == "new")
    assert (first["type"], first["placement"], first["metric"]) == ("drift", "home", "item_click_rate")
    assert (further["type"], further["follows"]) == ("further_drift", first["id"])
