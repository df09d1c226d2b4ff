"""Settles from a source's first values what its names leave open, or says which option would."""

import dataclasses
import re
import time
from functools import partial
from itertools import filterfalse

import numpy as np
import polars as pl

from streameval.core.errors import UsageError
from streameval.sources.cells import Cells, Column
from streameval.sources.dates import DATE_ORDERS, DAY, EITHER_ORDER, by_pattern
from streameval.sources.fields import FIELDS, Shape
from streameval.sources.mapping import USUAL_TYPES, Mapping
from streameval.sources.names import plain
from streameval.sources.source import Source
from streameval.sources.times import LATEST, UNITS, read_time, unit_index
from streameval.sources.values import READERS, as_numbers, as_text, as_words, without_blanks

_SAMPLED = 2000
_PLACEHOLDERS = ("null", "none", "nan", "undefined", "\\n", "n/a", "#n/a", "<na>", "(not set)", "anonymous")
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"
_COMPACT_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def survey(source: Source, mapping: Mapping, cells: Cells, types_stated: bool) -> tuple[Mapping, int]:
    """The completed mapping, and the latest time that is not taken for a mistake."""
    if not types_stated and mapping.untyped == Shape.AUTO:
        mapping = _settle_kinds(source, mapping, cells)
    mapping = _without_false_ids(source, mapping, cells)
    mapping = _with_own_names_checked(mapping, cells)
    _remark_on_ids(source, mapping, cells)
    times = mapping.pick(cells, "timestamp")
    tomorrow = time.time_ns() // 1000 + DAY
    if times is None:
        return mapping, tomorrow
    sample = _sample(times.values)
    time_format = mapping.time_format or _time_format(source, times.values, sample)
    numbers = np.array([]) if sample.dtype.is_temporal() else as_numbers(sample).drop_nulls().to_numpy()
    unit_guessed = time_format is None and 2 * len(numbers) > len(sample)
    if unit_guessed:
        source.remarks.append(f"times in {list(UNITS)[unit_index(np.sort(numbers)[len(numbers) // 2])]}")
    elif time_format:
        source.remarks.append(f"times as {time_format}")
    mapping = dataclasses.replace(mapping, time_format=time_format)
    read = read_time(Column(sample), time_format).values
    if (read > tomorrow).sum() <= max(3, len(sample) // 10):
        return mapping, tomorrow
    if unit_guessed and read.max() > tomorrow + 3650 * DAY:  # type: ignore[operator]
        raise UsageError(
            f"{source.name}: many times, such as {sample[read.arg_max() or 0]}, would lie far in the future; "
            "state their unit with time_format = 's', 'ms', 'us' or 'ns'"
        )
    source.remarks.append("many times lie in the future, and are taken as they are")
    first, last = (int(read.quantile(share) or 0) for share in (0.05, 0.9))
    return mapping, min(LATEST, last + max(3650 * DAY, 10 * (last - first)))


def _sample(values: pl.Series, size: int = _SAMPLED) -> pl.Series:
    values = values.drop_nulls() if values.null_count() else values
    return values[np.arange(size) * len(values) // size] if len(values) > size else values


def _settle_kinds(source: Source, mapping: Mapping, cells: Cells) -> Mapping:
    """In a table of ratings, a row that lacks one is a mistake and no click."""
    types = mapping.pick(cells, "type")
    if types is not None:
        words = as_words(_sample(types.values).unique()).unique().sort().to_list()
        if source.nested or any(word in mapping.event_types for word in words):
            if mapping.event_types is USUAL_TYPES:
                meanings = [
                    f"{word} as {USUAL_TYPES.get(word, Shape.AUTO).name.lower()}" for word in words[:12]
                ]
                source.remarks.append(f"types {', '.join(meanings)} (event_types changes this)")
            return mapping
        mapping = _without(mapping, "type")
    ratings = mapping.pick(cells, "rating")
    if ratings is None:
        return mapping
    unrated = ratings.values.null_count() - (len(cells.broken) if source.nested else 0)
    if source.nested and source.null_ratings < max(unrated, 1):
        return mapping  # In JSON, to leave the rating out is how a click is written.
    if unrated > max(3, cells.height // 10):
        source.remarks.append("many rows have no rating, and are read as clicks")
        return mapping
    return dataclasses.replace(mapping, untyped=Shape.RATING)


def _without(mapping: Mapping, name: str) -> Mapping:
    return dataclasses.replace(
        mapping, paths={role: paths for role, paths in mapping.paths.items() if role != name}
    )


def _without_false_ids(source: Source, mapping: Mapping, cells: Cells) -> Mapping:
    """A column called `id` may name a session or an order, and its events are then no repeats."""
    if source.nested or [plain(path) for path in mapping.paths.get("id", [])] not in (["id"], ["eventid"]):
        return mapping
    columns = {name: mapping.pick(cells, name) for name in ("id", "user", "item")}
    if any(column is None for column in columns.values()):
        return mapping
    head = pl.DataFrame({name: column.values[:_SAMPLED] for name, column in columns.items() if column})
    distinct = head.drop_nulls("id").unique()
    if len(distinct) - distinct["id"].n_unique() <= max(1, len(distinct) // 20):
        return mapping
    source.remarks.append(f"{mapping.paths['id'][0]} is shared by different events, so it removes no repeats")
    return _without(mapping, "id")


def _with_own_names_checked(mapping: Mapping, cells: Cells) -> Mapping:
    """A field that has our own name, and mostly our type, is ours: a bad value in it is rejected."""

    def is_ours(name: str) -> bool:
        column = cells.get(name, FIELDS[name].type) if name in mapping.paths.get(name, []) else None
        if column is None:
            return False
        sample = _sample(without_blanks(column.values))
        faults = READERS[FIELDS[name].type](Column(sample)).faults
        return 2 * sum(int(where.sum()) for where, _ in faults) <= len(sample)

    return dataclasses.replace(mapping, guessed=frozenset(filterfalse(is_ours, mapping.guessed)))


def _remark_on_ids(source: Source, mapping: Mapping, cells: Cells) -> None:
    for name in ("user", "item"):
        column = mapping.pick(cells, name)
        if column is None or column.values.dtype != pl.String:
            continue
        ids = _sample(column.values, 200).to_list()
        if placeholder := next((each for each in ids if each.lower() in _PLACEHOLDERS), None):
            source.remarks.append(f"{placeholder!r} is read as one {name}; if it means none, set missing_ids")
        if not source.typed and _most(ids, _ROUNDED):
            raise UsageError(
                f"{source.name}: a spreadsheet has rounded the {name} ids, as in {ids[0]}; save them as text"
            )


def _most(texts: list[str], pattern: str) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern).match, texts))) > len(texts)


