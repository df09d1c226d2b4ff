"""Tables whose rows say both what was shown and whether it was clicked. Each gives a list and its clicks."""

import dataclasses

import polars as pl

from streameval.core.events import Kind, extra_columns
from streameval.sources.cells import Cells, Column, Verdicts, holds, nulls, only
from streameval.sources.converting import Converted, convert
from streameval.sources.fields import Shape
from streameval.sources.lists import split_entries
from streameval.sources.mapping import Mapping
from streameval.sources.values import as_flags, as_numbers, as_text

LABELLED = r"^\S+-[01]( \S+-[01])*$"
_CLICKED = "clicked items"


def holds_impressions(mapping: Mapping) -> bool:
    return "impressions" in mapping.paths or mapping.paths.keys() >= {"item", "clicked", "propensity"}


class Impressions:
    def __init__(self, mapping: Mapping, first: Cells) -> None:
        made: dict[str, list[str]] = {"items": [], "propensities": []}
        self._mapping = dataclasses.replace(mapping, paths=made | mapping.paths, untyped=Shape.LIST)
        self._clicked, self._verdicts = pl.Series(), Verdicts(0)
        positions = mapping.pick(first, "position")
        self._from_zero = positions is not None and as_numbers(positions.values).min() == 0

    def convert(self, cells: Cells) -> Converted:
        """The lists. Each also has the items that were clicked, until `with_clicks` makes events of them."""
        labelled = "impressions" in self._mapping.paths
        clicked, unreadable = self._labelled(cells) if labelled else self._single(cells)
        if self._from_zero and (positions := self._mapping.pick(cells, "position")) is not None:
            cells.picked["position"] = Column(as_numbers(positions.values) + 1)
        cells.picked["type"] = cells.picked["clicked"] = None
        converted = convert(cells, self._mapping, None)
        reason = "impressions are not like 'N1-0 N2-1'" if labelled else "clicked is neither true nor false"
        converted.verdicts.reject(holds(unreadable), reason)
        self._clicked, self._verdicts = clicked.alias(_CLICKED), converted.verdicts
        return converted

    def with_clicks(self, lists: pl.DataFrame, earlier_events: int) -> pl.DataFrame:
        """The events of the latest `convert`, each list followed by its clicks."""
        lists = lists.with_columns(
            id=pl.col("id").fill_null(pl.format("{}-{}", "time", pl.row_index() + earlier_events))
        )
        clicks = (
            lists.with_columns(self._clicked.filter(self._verdicts.open))
            .select("time", "user", "line", *extra_columns(lists).values(), list="id", item=_CLICKED)
            .explode("item", empty_as_null=False, keep_nulls=False)
            .with_columns(kind=pl.lit(Kind.CLICK.value, pl.UInt8))
        )
        return pl.concat([lists, clicks], how="diagonal").sort("line", maintain_order=True)

    def _text(self, cells: Cells, name: str) -> pl.Series:
        column = self._mapping.pick(cells, name)
        return nulls(pl.String(), cells.height) if column is None else as_text(column.values)

    def _labelled(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        text = self._text(cells, "impressions")
        entries, entry = split_entries(text.fill_null("")), pl.element()
        cells.picked["items"] = Column(entries.list.eval(entry.str.head(-2)))
        clicked = entries.list.eval(entry.filter(entry.str.ends_with("-1")).str.head(-2))
        return clicked, ~text.str.contains(LABELLED)

    def _single(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        items = self._text(cells, "item").reshape((-1, 1)).arr.to_list()
        cells.picked["items"] = Column(items)
        cells.picked["propensities"] = Column(self._text(cells, "propensity").reshape((-1, 1)).arr.to_list())
        flags = as_flags(self._text(cells, "clicked"))
        return only(items, holds(flags)), flags.is_null()
