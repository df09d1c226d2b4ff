"""Tables of text, and numbers as they are written in them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from streameval.evaluation.figures import Figure

_STEPS = {
    "seconds": ((86_400, "d"), (3600, "h"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")),
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    remarks: list[str] = field(default_factory=list)


def grid(
    title: str,
    corner: str,
    cells: Mapping[tuple[str, str], str],
    rows: Iterable[str] = (),
    columns: Iterable[str] = (),
    remarks: Iterable[str] = (),
) -> Table:
    """`cells` are by row and column. Rows and columns that are not given are those of the cells.

    >>> grid("Errors", "model", {("a", "mae"): "1", ("b", "rmse"): "2"}).rows
    [['a', '1', ''], ['b', '', '2']]
    """
    rows = list(rows) or dict.fromkeys(row for row, _ in cells)
    columns = list(columns) or dict.fromkeys(column for _, column in cells)
    body = [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
    return Table(title, [corner, *columns], body, list(remarks))


def number(figure: Figure, interval: bool = False) -> str:
    value, unit = figure.value, figure.metric.unit
    if unit in _STEPS:
        size, suffix = next((step for step in _STEPS[unit] if value >= 0.9995 * step[0]), _STEPS[unit][-1])
        return f"{value / size:.{0 if value >= 100 * size else 1}f} {suffix}"
    text = f"{value:,.0f}" if unit == "count" or abs(value) >= 1000 else f"{value:.4f}"
    if interval and figure.interval:
        return f"{text} ±{max(figure.interval[1] - value, value - figure.interval[0], 0.0001):.4f}"
    return text


def counted(count: int, things: str) -> str:
    """
    >>> counted(1, "items"), counted(2000, "clicks without user")
    ('1 item', '2,000 clicks without user')
    """
    return f"{count:,} " + (re.sub(r"s\b", "", things, count=1) if count == 1 else things)
