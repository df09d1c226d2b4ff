"""Reads JSON Lines, and surveys sample records for their fields and their format."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streameval.sources import limits
from streameval.sources.parsing import RecordParser
from streameval.sources.paths import quote_step
from streameval.sources.presets import SIGNATURES
from streameval.sources.source import Chunk, Source
from streameval.sources.text import Block

_SURVEYED_RECORDS = 1000
_SURVEYED_LEVELS = 4


def sampled_source(
    name: str, records: Sequence[dict[str, Any]], chunks: Callable[[list[str]], Iterator[Chunk]]
) -> Source:
    names, preset = paths_in(records), preset_of(records)
    entries = [path for path in paths_in(records, into_lists=True) if "[" in path]
    return Source(name, "JSON Lines", names, chunks, nested=True, preset=preset, typed=True, entries=entries)


def json_source(name: str, first: Block, rest: Iterator[Block]) -> Source:
    lines = first.text.encode().split(b"\n")
    records = decode_samples(lines[:: max(1, len(lines) // _SURVEYED_RECORDS)], msgspec.json.decode)

    def chunks(paths: list[str]) -> Iterator[Chunk]:
        parser = RecordParser(paths)
        for first_line, text in itertools.chain([first], rest):
            lines = text.encode().split(b"\n")
            filled = list(map(bool, map(bytes.strip, lines)))
            cells = parser.parse(list(itertools.compress(lines, filled)))
            cells.garbled = "\N{REPLACEMENT CHARACTER}" in text
            yield Chunk(cells, np.array(filled).nonzero()[0] + first_line)

    source = sampled_source(name, records, chunks)
    source.null_ratings = len(re.findall(r'"rating": ?null', first.text))
    return source


def decode_samples(values: Iterable[bytes | None], decode: Callable[[bytes], Any]) -> list[dict[str, Any]]:
    """The records that can be read. The others are reported when they are read for their events."""
    records = []
    for value in values:
        with suppress(Exception):
            if value and len(value) <= limits.RECORD_BYTES and isinstance(record := decode(value), dict):
                records.append(record)
    return records


def paths_in(records: Sequence[dict[str, Any]], into_lists: bool = False) -> list[str]:
    """The paths that lead to a value, the shallowest first.

    >>> paths_in([{"user": {"id": 1}, "tags": ["a"], "note": None}])
    ['tags', 'user.id']
    >>> paths_in([{"cart": [{"sku": 1}], "fields": [{"name": "stars", "value": 4}]}], into_lists=True)
    ['cart[0].sku', 'fields[name=stars].value']
    """
    paths: dict[str, None] = {}
    level = [("", record) for record in records]
    for _ in range(_SURVEYED_LEVELS):
        below = []
        for prefix, record in level:
            for key, value in record.items():
                if isinstance(key, str) and key and '"' not in key and not key.startswith("$"):
                    if isinstance(value, dict):
                        below.append((f"{prefix}{quote_step(key)}.", value))
                    elif into_lists and isinstance(value, list) and value and isinstance(value[0], dict):
                        below += _entries(prefix + quote_step(key), value)
                    elif value is not None:
                        paths[prefix + quote_step(key)] = None
        level = below
    return list(paths)


def _entries(path: str, entries: list[Any]) -> list[tuple[str, dict[str, Any]]]:
    pairs = [each for each in entries if isinstance(each, dict) and each.keys() == {"name", "value"}]
    named = [(f"{path}[name={pair['name']}].", {"value": pair["value"]}) for pair in pairs]
    return named or [(f"{path}[0].", entries[0])]


def preset_of(records: Sequence[dict[str, Any]]) -> str | None:
    """The preset whose format nearly all of `records` are in."""
    for preset, signature in SIGNATURES.items():
        fitting = sum(
            all(
                key in record and (values is None or record[key] in values)
                for key, values in signature.items()
            )
            for record in records
        )
        if fitting > 0.8 * len(records):
            return preset
    return None
