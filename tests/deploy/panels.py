"""The dashboards' queries, for asking a real Prometheus."""

from collections.abc import Iterator
from string import Template
from typing import NamedTuple

from streameval.export.dashboards.boards import boards


class Query(NamedTuple):
    board: str
    panel: str
    promql: str


def panel_queries(evaluation: str, **variables: str) -> Iterator[Query]:
    """Every panel's PromQL, as Grafana would send it. `model` is a regular expression."""
    values = {"model": ".+", "window": "all", "k": "10", "slice": "all", "__rate_interval": "1m"}
    values |= variables | {"evaluation": evaluation}
    for board in boards():
        for panel in (panel for row in board.rows.values() for panel in row):
            for query in panel.queries.values():
                yield Query(board.name, *(Template(text).substitute(values) for text in (panel.title, query)))
