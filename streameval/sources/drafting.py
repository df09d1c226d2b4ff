"""Proposes settings for a file or a topic, and shows the events that they give."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import Scale
from streameval.core.imports import import_function
from streameval.core.settings import parse_section
from streameval.sources.cells import Cells
from streameval.sources.fields import Shape
from streameval.sources.json_lines import decode_samples, sampled_source
from streameval.sources.locating import find_paths, locate_events, without_idle_fields
from streameval.sources.log import open_log
from streameval.sources.mapping import USUAL_TYPES, Mapping
from streameval.sources.parsing import RecordParser
from streameval.sources.paths import KEY
from streameval.sources.reading import PROBLEMS_SHOWN
from streameval.sources.records import RecordDecoder
from streameval.sources.scale import RatingTally, usual_scale
from streameval.sources.settings import InputSettings, MappingSettings
from streameval.sources.surveying import survey
from streameval.sources.values import as_text

_PREVIEWED = 5
_MOST_TYPES = 50


@dataclass
class Draft:
    settings: dict[str, Any]
    preview: pl.DataFrame
    """The first few events of each kind."""
    events: int
    rejected: int
    ignored: int
    problems: list[str]
    notes: list[str] = field(default_factory=list)


def draft_from_file(path: str, settings: InputSettings, scale: Scale | None) -> Draft:
    with open_log(path, settings, scale) as log:
        reading = log.readings[-1]
        source, mapping = reading.source, reading.mapping
        drafted: dict[str, Any] = {}
        if log.rating_scale is not None:
            drafted["rating_scale"] = list(log.rating_scale)
        if source.preset and not settings.fields:
            drafted["preset"] = source.preset
        elif source.unnamed_rows:
            roles = {paths[0]: name for name, paths in reading.used.items()}
            drafted["columns"] = ",".join(roles.get(name, "-") for name in source.names)
        elif not (settings.preset or settings.columns):
            drafted["fields"] = _fields(reading.used)
        if mapping.time_format:
            drafted["time_format"] = mapping.time_format
        preview = _first_of_each_kind(
            pl.concat(_first_of_each_kind(events) for events in log.batches(500_000))
        )
        if not log.has_times:
            preview = preview.drop("time")
        return Draft(drafted, preview, log.events, log.rejected, log.ignored, log.problems, log.notes)


def draft_from_records(
    topic: str,
    records: Sequence[tuple[bytes | None, bytes | None, int]],
    settings: InputSettings,
    scale: Scale | None,
    default_kind: str | None,
) -> Draft:
    """`records` are a sample of (value, key, broker's time); `default_kind` is as for `RecordDecoder`."""
    if not records:
        raise UsageError(f"topic {topic} is empty, so there is nothing to learn its format from")
    values, keys, times = zip(*records, strict=True)
    drafted: dict[str, Any] = {}
    notes: list[str] = []
    if default_kind is None:
        drafted, notes = _propose_mapping(topic, values, any(keys), settings)
        proposed = parse_section(MappingSettings, drafted)
        settings = dataclasses.replace(settings, **{name: getattr(proposed, name) for name in drafted})
        drafted["topics"] = [topic]
    decoded = RecordDecoder(settings, scale, topic, default_kind).decode(values, keys, times)
    if scale is None and decoded.events["rating"].count():
        scale = _scale_around(decoded.events["rating"])
        drafted["rating_scale"] = list(scale)
        notes.append("rating_scale is a guess from the sample; ratings outside it will be rejected")
        decoded = RecordDecoder(settings, scale, topic, default_kind).decode(values, keys, times)
    reasons = Counter(reason for _, reason in decoded.rejects).most_common(PROBLEMS_SHOWN)
    problems = [f"{topic}: {count:,} of the sampled records: {reason}" for reason, count in reasons]
    preview = _first_of_each_kind(decoded.events.drop("row", "sequence"))
    return Draft(
        drafted, preview, decoded.events.height, len(decoded.rejects), decoded.ignored, problems, notes
    )


def _propose_mapping(
    topic: str, values: Sequence[bytes | None], has_keys: bool, settings: InputSettings
) -> tuple[dict[str, Any], list[str]]:
    stated = settings.mapping(topic)
    decoder = import_function(stated.decoder, "decoder") if stated.decoder else None
    records = decode_samples(values, decoder or msgspec.json.decode)
    if not records:
        how = (
            "the decoder reads none" if decoder else "none is a JSON object; set decoder = 'module:function'"
        )
        raise UsageError(f"topic {topic}: of {len(values)} sampled records, {how}")
    source = sampled_source(topic, records, lambda _: iter(()))
    if stated.preset:
        return {}, []
    if source.preset and not stated.fields:
        return {"preset": source.preset}, [f"{topic}: is in the {source.preset} format"]
    found = without_idle_fields(find_paths(source.names), stated.fields)
    if "user" not in found and "user" not in stated.fields and has_keys:
        found["user"] = [KEY]
        source.remarks.append("no field looks like a user, so the record's key is taken")
    if "timestamp" not in found and "timestamp" not in stated.fields:
        source.remarks.append("no field looks like a time, so the broker's is taken")
    drafted: dict[str, Any] = {"fields": _fields(found) | stated.fields}
    mapping = locate_events(source, InputSettings(fields=drafted["fields"], time_format=stated.time_format))
    cells = RecordParser(mapping.all_paths(), decoder).parse(values)
    if time_format := survey(source, mapping, cells, types_stated=True)[0].time_format:
        drafted["time_format"] = time_format
    if not stated.event_types and (types := _event_types(mapping, cells)):
        drafted["event_types"] = types
        if unknown := [word for word, kind in types.items() if kind == "auto" and word != "*"]:
            source.remarks.append(
                f"say in event_types what {', '.join(unknown)} are: as auto, one with an item is a click"
            )
    return drafted, [f"{topic}: {source.fields_told()}", *source.remarks]


def _fields(found: dict[str, list[str]]) -> dict[str, str | list[str]]:
    return {name: paths[0] if len(paths) == 1 else paths for name, paths in found.items()}


def _event_types(mapping: Mapping, cells: Cells) -> dict[str, str]:
    types = mapping.pick(cells, "type")
    words = [] if types is None else as_text(types.values).drop_nulls().unique().sort().to_list()
    if not 0 < len(words) <= _MOST_TYPES:
        return {}
    return {word: USUAL_TYPES.get(word.lower(), Shape.AUTO).name.lower() for word in [*words, "*"]}


def _scale_around(ratings: pl.Series) -> Scale:
    """A sample seldom holds both ends of its scale."""
    tally = RatingTally()
    tally.add(ratings)
    low, high = tally.scale()
    usual = usual_scale(low, high) or (low, high)
    return (min(low, 1.0) if usual == (0, 5) else usual[0]), usual[1]


def _first_of_each_kind(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(pl.int_range(pl.len()).over("kind") < _PREVIEWED)
