"""A batch of records as columns of unchecked values, and what became of each record."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streameval.sources.fields import ValueType

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]
Reason = str | Callable[[int], str]
"""Why records are rejected; a function of the row, so that only reasons that are shown are written."""


class Column(NamedTuple):
    values: pl.Series
    odd: Mask | None = None
    """Where a record held an object, a list or a truth value, which `values` shows as text."""
    short: bool = False
    """Whether the records are too small to hold an overlong id, which spares measuring each."""

    def show(self, row: int) -> str:
        value = self.values[row]
        text = (
            repr(value) if isinstance(value, str) and (self.odd is None or not self.odd[row]) else str(value)
        )
        return text if len(text) <= 50 else f"{text[:47]}..."


class Verdicts:
    """Each record is an event until it is ignored or rejected. The first verdict on it stands."""

    def __init__(self, height: int) -> None:
        self.open: Mask = np.ones(height, bool)
        self.ignored = 0
        self.rejected = 0
        self._rejections: list[tuple[Rows, Reason]] = []

    def ignore(self, where: Mask) -> None:
        self.ignored += len(self._close(where))

    def reject(self, where: Mask, reason: Reason) -> None:
        if len(rows := self._close(where)):
            self.rejected += len(rows)
            self._rejections.append((rows, reason))

    def reject_rows(self, reasons: Mapping[int, str]) -> None:
        if reasons:
            where = np.zeros_like(self.open)
            where[list(reasons)] = True
            self.reject(where, reasons.__getitem__)

    def rejects(self, most: int | None = None) -> list[tuple[int, str]]:
        """The first `most` rejected rows, each with its reason."""
        return sorted(self._reasons(most))[:most]

    def _reasons(self, most: int | None) -> Iterator[tuple[int, str]]:
        for rows, reason in self._rejections:
            for row in rows[:most].tolist():
                yield row, reason if isinstance(reason, str) else reason(row)

    def _close(self, where: Mask) -> Rows:
        rows = (where & self.open).nonzero()[0]
        self.open[rows] = False
        return rows


@dataclass
class Cells:
    height: int
    get: Callable[[str, ValueType], Column | None]
    """The values at a path, or None if no record has one. Nothing is extracted until it is asked for."""
    broken: Mapping[int, str]
    """Records that could not be parsed, with the reason."""
    skipped: Mask | None = None
    """Records that the user's decoder passed over."""
    garbled: bool = False
    """Whether some bytes were not text in the file's encoding."""
    picked: dict[str, Column | None] = field(default_factory=dict)
    """The fields that a mapping has gathered so far."""


def present(values: pl.Series) -> Mask:
    if not values.null_count():
        return np.ones(len(values), bool)
    return values.is_not_null().to_numpy()


def holds(test: pl.Series) -> Mask:
    """Where `test` is true rather than false or null."""
    return (test.fill_null(False) if test.null_count() else test).to_numpy()


def only(values: pl.Series, where: Mask) -> pl.Series:
    """`values`, with null outside `where`."""
    return values if where.all() else values.zip_with(pl.Series(where), nulls(values.dtype, len(values)))


def nulls(dtype: pl.DataType, height: int) -> pl.Series:
    return _null(dtype).new_from_index(0, height)


@cache
def _null(dtype: pl.DataType) -> pl.Series:
    return pl.Series([None], dtype=dtype)


def widened(columns: Mapping[str, pl.Series], schema: Mapping[str, pl.DataType], height: int) -> pl.DataFrame:
    """A frame of `schema`, with nulls for the columns that are not given."""
    return pl.DataFrame(
        [
            (columns[name] if name in columns else nulls(dtype, height)).alias(name)
            for name, dtype in schema.items()
        ]
    )
