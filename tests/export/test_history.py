import json
import shutil
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import streameval
from streameval.evaluation.history import MOST_REPORTS, History, step_for
from streameval.evaluation.logs import evaluate_log
from streameval.export.openmetrics import OpenMetrics
from streameval.sources.log import open_log
from streameval.sources.simulator import Shop
from tests.cli.test_evaluate import run
from tests.deploy.panels import panel_queries
from tests.servers.processes import Process, free_ports, http_get
from tests.streams import settings

DAY, STEP = 86_400, 6 * 3600
MODEL = 'a "b"\\c'
CONFIG = f"""k = [10]\nwindows = ["1d"]\nmetrics = ["ranking", "accuracy", "response_time"]
[models.'{MODEL}']\nkind = "baseline"\n"""


def log_from(start, seconds):
    """Ten bursts of ratings, spread over `seconds`."""
    log = Shop(users=60, items=200).log(800)[:500]
    rows = pl.int_range(pl.len())
    return log.with_columns(timestamp=start + 1 + rows // 50 * (seconds // 9) + rows % 50)


def samples_in(path):
    """The client's OpenMetrics parser drops a histogram's later points, and its other reads milliseconds."""
    samples = [each for family in text_string_to_metric_families(path.read_text()) for each in family.samples]
    return [sample._replace(timestamp=round(sample.timestamp * 1000)) for sample in samples]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A log that began 90 days ago and ended 4 hours ago, and its history."""
    folder, now = tmp_path_factory.mktemp("history"), int(time.time())
    log_from(now - 90 * DAY, 90 * DAY - 4 * 3600).write_csv(folder / "log.csv")
    (folder / "c.toml").write_text(CONFIG)
    assert (
        run("evaluate", "log.csv", "--config", "c.toml", "--openmetrics", "log.om", cwd=folder).returncode
        == 0
    )
    return folder


def test_each_sample_is_the_figure_of_the_log_up_to_its_time(folder):
    log = pl.read_csv(folder / "log.csv")
    labels = {"evaluation": "streameval", "model": MODEL, "window": "1d", "slice": "all"}
    maes = [s for s in samples_in(folder / "log.om") if (s.name, s.labels) == ("streameval_mae", labels)]
    assert len(maes) >= 10
    assert maes[-1].timestamp == log["timestamp"].max()
    for sample in maes[::3]:
        so_far = log.filter(pl.col("timestamp") <= sample.timestamp)
        report = streameval.evaluate(
            so_far, config=folder / "c.toml", rating_scale=[1, 5], compare_delayed=False
        )
        assert sample.value == pytest.approx(report.to_dict()["windows"]["1d"]["models"][MODEL]["mae"])


@contextmanager
def prometheus_on(store, retention):
    """It scrapes itself, and answers its API's calls."""
    (port,) = free_ports(1)
    job = {
        "job_name": "live",
        "scrape_interval": "200ms",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (config := store.parent / "live.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={store}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]

    def ask(call, **parameters):
        status, text = http_get(f"http://127.0.0.1:{port}/api/v1/{call}?{urlencode(parameters)}")
        return json.loads(text)["data"]["result"] if status == 200 else None

    command = ["prometheus", *flags, f"--storage.tsdb.retention.time={retention}"]
    with Process(command, store.parent / "prometheus.log") as process:
        process.wait_for(lambda: ask("query", query="1"), "Prometheus")
        yield process, ask
        process.stop()


def test_backfilled_history_is_whole_beside_live_samples(folder, prometheus):
    if not shutil.which("promtool"):
        pytest.skip("`backfill` needs promtool on the PATH")
    (store := folder / "store").mkdir()
    call = ["backfill", "log.csv", "--config", "c.toml", "--into", "store"]
    samples = samples_in(folder / "log.om")
    times = sorted({sample.timestamp for sample in samples})
    with prometheus_on(store, "120d") as (process, ask):
        refused = run(*call, cwd=folder)
        assert refused.returncode == 2 and "retention.time=12" in refused.stderr
        assert run(*call, "--retention", "120d", cwd=folder).returncode == 0
        first_live = process.wait_for(lambda: ask("query", query="up[1h]"), "a scrape")[0]["values"][0]
    # A restart only spares us the minute after which Prometheus looks for new blocks.
    with prometheus_on(store, "120d") as (_, ask):
        assert ask("query", query="up[1h]")[0]["values"][0] == first_live
        stored = ask("query", query='{evaluation="streameval"}[100d]')
        assert sum(len(series["values"]) for series in stored) == len(samples)
        checked = set()
        for query in panel_queries("streameval", window="1d", __rate_interval=f"{STEP}s"):
            name, _, k = query.panel.partition("@")
            wanted = {"evaluation": "streameval", "window": "1d", "slice": "all"} | ({"k": k} if k else {})
            expected = {
                (sample.labels["model"], sample.timestamp): sample.value
                for sample in samples
                if sample.name == f"streameval_{name}" and wanted.items() <= sample.labels.items()
            }
            if query.board in ("overview", "accuracy") and expected:
                late = 1000  # Grafana's steps need not fall on the points.
                drawn = ask(
                    "query_range", query=query.promql, start=times[0] + late, end=times[-2] + late, step=STEP
                )
                found = {
                    (s["metric"]["model"], at - late): float(value)
                    for s in drawn
                    for at, value in s["values"]
                }
                last = ask("query", query=query.promql, time=times[-1])
                found |= {(s["metric"]["model"], times[-1]): float(s["value"][1]) for s in last}
                assert {key: found.get(key) for key in expected} == expected
                checked.add(query.panel)
        assert {"mae", "rmse", "ndcg@10", "hit_rate@10"} <= checked


def test_what_would_overlap_live_samples_is_left_out():
    chosen, series = (
        settings(models={"baseline": {}}, metrics=["mae"]),
        OpenMetrics(until=1_700_000_000 + 5 * 3600),
    )
    with open_log(log_from(1_700_000_000, 9 * 3600), chosen, None) as log:
        evaluate_log(log, chosen, history=History(log, series.add))
    assert series.left_out and series.times
    assert series.times[-1] <= 1_700_000_000 + 5 * 3600


@pytest.mark.parametrize("seconds", [0, 59, 398 * 60, 28 * DAY, 30 * 365 * DAY])
def test_the_number_of_reports_is_bounded(seconds):
    assert seconds * 10**6 // step_for(0, seconds * 10**6) + 2 <= MOST_REPORTS


def test_a_log_without_times_has_no_history():
    with (
        open_log(log_from(0, 9).drop("timestamp"), settings(), None) as log,
        pytest.raises(ValueError, match="no times"),
    ):
        History(log, OpenMetrics().add)
