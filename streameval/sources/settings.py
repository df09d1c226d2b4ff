"""The settings that say how logs and the user's own topics are read."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from streameval.core.errors import UsageError, unknown
from streameval.core.settings import Section
from streameval.sources.dates import by_pattern
from streameval.sources.fields import FIELDS, SHAPE_OF
from streameval.sources.names import SKIPPED, plain, role_of
from streameval.sources.paths import parse_path
from streameval.sources.presets import PRESETS
from streameval.sources.times import TIME_FORMATS

Paths = str | list[str]
"""A field, or several, of which the first that has a value is taken. "" is no field at all."""

Scalar = str | int | float | bool

_COLUMNS = [name for name in FIELDS if role_of(name)]


def as_list(value: Paths | None) -> list[str]:
    return [text for text in ([value] if isinstance(value, str) else value or []) if text]


@dataclass(frozen=True, kw_only=True)
class Filter(Section):
    """Events that fail a filter are counted as ignored."""

    field: str
    keep: list[Scalar] | None = None
    drop: list[Scalar] | None = None
    drop_matching: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep is None and self.drop is None and self.drop_matching is None:
            raise UsageError(f"filters: the filter on {self.field!r} needs keep, drop or drop_matching")
        parse_path(self.field)
        try:
            pl.Series([""]).str.contains(self.drop_matching or "")
        except pl.exceptions.ComputeError:
            raise UsageError(
                f"filters: {self.drop_matching!r} is not a regular expression without look-around"
            ) from None


@dataclass(frozen=True, kw_only=True)
class MappingSettings(Section):
    """Where our fields are in the user's records, and which records are events."""

    preset: str | None = None
    fields: dict[str, Paths] = field(default_factory=dict)
    event_types: dict[str, str] = field(default_factory=dict)
    filters: list[Filter] = field(default_factory=list)
    time_format: str | None = None
    missing_ids: list[str] = field(default_factory=list)
    """Text that stands for no id, such as "NULL"."""
    decoder: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preset is not None and self.preset not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        for role, paths in self.fields.items():
            if role not in FIELDS:
                raise unknown("setting", f"fields.{role}", [f"fields.{name}" for name in FIELDS])
            for path in as_list(paths):
                parse_path(path)
        for kind in self.event_types.values():
            if kind not in SHAPE_OF:
                raise unknown("kind of event in event_types", kind, SHAPE_OF)
        if self.time_format is not None:
            _check_time_format(self.time_format)


@dataclass(frozen=True, kw_only=True)
class TopicSettings(MappingSettings):
    """One of the user's topics. What it leaves out comes from the top level."""

    kind: Literal["click", "rating", "purchase", "list", "item", "measurement", "login"] | None = None
    """What a record is when it has no event type."""


@dataclass(frozen=True, kw_only=True)
class InputSettings(MappingSettings):
    columns: str | list[str] | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    items: str | list[str] | None = None
    item_columns: str | list[str] | None = None
    topics: str | list[str] | dict[str, TopicSettings] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        column_roles(self.columns, "columns")
        column_roles(self.item_columns, "item_columns")
        if self.separator is not None and (not self.separator or set(self.separator) & set('"\r\n')):
            raise UsageError(f"separator: {self.separator!r} cannot separate cells")
        try:
            b"a".decode(self.encoding, errors="replace")
        except LookupError, ValueError:
            raise UsageError(f"encoding: {self.encoding!r} is not one like 'cp1252' or 'utf-16'") from None

    def extra_fields(self) -> list[str]:
        """Fields of the user's own that events carry to the engine, as text."""
        return []

    def own_topics(self) -> list[str]:
        """The user's own topics."""
        if isinstance(self.topics, dict):
            return list(self.topics)
        return list(dict.fromkeys(as_list(self.topics)))

    def mapping(self, topic: str | None = None) -> TopicSettings:
        """The mapping of `topic`, or of files: its preset, then the top level, then its own table."""
        own = self.topics.get(topic or "") if isinstance(self.topics, dict) else None
        own = own or TopicSettings()
        name = own.preset or self.preset
        preset = PRESETS.get(name or "", {})
        # A topic with a preset of its own has another shape than the one the top level describes.
        shared = MappingSettings() if own.preset not in (None, self.preset) else self
        return dataclasses.replace(
            own,
            preset=name,
            fields=preset.get("fields", {}) | shared.fields | own.fields,
            event_types=preset.get("event_types", {}) | shared.event_types | own.event_types,
            filters=shared.filters + own.filters,
            time_format=own.time_format or shared.time_format,
            missing_ids=shared.missing_ids + own.missing_ids,
            decoder=own.decoder or self.decoder,
        )


def column_roles(columns: str | list[str] | None, setting: str) -> list[str | None] | None:
    """What each column is, in order; None for one that is not used.

    >>> column_roles("userId,item,-,time", "columns")
    ['user', 'item', None, 'timestamp']
    """
    if columns is None:
        return None
    roles: list[str | None] = []
    names = columns.split(",") if isinstance(columns, str) else columns
    apart = {"date", "time"} <= set(map(plain, names))
    for name in names:
        role = "date" if apart and plain(name) == "date" else role_of(name)
        if role is None and name.strip() not in SKIPPED:
            raise UsageError(f"{setting}: {unknown('column', name, _COLUMNS)} (a column to skip is '-')")
        if role not in (None, "user") and role in roles:
            raise UsageError(f"{setting}: {role} is named twice")
        roles.append(role)
    return roles


def _check_time_format(time_format: str) -> None:
    if "%" not in time_format:
        if time_format not in TIME_FORMATS:
            raise UsageError(
                f"time_format: {time_format!r} is not {', '.join(TIME_FORMATS)} "
                "or a pattern like '%d/%m/%Y %H:%M'"
            )
        return
    try:
        by_pattern(pl.Series(["0"]), time_format)
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"time_format: {str(error).splitlines()[0]}") from None
