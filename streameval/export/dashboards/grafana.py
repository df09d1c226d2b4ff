"""Writes the dashboards as Grafana's JSON. It needs the `dev` extra, so no command imports it."""

import itertools
import sys
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from streameval.export.dashboards.boards import boards
from streameval.export.dashboards.parts import Board, Panel, by, select

_SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAGS = ["streameval"]
_UNITS = {
    "seconds": "s",
    "bytes": "bytes",
    "count": "short",
    "share": "percentunit",
    "time": "dateTimeAsIso",
    "events per second": "suffix: events/s",
    "factor": "suffix:x",
    "bits": "suffix: bits",
    "nats": "suffix: nats",
}
_HEIGHTS = {"lines": 8, "bars": 12, "number": 4, "name": 4, "table": 6}
_ANY_FIGURE = '{__name__=~"streameval_.+", evaluation="$evaluation"}'
_VARIABLES = {
    "evaluation": ("streameval_events_total", None),
    "model": (_ANY_FIGURE, "$__all"),
    "window": (_ANY_FIGURE, "10000 events"),
    "k": (_ANY_FIGURE, "10"),
    "slice": (_ANY_FIGURE, "all"),
}
"""Where each finds its values, and its first choice."""


def files() -> dict[str, str]:
    encoder = JSONEncoder(indent=1, sort_keys=True)
    return {
        f"{board.name}.json": encoder.encode(_in_sight(_dashboard(board).build())) + "\n"
        for board in boards()
    }


def _in_sight(built: model.Dashboard) -> model.Dashboard:
    """The SDK tucks links and annotations into a menu, and has no setting against it."""
    for control in (*(built.links or ()), *(built.annotations.list_val or ())):
        vars(control)["placement"] = None
    return built


def _dashboard(board: Board) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("streameval").type(model.DashboardLinkType.DASHBOARDS).tags(_TAGS)
    built = (
        dashboard.Dashboard(board.title)
        .uid(f"streameval-{board.name}")
        .description(board.description)
        .tags(_TAGS)
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("data source").type("prometheus"))
    )
    for name, (series, first) in _VARIABLES.items():
        built.with_variable(_variable(name, series, first))
    for name, colour, text, counter, labels in (
        ("Drift", "orange", "{{model}} {{placement}} {{metric}}", "drifts_total", "model, placement, metric"),
        ("Attack", "red", "newly suspected {{of}}", "suspects_total", "of"),
    ):
        marks = dashboard.AnnotationQuery().name(name).datasource(_SOURCE).enable(True).icon_color(colour)
        built.annotation(marks.expr(_rise(counter, labels)).title_format(name).text_format(text).step("1m"))
    numbers = itertools.count(1)
    for title, panels in board.rows.items():
        built.with_row(dashboard.Row(title).id(next(numbers)))
        for panel in panels:
            built.with_panel(_panel(panel).id(next(numbers)))
    return built


def _rise(counter: str, labels: str) -> str:
    """A counter that is new has risen from zero, unless the whole evaluation was gone a step ago."""
    now, earlier = by(labels, counter), f"max by ({labels}) ({select(counter)} offset $__interval)"
    return f"{now} > ({earlier} or 0 * {now} and on () {select('users')} offset $__interval)"


def _variable(name: str, series: str, first: str | None) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .datasource(_SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )
    if first == "$__all":
        variable.multi(True).include_all(True).all_value(".+")
    if first:
        variable.current(model.VariableOption(text="All" if first == "$__all" else first, value=first))
    return variable


def _panel(panel: Panel) -> Any:
    built = _drawing(panel).title(panel.title).description(panel.description).datasource(_SOURCE)
    built.unit(_UNITS.get(panel.unit, "none")).span(panel.width).height(_HEIGHTS[panel.kind])
    for letter, (legend, promql) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(promql).legend_format(legend)
        if panel.kind == "table":
            query.format(PromQueryFormat.TABLE)
        built.with_target(query.range() if panel.kind == "lines" else query.instant())
    return built


def _drawing(panel: Panel) -> Any:
    if panel.kind == "lines":
        legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
        tooltip = common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI)
        return timeseries.Panel().legend(legend).tooltip(tooltip.sort(style.SortOrder.DESCENDING))
    if panel.kind == "table":
        hidden = {"excludeByName": {"Time": True, "Value": True}}
        organize = model.DataTransformerConfig(id_val="organize", options=hidden)
        return table.Panel().with_transformation(organize).no_value("None")
    steps = [model.Threshold(color="blue" if panel.red_from is None else "green")]
    steps += [] if panel.red_from is None else [model.Threshold(value=panel.red_from, color=panel.colour)]
    drawing: Any
    if panel.kind == "bars":
        drawing = bargauge.Panel().orientation(style.VizOrientation.HORIZONTAL)
        drawing.display_mode(style.BarGaugeDisplayMode.BASIC).name_placement(style.BarGaugeNamePlacement.LEFT)
    else:
        drawing = stat.Panel().graph_mode(style.BigValueGraphMode.NONE)
        drawing.text_mode(
            style.BigValueTextMode.VALUE_AND_NAME if panel.kind == "name" else style.BigValueTextMode.AUTO
        )
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    return drawing.thresholds(thresholds).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text)
