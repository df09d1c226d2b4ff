"""Prints a report in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streameval.cli.progress import printable
from streameval.evaluation.report import Report
from streameval.export import summary, tables
from streameval.export.drill_summary import drill_tables
from streameval.export.served import served_tables


def print_report(report: Report, title: str | None = None) -> None:
    print_lines([title] if title else [], "bold")
    print_lines(summary.describe_input(report))
    for table in (
        *served_tables(report),
        *summary.quality(report),
        *drill_tables(report),
        *summary.cost(report),
    ):
        print_table(table)
    print_lines(["", *lines] if (lines := summary.alarms(report)) else [], "yellow")
    print_lines(summary.warnings(report), "red")


def print_lines(lines: list[str], style: str = "") -> None:
    for line in lines:
        Console().print(Text(printable(line), style), soft_wrap=not Console().is_terminal)


def print_table(table: tables.Table) -> None:
    """A table that is too wide goes on below, so that no figure is ever cut short."""
    console, columns = Console(), list(zip([table.title, *table.header[1:]], *table.rows, strict=True))
    widths = [max(map(len, column)) + 3 for column in columns]
    parts: list[list[int]] = []
    for column in range(1, len(columns)):
        if not parts or sum(widths[c] for c in (*parts[-1], column)) > console.width:
            parts.append([0])
        parts[-1].append(column)
    for part in parts:
        console.print()
        shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in part:
            shown.add_column(
                Text(table.header[column] if column else table.title),
                justify="right" if column else "left",
                overflow="fold",
            )
        for row in table.rows:
            shown.add_row(*(Text(printable(row[column])) for column in part))
        console.print(shown)
    print_lines(table.remarks)
