"""Turns columns of whatever people wrote into ids, numbers, flags and tags."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from streameval.sources import limits
from streameval.sources.cells import Column, Mask, holds, nulls, only, present

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_EXACT_FLOATS: dict[pl.DataType, int] = {pl.Float32(): 2**24, pl.Float64(): 2**53}


class Checked(NamedTuple):
    values: pl.Series
    faults: Sequence[tuple[Mask, str]] = ()
    """Where a value is unusable, with what follows the field's name and value in the reason."""


def as_text(values: pl.Series) -> pl.Series:
    """
    >>> as_text(pl.Series([7.0, 0.5, float("nan")])).to_list()
    ['7', '0.5', None]
    """
    if values.dtype.is_float():
        # A whole number becomes a float when pandas meets a gap in its column.
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([_text_of(value) for value in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)


def _text_of(value: object) -> str | None:
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def as_words(values: pl.Series) -> pl.Series:
    return as_text(values).str.strip_chars().str.to_lowercase()


def failures(column: Column, parsed: pl.Series, complaint: str) -> list[tuple[Mask, str]]:
    if parsed.null_count() == column.values.null_count():
        return []
    return [(present(column.values) & ~present(parsed), complaint)]


def read_id(column: Column) -> Checked:
    values = column.values
    text = as_text(values)
    faults = [] if column.odd is None else [(column.odd, "is neither text nor a number")]
    if values.dtype in _EXACT_FLOATS:
        rounded = holds(values.abs() >= _EXACT_FLOATS[values.dtype])
        faults.append((rounded, "has lost digits as a floating-point number; store ids as text"))
    elif not (column.short or values.dtype.is_integer()):
        too_long = holds(text.str.len_bytes() > limits.ID_BYTES)
        faults.append((too_long, f"is longer than the limit of {limits.ID_BYTES} bytes"))
    return Checked(text, faults)


def as_numbers(values: pl.Series) -> pl.Series:
    """
    >>> as_numbers(pl.Series(["4,5", " 3 ", "1,000", "many"])).to_list()
    [4.5, 3.0, None, None]
    """
    if values.dtype == pl.Float32:
        values = values.cast(pl.String)  # Widened directly, 0.1 would become 0.10000000149.
    elif not values.dtype.is_numeric():
        values = as_text(values)
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.null_count() == values.null_count():
        return numbers
    # Three digits after a comma could as well be thousands.
    tidy = (
        values.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", "${1}.${2}")
    )
    return tidy.str.replace("\N{MINUS SIGN}", "-", literal=True).cast(pl.Float64, strict=False)


def read_number(column: Column) -> Checked:
    numbers = as_numbers(column.values)
    finite = np.isfinite(numbers.to_numpy())
    return Checked(numbers, [(present(column.values) & ~finite, "is not a finite number")])


def read_whole(column: Column) -> Checked:
    values = column.values if column.values.dtype.is_integer() else as_text(column.values)
    numbers = values.cast(pl.Int64, strict=False)
    return Checked(numbers, failures(column, numbers, "is not a whole number"))


def as_flags(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Boolean:
        return values
    return (
        as_words(values).str.strip_suffix(".0").replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    )


def read_flag(column: Column) -> Checked:
    flags = as_flags(column.values)
    return Checked(flags, failures(column, flags, "is neither true nor false"))


def split_tags(text: pl.Series) -> pl.Series:
    """
    >>> split_tags(pl.Series(["Crime, Noir|Drama", "a; b", "['x', 'y']"])).to_list()
    [['Crime, Noir', 'Drama'], ['a', 'b'], ['x', 'y']]
    """
    cell = pl.col("tags")
    parts = (
        pl.when(cell.str.contains("|", literal=True))
        .then(cell)
        .when(cell.str.contains(r"^\[.*\]$"))
        .then(cell.str.replace_all(r"""^\[\s*['"]?|['"]?\s*\]$|['"]?\s*,\s*['"]?""", "|"))
        .otherwise(cell.str.replace_all("[,;]", "|"))
    )
    return text.to_frame("tags").select(parts.str.extract_all(r"[^|\s](?:[^|]*[^|\s])?")).to_series()


def read_tags(column: Column) -> Checked:
    values = column.values
    if isinstance(values.dtype, pl.List | pl.Array):
        if values.dtype.inner.is_nested():
            return Checked(
                nulls(pl.List(pl.String), len(values)), [(present(values), "is not a list of words")]
            )
        tags = values.cast(pl.List(pl.String)).list.drop_nulls()
    else:
        tags = split_tags(as_text(values))
    faults = [too_many(tags.list.len())]
    return Checked(tags, faults if column.odd is None else [(column.odd, "is not a list of words"), *faults])


def too_many(lengths: pl.Series) -> tuple[Mask, str]:
    return holds(lengths > limits.LIST_LENGTH), f"is longer than the limit of {limits.LIST_LENGTH:,} entries"


def without_blanks(values: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    if missing:
        values = only(values, ~holds(as_text(values).is_in(missing)))
    if values.dtype != pl.String:
        return values
    # Blank text sorts before any that starts with a visible character, so most columns need no scan.
    if str(values.min()) > "!":
        return values
    return only(values, holds(values.str.strip_chars() != ""))


READERS: dict[str, Callable[[Column], Checked]] = {
    "id": read_id,
    "number": read_number,
    "whole": read_whole,
    "flag": read_flag,
    "tags": read_tags,
}
