"""The checked-in dashboards. test_chain.py runs their queries."""

import json
from pathlib import Path

import pytest

from streameval.drills.measures import MEASURES
from streameval.export.dashboards.grafana import files
from streameval.metrics.declaration import all_metrics
from streameval.production.served import served_metrics
from tests.deploy.panels import panel_queries

DASHBOARDS = Path(__file__).parents[2] / "deploy" / "grafana" / "dashboards"


def test_the_checked_in_dashboards_are_current():
    checked_in = {(path.name, path.read_text()) for path in DASHBOARDS.iterdir()}
    assert {name for name, _ in checked_in ^ set(files().items())} == set(), "run `make docs`"


def test_every_declared_metric_and_measure_has_a_panel():
    queries = " ".join(query.promql for query in panel_queries("any"))
    names = [metric.name for metric in (*all_metrics().values(), *served_metrics()) if not metric.curve]
    names += [f"drill_{name}" for name in MEASURES]
    assert [name for name in names if f"streameval_{name}{{" not in queries] == []


@pytest.mark.parametrize("path", sorted(DASHBOARDS.iterdir()), ids=lambda path: path.stem)
def test_panels_are_described_and_do_not_overlap(path):
    panels = json.loads(path.read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in panels)
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(cells)[0] == 23
    for panel in (panel for panel in panels if panel["type"] != "row"):
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"] and panel["targets"]
