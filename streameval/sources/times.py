"""Reads times, however they are written, as microseconds since 1970."""

import numpy as np
import polars as pl

from streameval.core.events import SECOND
from streameval.sources.cells import Column, holds, nulls, only, present
from streameval.sources.dates import DATE_ORDERS, DAY, EITHER_ORDER, by_pattern, read_dates
from streameval.sources.values import Checked, as_text, failures

UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
"""In nanoseconds."""
TIME_FORMATS = (*UNITS, "iso", *DATE_ORDERS, "spreadsheet", "none")

# Where a number stops being seconds, ms and µs: each is the year 5138, and 1973 in the next unit.
UNIT_BOUNDS = (10**11, 10**14, 10**17)
EARLIEST = -62_135_596_800 * SECOND
LATEST = 253_402_300_800 * SECOND - 1
_SPREADSHEET_1970 = 25_569
_NANOSECONDS = np.array(list(UNITS.values()))


def read_time(column: Column, time_format: str | None) -> Checked:
    """Without a format, each value is read by itself, so that no record depends on its neighbours.

    >>> column = Column(pl.Series(["1700000000.5", "1700000000500", "2023-11-14T22:13:20.5Z"]))
    >>> read_time(column, None).values.unique().to_list()
    [1700000000500000]
    """
    values = column.values
    faults = []
    complaint = (
        f"does not fit time_format {time_format!r}" if time_format else "is not a time; set time_format"
    )
    if "%Z" in (time_format or ""):
        complaint += ", whose %Z reads only UTC and GMT; any other zone needs an offset, and %z"
    if values.dtype in (pl.Datetime, pl.Date):
        times = values.dt.epoch("us")
    elif time_format and "%" in time_format:
        times = by_pattern(as_text(values).str.strip_chars(), time_format)
    elif values.dtype.is_integer() or values.dtype.is_float():
        times = _from_numbers(values, time_format)
    else:
        text = as_text(values)
        times = _from_text(text, time_format)
        if time_format not in DATE_ORDERS and times.null_count() > text.null_count():
            unsettled = holds(text.str.contains(EITHER_ORDER)) & ~present(times)
            faults.append((unsettled, "needs time_format = 'day-first' or 'month-first'"))
    if times.null_count() < len(times) and not EARLIEST <= times.min() <= times.max() <= LATEST:  # type: ignore[operator]
        times = only(times, holds(times.is_between(EARLIEST, LATEST)))
    return Checked(times, faults + failures(column, times, complaint))


def _from_text(text: pl.Series, time_format: str | None) -> pl.Series:
    times = nulls(pl.Int64(), len(text))
    for read in (_whole, _fractional, read_dates, _grouped):
        found = read(text, time_format)
        if found.null_count() < len(found):
            times = found if times.null_count() == len(times) else times.fill_null(found)
            if found.null_count() == text.null_count():
                break
            text = only(text, ~present(found))
    return times


def _whole(text: pl.Series, time_format: str | None) -> pl.Series:
    return _from_numbers(text.cast(pl.Int64, strict=False), time_format)


def _fractional(text: pl.Series, time_format: str | None) -> pl.Series:
    return _from_numbers(text.cast(pl.Float64, strict=False), time_format)


def _grouped(text: pl.Series, time_format: str | None) -> pl.Series:
    return _from_numbers(_ungrouped(text).cast(pl.Float64, strict=False), time_format)


def _ungrouped(text: pl.Series) -> pl.Series:
    """Numbers without a spreadsheet's thousands separators and decimal comma.

    >>> _ungrouped(pl.Series(["881,250,949", "1.396.860.669,277", "1396860669,277"])).to_list()
    ['881250949', '1396860669.277', '1396860669.277']
    """
    cell = pl.col("time").str.strip_chars()
    number = cell
    for group in (",", r"\.", r"[\s'\x{2019}]"):
        grouped = cell.str.contains(rf"^\d{{1,3}}({group}\d{{2,3}})+{group}\d{{3}}([.,]\d+)?$")
        number = pl.when(grouped).then(cell.str.replace_all(group, "")).otherwise(number)
    return text.to_frame("time").select(number.str.replace(",", ".", literal=True)).to_series()


def _from_numbers(values: pl.Series, time_format: str | None) -> pl.Series:
    if values.null_count() == len(values):
        return nulls(pl.Int64(), len(values))
    whole = values.dtype.is_integer() and time_format != "spreadsheet"
    values = values.cast(pl.Int64 if whole else pl.Float64, strict=False)
    usable = present(values)
    numbers = (values.fill_null(0) if values.null_count() else values).to_numpy()
    if time_format == "spreadsheet":
        # A double holds a day's fraction only to about a microsecond, so noise is rounded away.
        with np.errstate(over="ignore"):
            numbers, time_format = np.rint((numbers - _SPREADSHEET_1970) * (DAY / 1000)), "ms"
    low, high = numbers.min(), numbers.max()
    if time_format in UNITS:
        unit = _NANOSECONDS[list(UNITS).index(time_format)]
    elif low >= 0 and unit_index(low) == unit_index(high):
        unit = _NANOSECONDS[unit_index(low)]
    else:
        unit = _NANOSECONDS[np.searchsorted(UNIT_BOUNDS, np.abs(numbers), side="right")]
    largest = LATEST * 1000.0 / unit
    if unit.ndim or not -largest <= low <= high <= largest:
        usable = usable & (np.abs(numbers.astype(np.float64)) <= largest)
        numbers = np.where(usable, numbers, 0)
    if not whole:
        times = np.rint(numbers * (unit / 1000)).astype(np.int64)
    elif unit.ndim:
        times = np.where(unit == 1, numbers // 1000, numbers * (unit // 1000))
    else:
        times = numbers // 1000 if unit == 1 else numbers * (unit // 1000)
    return only(pl.Series(times), usable)


def unit_index(number: float) -> int:
    return sum(bool(number >= bound) for bound in UNIT_BOUNDS)


def show_time(microseconds: int) -> str:
    """
    >>> show_time(86_400_000_000)
    '1970-01-02T00:00:00Z'
    """
    return f"{np.datetime64(int(microseconds), 'us').astype('datetime64[s]')}Z"
