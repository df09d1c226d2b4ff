"""What every reader of files and frames offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from streameval.sources.cells import Cells, Rows

_FIELDS_TOLD = 40


class Chunk(NamedTuple):
    cells: Cells
    lines: Rows
    """The line of each record, or its row in a source without lines. Both count from 1."""


@dataclass
class Source:
    name: str
    form: str
    """How it is stored, for the note on how it was read."""
    names: list[str]
    """Its columns, or the paths that its first records have."""
    chunks: Callable[[list[str]], Iterator[Chunk]]
    """Reads it, once. Only the paths that are passed can be asked of the cells."""
    unnamed_rows: list[list[str]] = field(default_factory=list)
    """The first rows of a file without a header."""
    nested: bool = False
    """Whether it holds JSON records, which need not all have the same fields."""
    null_ratings: int = 0
    """How many of the first JSON records spell out a rating of null."""
    preset: str | None = None
    typed: bool = False
    """Whether it states its values' types, so that no spreadsheet can have respelt them."""
    known: dict[str, list[str]] = field(default_factory=dict)
    """Fields whose place follows from the kind of source."""
    schema: pl.Schema | None = None
    remarks: list[str] = field(default_factory=list)
    """What was decided about it that its reader should know."""
    entries: list[str] = field(default_factory=list)
    """Paths into the lists of its first JSON records. Only the user can say which entry is meant."""

    def fields_told(self) -> str:
        return f"has the fields {', '.join([*self.names, *self.entries][:_FIELDS_TOLD])}"
