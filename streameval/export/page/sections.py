"""The page's sections, in order. The tables that the terminal shows are the same objects here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streameval.engine.windows import WHOLE_STREAM
from streameval.evaluation.report import Report
from streameval.export import summary
from streameval.export.drill_summary import drill_tables
from streameval.export.page import plots, provenance
from streameval.export.page.charts import IntervalChart, LineChart
from streameval.export.served import served_tables
from streameval.export.tables import Table, grid, number

_MOST_SUSPECTS = 5


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    bars: list[IntervalChart] = field(default_factory=list)
    charts: list[LineChart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    prose: list[Table] = field(default_factory=list)
    """Tables of words, whose cells wrap."""
    folded: list[Table] = field(default_factory=list)
    code: str = ""

    def __bool__(self) -> bool:
        return any((self.bars, self.charts, self.tables, self.prose, self.folded, self.code))


def sections_of(report: Report) -> list[Section]:
    windows = [
        table
        for window in report.settings.window_names()
        for table in (*served_tables(report, window), *summary.quality(report, window))
    ]
    compared = f"the events from {report.common_from.event:,} on" if report.common_from else "all events"
    return [
        Section(
            "Production and experiments", charts=list(plots.positions(report)), tables=served_tables(report)
        ),
        Section(
            "Comparison",
            f"Over {compared}. Intervals treat users, not events, as independent.",
            bars=list(plots.comparison(report)),
            tables=[
                table
                for window in dict.fromkeys((report.compared_over, WHOLE_STREAM))
                for table in summary.quality(report, window)
            ],
            prose=_filled([_thresholds(report)]),
            folded=_filled([_every_figure(report)]),
        ),
        Section("Over time", _about_course(report), charts=list(plots.course(report))),
        Section("Drifts and attacks", prose=_filled(_detections(report))),
        Section("Latest windows", tables=windows),
        Section("Curves", charts=list(plots.curves(report))),
        Section("Slices", "The same figures for parts of the traffic.", tables=_filled(_slices(report))),
        Section(
            "Drills",
            "Drifts and attacks injected into forks of the models. They touch no other figure.",
            tables=drill_tables(report),
        ),
        Section(
            "Response times", charts=list(plots.response_times(report)), tables=list(summary.cost(report))
        ),
        Section("Data", tables=provenance.profile(report), prose=_filled([provenance.reading(report)])),
        Section(
            "Settings", prose=[provenance.models(report)], code=provenance.settings_toml(report.settings)
        ),
    ]


def _filled(tables: Iterable[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _about_course(report: Report) -> str:
    ends = report.course.ends()
    if len(ends) < 2:
        return ""
    span = (ends[-1].events - ends[0].events) / (len(ends) - 1)
    since = f", from event {ends[0].events:,}, when this process began to watch" if ends[0].events else ""
    return f"Each point covers its own stretch of about {float(f'{span:.2g}'):,.0f} events{since}."


def _thresholds(report: Report) -> Table:
    rows = [["met" if each["met"] else "missed", each["summary"]] for each in report.thresholds]
    return Table("Thresholds", ["verdict", "threshold"], rows)


def _every_figure(report: Report) -> Table:
    cells = {
        (figure.label, figure.model): number(figure, interval=True)
        for figure in report.select()
        if report.interactions
    }
    return grid("Every metric", "metric", cells, columns=report.runs)


def _slices(report: Report) -> Iterator[Table]:
    for label in plots.leading_labels(report):
        figures = [f for f in report.figures if (f.label, f.window) == (label, WHOLE_STREAM)]
        cells = {(f.slice, f.model): number(f, interval=True) for f in figures}
        yield grid(label, "slice", cells, columns=[figure.model for figure in report.standings[label]])


def _detections(report: Report) -> Iterator[Table]:
    drifts = [[f"{drift['detected_at_event']:,}", drift["summary"]] for drift in report.drifts]
    yield Table("Drifts", ["found at event", "what changed"], drifts)
    for of in ("items", "users"):
        latest, count = report.suspects[of][-_MOST_SUSPECTS:], report.suspects.get("counts", {}).get(of, 0)
        rows = [
            [f"{each['detected_at_event']:,}", provenance.clipped(each["id"]), each["summary"]]
            for each in latest
        ]
        remarks = [f"The last {len(rows)} of {count:,}."] if count > len(rows) else []
        yield Table(f"Suspect {of}", ["found at event", "id", "evidence"], rows, remarks)
