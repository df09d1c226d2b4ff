"""Reads dates and times that are written as text. A time without a zone is UTC."""

import re

import polars as pl

from streameval.core.events import SECOND
from streameval.sources.cells import holds, nulls, only

DAY = 86_400 * SECOND

_ISO = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?P<gap>[T ])[0-9]{2}:[0-9]{2}:[0-5][0-9](?P<fraction>\.[0-9]{1,9})?"
    r"(?P<zone>Z|[+-][01][0-9](?::?[0-5][0-9])?|)$"
)
_SPELLED = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+)?(?<date>.{6,30}?)"
    r"(?:(?:[\s,_]+(?:at\s+)?|T)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d|60)(?:[.,](?<fraction>\d+))?)?(?:\s*(?<half>[ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?<sign>[+-])(?<zone_hour>[01]?\d):?(?<zone_minute>[0-5]\d)?)?)?$"
).replace(r"\d", "[0-9]")
# A date, once its parts are joined by dashes, with the pattern that reads it.
_PLAIN_DATES = {
    r"^\d{4}-\d\d?-\d\d?$": "%Y-%m-%d",
    r"^\d{4}-[a-z]+-\d\d?$": "%Y-%B-%d",
    r"^\d\d?-[a-z]+-\d{4}$": "%d-%B-%Y",
    r"^\d\d?-[a-z]+-\d\d$": "%d-%B-%y",
    r"^[a-z]+-\d\d?-\d{4}$": "%B-%d-%Y",
}
_ORDERED_DATES = {
    "day-first": {r"^\d\d?-\d\d?-\d{4}$": "%d-%m-%Y", r"^\d\d?-\d\d?-\d\d$": "%d-%m-%y"},
    "month-first": {r"^\d\d?-\d\d?-\d{4}$": "%m-%d-%Y", r"^\d\d?-\d\d?-\d\d$": "%m-%d-%y"},
}
DATE_ORDERS = tuple(_ORDERED_DATES)
EITHER_ORDER = r"^\s*(?:[A-Za-z]{3,9}[.,]* )?\d\d?[-/.] ?\d\d?[-/.] ?\d\d"


def by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    """Microseconds since 1970, or null.

    >>> by_pattern(pl.Series(["1970010101 GMT", "1970010101 PST"]), "%Y%m%d%H %Z").to_list()
    [3600000000, None]
    """
    # The library skips a zone's name, and most are ambiguous.
    if "%Z" in pattern and not re.search("%[:#]*z", pattern):
        text, pattern = text.str.replace(r"\b(?:GMT|Z)\b", "UTC"), pattern.replace("%Z", "UTC")
    if "%H" in pattern and "%M" not in pattern:  # It knows no hour without minutes.
        text, pattern = text + ":00", pattern + ":%M"
    return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).to_physical()


def read_dates(text: pl.Series, order: str | None) -> pl.Series:
    """Microseconds since 1970, or null. A date like 01/02/2024 is read only if `order` says how.

    >>> spelt = pl.Series(["1970-01-01T01:00:01+01:00", "Jan 1, 1970 12:00:02 AM", "1/1/70"])
    >>> read_dates(spelt, None).to_list()
    [1000000, 2000000, None]
    """
    times = _read_iso(text)
    if times.null_count() == text.null_count():
        return times
    rest = (times.is_null() & text.is_not_null()).arg_true()
    return times.clone().scatter(rest, _read_spelled(text.gather(rest), order))


def _read_iso(text: pl.Series) -> pl.Series:
    """Reads, quickly, the times that are ISO 8601 in just the way that the first one is."""
    first = re.fullmatch(_ISO, str(text.first(ignore_nulls=True)))
    if first is None:
        return nulls(pl.Int64(), len(text))
    digits = len(first["fraction"] or ".") - 1
    fraction = f".%{digits}f" if digits in (3, 6, 9) else "%.f" if digits else ""
    zone = first["zone"] if not first["zone"].strip("Z+0:") else "%#z"
    times = by_pattern(text, f"%Y-%m-%d{first['gap']}%H:%M:%S{fraction}{zone}")
    # The library is laxer than `_SPELLED`, and a value must be read the same whichever gets it.
    return only(times, holds(text.str.contains(_ISO)))


def _read_spelled(text: pl.Series, order: str | None) -> pl.Series:
    parts = text.str.strip_chars().str.extract_groups(_SPELLED).struct.unnest()
    spellings = parts["date"].drop_nulls().unique()
    if spellings.is_empty():
        return parts["date"].cast(pl.Int64)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    afternoon = pl.col("half").str.to_lowercase() == "p"
    hour = pl.coalesce(number("hour") % 12 + afternoon * 12, number("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = sign * (number("zone_hour") * 60 + number("zone_minute"))
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    fraction = (
        pl.col("fraction").str.pad_end(6, "0").str.slice(0, 6).cast(pl.Int64, strict=False).fill_null(0)
    )
    day = pl.col("date").replace_strict(spellings, _days(spellings, order), default=None)
    return parts.select(day * DAY + seconds * SECOND + fraction).to_series()


def _days(spellings: pl.Series, order: str | None) -> pl.Series:
    dashed = spellings.str.to_lowercase().str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    dashed = dashed.str.replace(r"\bsept\b", "sep").str.replace_all(r"[\s,./-]+", "-").str.strip_chars("-")
    date = pl.col("date")
    readings = [
        pl.when(date.str.contains(shape)).then(date.str.to_date(pattern, strict=False))
        for shape, pattern in (_PLAIN_DATES | _ORDERED_DATES.get(order or "", {})).items()
    ]
    return dashed.to_frame("date").select(pl.coalesce(readings).cast(pl.Int64)).to_series()
