"""Kafka records to events, and events to records of our own format."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from streameval.core.events import SCHEMA, SERVED_SCHEMA, Scale, extra_columns
from streameval.core.imports import import_function
from streameval.sources.cells import Column, nulls, present
from streameval.sources.converting import Converted, convert
from streameval.sources.dates import DAY
from streameval.sources.fields import FIELDS, SHAPE_OF, Shape
from streameval.sources.mapping import Mapping, spelled_paths
from streameval.sources.parsing import RecordParser
from streameval.sources.paths import BROKER_TIME, EXTRA, KEY, extra_key, extra_paths
from streameval.sources.settings import InputSettings
from streameval.sources.times import UNIT_BOUNDS, show_time


@dataclass(frozen=True)
class Decoded:
    """Every record is exactly one of an event, a reject and an ignored record."""

    events: pl.DataFrame
    """The events' columns, `row` (the record's index) and `sequence` (null unless `replay` set it)."""
    rejects: list[tuple[int, str]]
    ignored: int
    clamped: int
    """Events whose time was ahead of the broker's, and was set back to it."""


class RecordDecoder:
    """Decodes the records of one topic. `default_kind` marks one of our own, which no mapping touches."""

    def __init__(
        self, settings: InputSettings, scale: Scale | None, topic: str, default_kind: str | None
    ) -> None:
        decoder = None
        if default_kind is None:
            stated = settings.mapping(topic)
            mapping = Mapping.stated(stated, spelled_paths(), Shape.AUTO)
            decoder = import_function(stated.decoder, "decoder") if stated.decoder else None
        else:
            mapping = Mapping.own(SHAPE_OF[default_kind])
        mapping = dataclasses.replace(
            mapping, extras={name: extra_paths(name) for name in settings.extra_fields()}
        )
        # The broker's time is what a record without one takes anyway, and no time_format applies to it.
        times = mapping.paths.get("timestamp", [])
        times = times[: times.index(BROKER_TIME)] if BROKER_TIME in times else times
        self.mapping = dataclasses.replace(mapping, paths=mapping.paths | {"timestamp": times})
        self.needs_keys = KEY in mapping.all_paths()
        self._scale = scale
        self._parser = RecordParser(mapping.all_paths(), decoder)

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None,
        broker_times_ms: Sequence[int],
    ) -> Decoded:
        cells = self._parser.parse(values, None if keys is None else {KEY: partial(_keys, keys)})
        converted = convert(cells, self.mapping, self._scale)
        clamped = _settle_times(converted, broker_times_ms)
        sequence = converted.columns.get("sequence")
        events = converted.events(
            row=pl.Series(np.arange(cells.height)),
            sequence=nulls(pl.Int64(), cells.height) if sequence is None else sequence,
        )
        return Decoded(events, converted.verdicts.rejects(), converted.verdicts.ignored, clamped)

    def unseen(self, values: Sequence[bytes | None]) -> list[str]:
        """The paths that the settings name, and that none of these records has."""
        cells, mapping = self._parser.parse(values), self.mapping
        paths = [mapping.named[name][0][0] for name in mapping.unseen(cells, mapping.named)]
        return paths + [name for name in mapping.extras if not mapping.extra(cells, name).count()]


def _keys(keys: Sequence[bytes | None]) -> Column:
    # A binary key, such as a serialised long, still tells its user from every other.
    text = [key.decode("utf-8", "backslashreplace") if key else None for key in keys]
    return Column(pl.Series(text, dtype=pl.String))


def _settle_times(converted: Converted, broker_times_ms: Sequence[int]) -> int:
    """Sets each time against the broker's, and returns the number that were clamped."""
    verdicts = converted.verdicts
    brokers = pl.Series(broker_times_ms, dtype=pl.Int64).to_numpy() * 1000
    stamped = brokers >= 0
    stated = converted.columns.get("time")
    if stated is None:
        times, timed = brokers, stamped
    elif stated.null_count():
        timed = present(stated)
        times, timed = np.where(timed, stated.fill_null(0).to_numpy(), brokers), timed | stamped
    else:
        times, timed = stated.to_numpy(), None
    if timed is not None:
        verdicts.reject(~timed, "timestamp is missing, and the broker gave none")
    ahead = stamped & (times > brokers)
    clamped = 0
    if ahead.any():
        verdicts.reject(
            ahead & (times - brokers >= DAY),
            lambda row: f"timestamp {show_time(times[row])} is a day or more ahead of the broker's time",
        )
        clamped = int((ahead & verdicts.open).sum())
    converted.columns["time"] = pl.Series(np.where(ahead, brokers, times))
    return clamped


def encode_events(frame: pl.DataFrame, first_sequence: int) -> pl.Series:
    """Each row of a `SCHEMA` frame as a JSON record that decodes to exactly the same event."""
    names = [
        name
        for name, declared in FIELDS.items()
        if declared.column in SCHEMA | SERVED_SCHEMA
        and declared.column in frame.columns
        and declared.type != "time"
        and frame[declared.column].null_count() < len(frame)
    ]
    time = pl.col("time")
    # Microseconds are the quickest to read, but near 1970 their size would pass for another unit's.
    iso = time.cast(pl.Datetime("us")).dt.to_string('"%Y-%m-%dT%H:%M:%S%.6fZ"')
    sized = time.is_between(UNIT_BOUNDS[1], UNIT_BOUNDS[2], closed="left")
    stamp = time.cast(pl.String)
    if not frame.select(sized.all()).item():
        stamp = pl.when(sized).then(stamp).otherwise(iso)
    sequence = pl.int_range(first_sequence, first_sequence + pl.len(), dtype=pl.Int64).alias("sequence")
    extras = [pl.col(column).alias(extra_key(name)) for name, column in extra_columns(frame).items()]
    nested = [pl.struct(extras).alias(EXTRA)] if extras else []
    body = pl.struct(*names, *nested, sequence).struct.json_encode().str.strip_prefix("{")
    record = pl.concat_str(pl.lit('{"timestamp":'), stamp, pl.lit(","), body)
    return frame.select(record.cast(pl.Binary).alias("record")).to_series()
