"""Two replays go through Kafka, `serve`, Prometheus and Alertmanager to a webhook. One has a drift.

The tests share these parts and run in order: the drifted `serve` later gets a live feed, and is killed.
"""

import json
import re
import sys
from collections import Counter
from contextlib import ExitStack
from string import Template
from types import SimpleNamespace

import pytest
import yaml

from streameval.drills.settings import DrillSettings
from streameval.engine.protocol.slices import BUILT_IN
from streameval.evaluation.settings import STREAM_WINDOWS
from streameval.sources.simulator import Shilling, Shop
from tests.conftest import server_needed
from tests.deploy.panels import panel_queries
from tests.servers.evaluation import Evaluation
from tests.servers.monitoring import monitoring
from tests.servers.processes import Process, wait_for
from tests.servers.prometheus import DEPLOY

MODELS = "[models.baseline]\n[models.popularity]\n[models.trending]\nkind = 'popularity'\nhalf_life = '1h'\n"
HORIZONS = ["--set", 'click_horizon="1s"', "--set", 'purchase_horizon="1s"']


@pytest.fixture(scope="module")
def chain(brokers, tmp_path_factory):
    log, directory = Shop().log(100_000), tmp_path_factory.mktemp("chain")
    log.write_parquet(directory / "log.parquet")
    attacked = Shop().log(100_000, attack=Shilling(at=0.9))
    attacked.write_parquet(directory / "attacked.parquet")
    with ExitStack() as stack:
        drifted, steady = (
            stack.enter_context(Evaluation(brokers, tmp_path_factory.mktemp("serve"))) for _ in range(2)
        )
        # The two servers cannot share the stack's port for the page.
        settings = re.sub(r"(?m)^page_listen.*", "", (DEPLOY / "compose" / "streameval.toml").read_text())
        for each in (drifted, steady):
            each.configure(settings + MODELS)
        servers = [drifted.serve(*HORIZONS).ready(), steady.serve(*HORIZONS).ready()]
        with server_needed():
            query, received = stack.enter_context(monitoring(directory, [each.address for each in servers]))
        # Prometheus must see the counts rise, or the feed is dead to it.
        wait_for(lambda: len(query('streameval_events_total{status="accepted"}')) == 2, "the first scrapes")
        replays = [
            drifted.start("replay", directory / "attacked.parquet", "--inject", "sudden"),
            steady.start("replay", directory / "log.parquet"),
        ]
        assert [each.child.wait(120) for each in replays] == [0, 0], replays[0].log()
        reports = [servers[0].report_after(len(attacked)), servers[1].report_after(len(log))]
        yield SimpleNamespace(
            drifted=drifted, steady=steady, servers=servers, reports=reports, query=query, received=received
        )


def heard(chain, **labels):
    """The first notification with these labels."""
    return wait_for(
        lambda: next((alert for alert in chain.received() if labels.items() <= alert.items()), None),
        lambda: f"{labels} among {chain.received()}",
    )


def test_an_injected_drift_reaches_the_webhook_as_a_warning(chain):
    alert = heard(
        chain, alertname="StreamevalQualityDrift", evaluation=chain.drifted.name, model="popularity"
    )
    assert (alert["to"], alert["status"]) == ("warnings", "firing")
    assert alert["description"] == "popularity has drifted in hit_rate@10."


def test_the_same_replay_without_the_drift_stays_quiet(chain):
    name = chain.steady.name
    # Its final figures have been judged for longer than the drift alerts wait, and no other is even pending.
    accepted = f'streameval_events_total{{evaluation="{name}", status="accepted"}} offset 5s'
    judged = f'min_over_time(streameval:judged{{evaluation="{name}"}}[5s]) == 1'
    settled = f"{accepted} == {chain.reports[1]['events']['accepted']} and on () {judged}"
    wait_for(lambda: chain.query(settled), "five seconds of judged figures")
    assert len(chain.query(f'streameval:shortest_window{{evaluation="{name}"}}')) >= 2
    assert chain.query(f'ALERTS{{evaluation="{name}"}}') == []
    assert [alert for alert in chain.received() if alert.get("evaluation") == name] == []


def test_promtool_finds_no_fault_with_the_series(chain, prometheus):
    for server in chain.servers:
        result = prometheus.promtool("check", "metrics", text=server.get("/metrics")[1])
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_every_panel_has_data_once_the_demo_feed_runs(chain, tmp_path):
    empty = list(panel_queries(chain.drifted.name, window="10000 events"))

    def filled():
        empty[:] = [each for each in empty if not chain.query(each.promql)]
        return not empty

    command = [sys.executable, DEPLOY / "compose" / "feed.py", chain.drifted.brokers, chain.drifted.name]
    with Process(command, tmp_path / "feed.log") as feed:
        feed.wait_for(filled, empty, seconds=60, interval=0.5)
    assert chain.servers[0].report()["events"]["rejected"] == 0


def test_every_series_that_a_rule_reads_is_exported(chain):
    files = [yaml.safe_load(path.read_text()) for path in (DEPLOY / "prometheus" / "rules").iterdir()]
    rules = " ".join(rule["expr"] for file in files for group in file["groups"] for rule in group["rules"])
    selectors = set(re.findall(r"streameval_\w+(?:\{.*?\})?", rules))
    assert "streameval_lanes" in selectors
    assert [selector for selector in selectors if not chain.query(selector)] == []


def test_the_series_stay_within_the_documented_bounds(chain):
    series = chain.query(f'{{__name__=~"streameval_.+", evaluation="{chain.drifted.name}"}}')
    owners = ("served_by", "model", "arm", "team")
    counts = Counter(next(filter(None, map(labels.get, owners)), None) for labels, _ in series)
    models, topics, windows = 3, 6, len(STREAM_WINDOWS) + 1
    scenarios, slices = len(DrillSettings().scenarios()), len(BUILT_IN)
    assert 0 < counts["baseline"] <= 60 + windows * (80 + 5 * slices) + 20 * scenarios
    assert 0 < counts["explore"] <= 2 * (50 + windows * (60 + 4 * (models + 2))) + 25
    assert 0 < counts[None] <= 50 + 5 + topics + windows + 6 * scenarios


def test_variables_have_their_first_choices_and_a_drift_and_an_attack_are_marked(chain):
    board = json.loads((DEPLOY / "grafana" / "dashboards" / "overview.json").read_text())

    def filled(text):
        return Template(text).substitute(evaluation=chain.drifted.name, __interval="1s")

    for variable in board["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", filled(variable["query"])).groups()
        values = {labels.get(label) for labels, _ in chain.query(f"group by ({label}) ({series})")}
        first = variable.get("current", {}).get("value", chain.drifted.name)
        assert first.replace("$__all", "popularity") in values
    [drift, attack] = board["annotations"]["list"]
    # Grafana asks at every step, with $__interval the length of one.
    drifts, attacks = (
        chain.query(f"max_over_time(({filled(each['expr'])})[10m:1s])") for each in (drift, attack)
    )
    assert {"model": "popularity", "metric": "hit_rate@10"} in [labels for labels, _ in drifts]
    assert {labels["of"] for labels, _ in attacks} == {"users", "items"}
    quiet = Template(attack["expr"]).substitute(evaluation=chain.steady.name, __interval="1s")
    assert chain.query(f"max_over_time(({quiet})[10m:1s])") == []


def test_a_service_that_dies_pages(chain):
    server = chain.servers[0]
    server.kill()
    assert heard(chain, alertname="StreamevalDown", instance=server.address)["to"] == "pages"
