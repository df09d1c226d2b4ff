"""Writes settings as TOML with a comment on each, and the commonest others as examples."""

import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from streameval.sources.fields import FIELDS

# Each setting's comment, and the value that is shown when it is not set.
_EXPLAINED: dict[str, tuple[str, Any]] = {
    "name": (
        "Prefixes our topics and consumer groups, so that evaluations do not disturb each other.",
        "shop",
    ),
    "brokers": ("Kafka's address.", "127.0.0.1:9092"),
    "topics": ("Your own topics, which are read through the mapping below.", ["events"]),
    "k": ("The lengths of the recommended lists that are judged.", [10]),
    "windows": ("Sliding windows, in events or in event time.", ["10000 events", "1h"]),
    "rating_scale": ("A rating outside it is rejected.", [1, 5]),
    "relevant_from": ("A rating from here up is a positive; every click is one.", 4),
    "items": ("Files that give the items' tags and availability.", ["items.csv"]),
    "preset": ("A ready-made mapping: metarank or segment. The tables below override it.", "segment"),
    "columns": ("What each column of a file is, in order; - skips one.", "user,item,rating,timestamp"),
    "time_format": ("s, ms, us, ns, day-first, month-first, none, or a pattern. Usually plain to see.", "ms"),
    "decoder": ("Turns a record that is not JSON into a dict.", "my_module:decode"),
    "fields": (
        "Where our fields are. Of several paths, the first with a value is taken.",
        {"user": "user.id"},
    ),
    "event_types": (
        "What each type is: click, rating, purchase, list, item, login, measurement, ignored or auto.",
        {"Product Viewed": "click"},
    ),
    "filters": (
        "Events that fail a filter are counted as ignored.",
        [{"field": "context.bot", "drop": [True]}],
    ),
    "models": ("The models to compare; there is a default set.", {"trending": {"kind": "popularity"}}),
}


def settings_text(settings: Mapping[str, Any]) -> str:
    """
    >>> import tomllib
    >>> tomllib.loads(settings_text({"fields": {"user": "a.b"}, "lanes": 2}))
    {'lanes': 2, 'fields': {'user': 'a.b'}}
    """
    plain: list[str] = []
    tables: list[str] = []
    for key in dict.fromkeys([*_EXPLAINED, *settings]):
        comment, example = _EXPLAINED.get(key, ("", None))
        value = settings.get(key, example)
        lines = _table(key, value) if isinstance(value, Mapping) else [f"{_key(key)} = {_value(value)}"]
        lines = lines if key in settings else [f"# {line}" for line in lines]
        paragraph = "\n".join([f"# {comment}", *lines] if comment else lines)
        (tables if isinstance(value, Mapping) else plain).append(paragraph)
    return "\n\n".join(["# Settings for streameval. Every key is optional.", *plain, *tables]) + "\n"


def _table(name: str, table: Mapping[str, Any]) -> list[str]:
    lines = [f"[{_key(name)}]"]
    for key, value in table.items():
        remark = f"  # {FIELDS[key].meaning}" if name == "fields" else ""
        lines.append(f"{_key(key)} = {_value(value)}{remark}")
    return lines


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, date | time) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
