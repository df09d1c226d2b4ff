"""Reads a served list's items, and the fields that have an entry for each."""

from collections.abc import Callable

import numpy as np
import polars as pl

from streameval.sources.cells import Column, Mask, Verdicts, holds, nulls, present
from streameval.sources.fields import FIELDS
from streameval.sources.values import Checked, as_text, read_id, too_many, without_blanks

_PER_ITEM = [name for name, field in FIELDS.items() if field.type in ("words", "numbers")]


def split_entries(text: pl.Series) -> pl.Series:
    """
    >>> split_entries(pl.Series(["a b", "a b|c", "['a', 'b']", "1;2", "[]"])).to_list()
    [['a', 'b'], ['a b', 'c'], ['a', 'b'], ['1', '2'], []]
    """
    cell = pl.col("cell").str.strip_chars().str.replace(r"(?s)^\[(.*)\]$", "${1}")
    marked = (
        pl.when(cell.str.contains("|", literal=True))
        .then(cell)
        .when(cell.str.contains("[,;]"))
        .then(cell.str.replace_all("[,;]", "|"))
        .otherwise(cell.str.replace_all(r"\s+", "|"))
    )
    entries = marked.str.split("|").list.eval(pl.element().str.strip_chars(" '\""))
    kept = entries.list.head(pl.when(cell == "").then(0).otherwise(entries.list.len()))
    return text.to_frame("cell").select(kept).to_series()


def _entries(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def _in_any(lists: pl.Series, entries: Mask) -> Mask:
    """The lists that hold one of the marked entries."""
    found = np.zeros(len(lists), bool)
    if entries.any():
        ends = lists.list.len().fill_null(0).to_numpy().cumsum()
        found[ends.searchsorted(entries.nonzero()[0], side="right")] = True
    return found


def _read_list(column: Column) -> Checked:
    values = column.values
    if values.dtype == pl.String:
        values = split_entries(values)
    elif isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if not isinstance(values.dtype, pl.List) or values.dtype.inner.is_nested():
        return Checked(nulls(pl.List(pl.String), len(values)), [(present(values), _NOT_PLAIN)])
    faults = [too_many(values.list.len())]
    return Checked(values, faults if column.odd is None else [(column.odd, _NOT_PLAIN), *faults])


_NOT_PLAIN = "is not a list of plain values; a path like 'items[].id' reads a list of objects"


def _as_texts(lists: pl.Series) -> pl.Series:
    if _entries(lists.head(0)).dtype.is_float():
        return lists.list.eval(pl.element().cast(pl.String).str.strip_suffix(".0"))
    return lists.cast(pl.List(pl.String))


def read_words(column: Column) -> Checked:
    lists, faults = _read_list(column)
    return Checked(_as_texts(lists), faults)


def read_ids(column: Column) -> Checked:
    lists, faults = _read_list(column)
    ids = without_blanks(_entries(lists))
    wrong = [(~present(ids), "is missing"), *read_id(Column(ids, short=column.short)).faults]
    inner = [(_in_any(lists, where), f"holds an id that {complaint}") for where, complaint in wrong]
    return Checked(_as_texts(lists), [*faults, *inner])


def read_numbers(column: Column) -> Checked:
    """An entry may be null."""
    lists, faults = _read_list(column)
    entries = _entries(lists)
    numbers = entries if entries.dtype.is_numeric() else as_text(entries).cast(pl.Float64, strict=False)
    wrong = present(entries) & ~np.isfinite(numbers.cast(pl.Float64).to_numpy())
    return Checked(
        lists.cast(pl.List(pl.Float64), strict=False),
        [*faults, (_in_any(lists, wrong), "holds something that is not a finite number")],
    )


LIST_READERS: dict[str, Callable[[Column], Checked]] = {
    "ids": read_ids,
    "words": read_words,
    "numbers": read_numbers,
}


def outside(values: pl.Series, low: float, high: float) -> tuple[Mask, str]:
    """The fault of a number, or a list of them, that is out of bounds."""
    span = f"outside {low:g} to {high:g}"
    if isinstance(values.dtype, pl.List):
        return _in_any(values, outside(_entries(values), low, high)[0]), f"holds a number {span}"
    numbers = values.to_numpy()
    return (numbers < low) | (numbers > high), f"is {span}"


def check_lengths(columns: dict[str, pl.Series], verdicts: Verdicts) -> None:
    lengths = columns["items"].list.len()
    for name in _PER_ITEM:
        if name in columns:
            verdicts.reject(
                holds(columns[name].list.len() != lengths), f"{name} needs one entry for each item"
            )