def _time_format(source: Source, values: pl.Series, sample: pl.Series) -> str | None:
    if sample.dtype.is_temporal():
        return None
    text = as_text(_sample(sample, 50)).drop_nulls()
    most = partial(_most, text.to_list())
    if most(EITHER_ORDER):
        return _date_order(source, values, dotted=most(r"^\s*\d\d?\. ?\d\d?\. ?\d"))
    if most(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}$"):
        pattern = _COMPACT_DATES.get(int(text.str.len_bytes().median()))  # type: ignore[arg-type]
        if pattern and 10 * by_pattern(text, pattern).null_count() <= len(text):
            return pattern
    if source.typed:
        return None
    if most(_ROUNDED):
        raise UsageError(
            f"{source.name}: a spreadsheet has rounded the times, as in {text[0]}; save them in full, "
            "or set time_format = 'none' to use the order of the rows"
        )
    if 10 * text.str.contains(r"^[34]\d{4}([.,]\d+)?$").sum() > 9 * len(text):
        raise UsageError(
            f"{source.name}: a time like {text[0]} may count days or seconds; "
            "set time_format = 'spreadsheet' or 's'"
        )
    return None


def _date_order(source: Source, values: pl.Series, dotted: bool) -> str:
    """The order in which more of the dates exist."""
    dates = as_text(values).str.extract(rf"({EITHER_ORDER}\d*)").drop_nulls()
    day_first, month_first = (read_time(Column(dates.unique()), order).values for order in DATE_ORDERS)
    only_day_first = (day_first.is_not_null() & month_first.is_null()).sum()
    only_month_first = (month_first.is_not_null() & day_first.is_null()).sum()
    # With dots, the day comes first wherever people write them.
    if only_day_first > 4 * only_month_first or (dotted and not only_month_first):
        return DATE_ORDERS[0]
    if only_month_first > 4 * only_day_first or (not only_day_first and _same(dates)):
        return DATE_ORDERS[1]
    raise UsageError(
        f"{source.name}: in a date like {dates[0].strip()} either the day or the month may come first; "
        "set time_format = 'day-first' or 'month-first'"
    )


def _same(dates: pl.Series) -> bool:
    parts = dates.str.extract_groups(r"(\d+)\D+(\d+)").struct.unnest().cast(pl.Int64)
    return (parts["1"] == parts["2"]).all()
